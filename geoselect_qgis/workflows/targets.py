"""From a map to ranked polygons that say where to drill, and why."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..engine import SILENT, InputError, Progress
from ..engine.arrays import Floats, Mask, Window, cell_centres, windows
from ..engine.decisions.targets import best_ground, ranked_patches
from ..files.rasters.contents import single_map
from ..files.rasters.geodesy import Geodesy
from ..files.rasters.grid import Grid
from ..files.rasters.raster import Raster, RasterLike, RasterSource
from ..files.tables.features import Features
from ..files.vectors import FeaturesLike, area_mask, as_features, outlines, parts_on, sites_on

MOST_CELLS = 200_000_000
DRIVING_SHARE = 0.15  # of all that raises a target's score


@dataclass(frozen=True)
class Targeting:
    """Which ground becomes a target.

    Parameters
    ----------
    top_percent : float
        The best share of the mapped area, in per cent.
    least_cells : int
        Smaller patches are dropped.
    most_targets : int
        The best are kept.
    exclude : sequence of paths or Features
        Polygons, such as held tenure and parks.
    clearance : float
        Ground metres around the known deposits that are excluded.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> greenfield = workflows.Targeting(top_percent=5, clearance=2000)
    """

    top_percent: float = 2
    least_cells: int = 4
    most_targets: int = 50
    exclude: Sequence[FeaturesLike] = ()
    clearance: float = 0


def extract_targets(
    prospectivity: RasterLike,
    uncertainty: RasterLike | None = None,
    occurrences: FeaturesLike | None = None,
    attribution: RasterLike | None = None,
    applicability: RasterLike | None = None,
    settings: Targeting = Targeting(),
    progress: Progress = SILENT,
) -> Features:
    """Turn the best ground of a prospectivity map into polygons, ranked by their peak score.

    The threshold is set before any ground is excluded, so that excluding the best does not promote the poor. The map is
    held in memory, and may have up to 200 million cells.

    Parameters
    ----------
    prospectivity : raster
        From any tool, in any unit. Higher is better.
    uncertainty : raster, optional
        On the same grid. It adds the column `uncertainty`.
    occurrences : path or Features, optional
        Known deposits. They add `deposit_m`, the ground metres to the nearest.
    attribution : raster, optional
        On the same grid. It adds `drivers`, the groups that raise each target's score.
    applicability : raster, optional
        On the same grid. It adds the column `applicability`.
    settings : Targeting
        The share of the area, the size and number of targets, and the ground to exclude.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    Features
        The outlines as WKB in `shapes`, and the `columns` rank, area_km2, peak, mean, peak_x and peak_y.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> targets = workflows.extract_targets("prospectivity.tif", settings=workflows.Targeting(most_targets=3))
    >>> targets.columns["rank"]
    [1, 2, 3]
    """
    stage = progress.stages(read=2, exclude=1, deposits=1, clear=1, describe=5)
    raster = single_map(RasterSource.of(prospectivity))
    grid = raster.grid
    geodesy = Geodesy(raster.grid, raster.name)
    percent = settings.top_percent
    if not 0 < percent <= 100:
        raise InputError(f"The share of the area must be above 0 and at most 100 per cent, not {percent:g}.")
    if settings.clearance and occurrences is None:
        raise InputError("A clearance around the known deposits needs OCCURRENCES.")
    if grid.cells > MOST_CELLS:
        raise InputError(f"'{raster.name}' has over {MOST_CELLS:,} cells, so clip or coarsen it first.")
    uncertainty_map = _alongside(uncertainty, raster)
    attribution_map = _alongside(attribution, raster)
    applicability_map = _alongside(applicability, raster)
    scores = np.empty(grid.shape, np.float32)
    for window, _ in stage["read"].each(raster.windows(1)):
        scores[window] = raster.read([0], window)[0]
    if not np.fmin.reduce(scores, None) < np.fmax.reduce(scores, None):
        raise InputError(
            f"'{raster.name}' has the same value everywhere, or none, so no ground is better than the rest."
        )
    chosen, least = best_ground(scores, percent / 100)
    progress.info(f"The best {percent:g} % of the area scores {least:.4g} or more.")
    for area in settings.exclude:
        chosen &= ~area_mask(as_features(area), grid, stage["exclude"], touched=True)
    deposits = None
    drilled = np.zeros(grid.shape, bool)
    if occurrences is not None:
        deposits = _deposits(
            as_features(occurrences, progress=progress.still), grid, geodesy, drilled, stage["deposits"]
        )

    def distances(window: Window, cells: Mask) -> Floats:
        places = geodesy.of_cells(*cell_centres(window))[cells]
        return geodesy.along_surface(deposits.query(places)[0]) if deposits else np.empty(0)

    reach = settings.clearance + np.hypot(*geodesy.cell_metres()) / 2  # so that even a cell's corners are clear
    for window, _ in stage["clear"].each(windows(grid.shape, 512, 512) if settings.clearance else []):
        if (cells := chosen[window].copy()).any():
            chosen[window][cells] = distances(window, cells) > reach
    ranks, count = ranked_patches(scores, chosen, settings.least_cells, settings.most_targets)
    if not count:
        progress.warn(
            f"No patch of {settings.least_cells} cells is left, so raise the share of the area or exclude less."
        )
    progress.info(f"Kept {min(count, settings.most_targets)} of {count} targets.")
    shapes = []
    columns = defaultdict[str, list[object]](list, {name: [] for name in ("rank", "area_km2", "peak", "mean")})
    for (rank, window), _ in stage["describe"].each(list(enumerate(ndimage.find_objects(ranks), 1))):
        cells = ranks[window] == rank
        own = scores[window][cells].astype(float)
        corner = np.array([part.start for part in window])
        peak = grid.to_map(np.argwhere(cells)[[own.argmax()]] + corner + 0.5)[0].tolist()
        row: dict[str, object] = {"rank": rank, "area_km2": _area(geodesy, window, cells) / 1e6}
        row |= {"peak": float(own.max()), "mean": float(own.mean()), "peak_x": peak[0], "peak_y": peak[1]}
        if uncertainty_map:
            row["uncertainty"] = _means(uncertainty_map, window, cells)[0]
        if applicability_map:
            row["applicability"] = _means(applicability_map, window, cells)[0]
        if deposits:
            row["deposit_m"] = 0.0 if drilled[window][cells].any() else float(distances(window, cells).min())
        if attribution_map:
            row["drivers"] = _drivers(attribution_map.descriptions, _means(attribution_map, window, cells))
        for name, value in row.items():
            columns[name].append(value)
        shapes.append(outlines(cells, grid.cropped(window)))
    return Features("Targets", shapes, grid.crs, dict(columns))


def _alongside(source: RasterLike | None, scores: Raster) -> Raster | None:
    if not source:
        return None
    raster = Raster(source, scores.grid.crs)
    if not raster.grid.matches(scores.grid):
        raise InputError(f"'{raster.name}' is not on the grid of '{scores.name}', so take both from the same run.")
    return raster


def _deposits(features: Features, grid: Grid, geodesy: Geodesy, marked: Mask, progress: Progress) -> KDTree:
    """Marks their cells too. Those beyond the map count, since one may be the nearest."""
    sites = sites_on(features, grid, SILENT)[0]
    marked[sites.cells] = True
    vertices = [path for part in parts_on(features, grid, progress) for path in part.paths]
    places = geodesy.of_points(np.vstack([grid.to_map(sites.positions), *vertices]))
    if not np.isfinite(places).all(1).any():
        raise InputError(f"'{features.name}' has no deposit with a place on the map.")
    return KDTree(places[np.isfinite(places).all(1)])


def _area(geodesy: Geodesy, window: Window, cells: Mask) -> float:
    corners = geodesy.of_cells(*(np.arange(part.start, part.stop + 1.0) for part in window))
    down = np.diff(corners, axis=0)[:, 1:][cells]
    across = np.diff(corners, axis=1)[1:][cells]
    return float(np.linalg.norm(np.cross(down, across), axis=1).sum())


def _means(raster: Raster, window: Window, cells: Mask) -> list[float | None]:
    bands = (raster.read([band], window)[0][cells] for band in range(len(raster.descriptions)))
    return [None if np.isnan(values).all() else float(np.nanmean(values)) for values in bands]


def _drivers(groups: Sequence[str], pushes: Sequence[float | None]) -> str:
    raising = np.array([max(0.0, push or 0) for push in pushes])
    shares = raising / (raising.sum() or 1)
    least = min(DRIVING_SHARE, shares.max())
    leading = [index for index in np.argsort(-shares)[:4].tolist() if shares[index] >= least > 0]
    return "; ".join(f"{groups[index] or f'band {index + 1}'} {shares[index]:.0%}" for index in leading)
