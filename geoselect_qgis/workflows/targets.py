"""From a map to ranked polygons that say where to drill, and why."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..engine.arrays import Floats, Mask, Window, cell_centres, windows
from ..engine.decisions.targets import best_ground, ranked_patches
from ..engine.errors import InputError
from ..engine.progress import SILENT, Progress
from ..files.rasters.grid import Grid
from ..files.rasters.ground import Ground
from ..files.rasters.raster import Raster, RasterLike
from ..files.tables.features import Features
from ..files.vectors.geometries import area_mask, outlines, parts_on
from ..files.vectors.layers import FeaturesLike, as_features
from ..files.vectors.occurrences import sites_on

MOST_CELLS = 200_000_000
DRIVING_SHARE = 0.15  # of all that raises a target's score


@dataclass(frozen=True)
class Targeting:
    top_percent: float = 2  # of the mapped area
    least_cells: int = 4
    most_targets: int = 50
    exclude: Sequence[FeaturesLike] = ()  # polygons, such as held tenure and parks
    clearance: float = 0  # metres around the known deposits that are excluded


def extract_targets(
    prospectivity: RasterLike,
    uncertainty: RasterLike | None = None,
    occurrences: FeaturesLike | None = None,
    attribution: RasterLike | None = None,
    applicability: RasterLike | None = None,
    settings: Targeting = Targeting(),
    progress: Progress = SILENT,
) -> Features:
    """The threshold is set before any ground is excluded, so that excluding the best does not promote the poor."""
    raster = Raster(prospectivity)
    grid, ground = raster.grid, Ground(raster.grid, raster.name)
    if not 0 < settings.top_percent <= 100:
        raise InputError(
            f"The share of the area must be above 0 and at most 100 per cent, not {settings.top_percent:g}."
        )
    if settings.clearance and occurrences is None:
        raise InputError("A clearance around the known deposits needs OCCURRENCES.")
    if grid.cells > MOST_CELLS:
        raise InputError(f"'{raster.name}' has over {MOST_CELLS:,} cells, so clip or coarsen it first.")
    spread, reasons, familiar = (
        _alongside(each, raster) if each else None for each in (uncertainty, attribution, applicability)
    )
    scores = np.empty(grid.shape, np.float32)
    for window, _ in progress.part(0, 0.2).each(raster.windows(1)):
        scores[window] = raster.read([0], window)[0]
    if not np.fmin.reduce(scores, None) < np.fmax.reduce(scores, None):
        raise InputError(
            f"'{raster.name}' has the same value everywhere, or none, so no ground is better than the rest."
        )
    chosen, least = best_ground(scores, settings.top_percent / 100)
    progress.info(f"The best {settings.top_percent:g} % of the area scores {least:.4g} or more.")
    for area in settings.exclude:
        chosen &= ~area_mask(as_features(area), grid, progress.part(0.2, 0.3), touched=True)
    deposits, drilled = None, np.zeros(grid.shape, bool)
    if occurrences is not None:
        deposits = _deposits(as_features(occurrences), grid, ground, drilled, progress.part(0.3, 0.4))

    def distances(window: Window, cells: Mask) -> Floats:
        return (
            ground.along_surface(deposits.query(ground.of_cells(*cell_centres(window))[cells])[0])
            if deposits
            else np.empty(0)
        )

    for window, _ in progress.part(0.4, 0.5).each(windows(grid.shape, 512, 512) if settings.clearance else []):
        if (cells := chosen[window].copy()).any():
            chosen[window][cells] = distances(window, cells) > settings.clearance + np.hypot(*ground.cell_metres()) / 2
    ranks, count = ranked_patches(scores, chosen, settings.least_cells, settings.most_targets)
    if not count:
        progress.warn(
            f"No patch of {settings.least_cells} cells is left, so raise the share of the area or exclude less."
        )
    progress.info(f"Kept {min(count, settings.most_targets)} of {count} targets.")
    shapes, columns = (
        [],
        defaultdict[str, list[object]](list, {name: [] for name in ("rank", "area_km2", "peak", "mean")}),
    )
    for (rank, window), _ in progress.part(0.5, 1).each(list(enumerate(ndimage.find_objects(ranks), 1))):
        cells = ranks[window] == rank
        own, corner = scores[window][cells].astype(float), np.array([part.start for part in window])
        peak = grid.to_map(np.argwhere(cells)[[own.argmax()]] + corner + 0.5)[0].tolist()
        row: dict[str, object] = {
            "rank": rank,
            "area_km2": _area(ground, window, cells) / 1e6,
            "peak": float(own.max()),
        }
        row |= {"mean": float(own.mean()), "peak_x": peak[0], "peak_y": peak[1]}
        if spread:
            row["uncertainty"] = _means(spread, window, cells)[0]
        if familiar:
            row["applicability"] = _means(familiar, window, cells)[0]
        if deposits:
            row["deposit_m"] = 0.0 if drilled[window][cells].any() else float(distances(window, cells).min())
        if reasons:
            row["drivers"] = _drivers(reasons.descriptions, _means(reasons, window, cells))
        for name, value in row.items():
            columns[name].append(value)
        shapes.append(outlines(cells, grid.cropped(window)))
    return Features("Targets", shapes, grid.crs, dict(columns))


def _alongside(source: RasterLike, scores: Raster) -> Raster:
    raster = Raster(source, scores.grid.crs)
    if not raster.grid.matches(scores.grid):
        raise InputError(f"'{raster.name}' is not on the grid of '{scores.name}', so take both from the same run.")
    return raster


def _deposits(features: Features, grid: Grid, ground: Ground, marked: Mask, progress: Progress) -> KDTree:
    """Marks their cells too. Those beyond the map count, since one may be the nearest."""
    sites = sites_on(features, grid, SILENT)[0]
    marked[sites.cells] = True
    vertices = [path for part in parts_on(features, grid, progress) for path in part.paths]
    places = ground.of_points(np.vstack([grid.to_map(sites.positions), *vertices]))
    if not np.isfinite(places).all(1).any():
        raise InputError(f"'{features.name}' has no deposit with a place on the map.")
    return KDTree(places[np.isfinite(places).all(1)])


def _area(ground: Ground, window: Window, cells: Mask) -> float:
    corners = ground.of_cells(*(np.arange(part.start, part.stop + 1.0) for part in window))
    down, across = np.diff(corners, axis=0)[:, 1:][cells], np.diff(corners, axis=1)[1:][cells]
    return float(np.linalg.norm(np.cross(down, across), axis=1).sum())


def _means(raster: Raster, window: Window, cells: Mask) -> list[float | None]:
    bands = (raster.read([band], window)[0][cells] for band in range(len(raster.descriptions)))
    return [None if np.isnan(values).all() else float(np.nanmean(values)) for values in bands]


def _drivers(groups: Sequence[str], pushes: Sequence[float | None]) -> str:
    raising = np.array([max(0.0, push or 0) for push in pushes])
    shares = raising / (raising.sum() or 1)
    leading = [
        index for index in np.argsort(-shares)[:4].tolist() if shares[index] >= min(DRIVING_SHARE, shares.max()) > 0
    ]
    return "; ".join(f"{groups[index] or f'band {index + 1}'} {shares[index]:.0%}" for index in leading)
