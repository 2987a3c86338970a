"""From a map to ranked polygons that say where to drill, and why."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.arrays import Floats, Ints, Mask, Window, percentiles, windows
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..files.features import Features
from ..files.geometries import area_mask, outlines
from ..files.grid import Geodesy, Grid, near_longitude, reproject, spatial_reference
from ..files.rasters import Raster, RasterLike, RasterSource, single_map
from ..files.staging import FilePath, staged_where_given
from ..files.vectors import FeaturesLike, as_features
from ..prospectivity.companions import Companions
from ..report.text import Provenance, readable, rounded
from .known_deposits import KnownDeposits
from .target_sheets import Target, write_target_sheets

TOUCHING = np.ones((3, 3), bool)
STEPS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
LEAST_DEPTH = 0.1  # of a saddle under the lower peak: the share of the best ground that scores between the two

MOST_CELLS = 200_000_000
DRIVING_SHARE = 0.15  # of all that raises a target's score


def best_ground(scores: Floats, share: float) -> tuple[Mask, float]:
    """The cells and their least score.

    A tie that would more than double the share is left out, unless it is the top.
    """
    known = scores[~np.isnan(scores)]
    wanted = max(1, math.floor(share * len(known)))
    least = np.partition(known, -wanted)[-wanted]
    if np.count_nonzero(known >= least) > 2 * wanted and least < known.max():
        least = known[known > least].min()
    return scores >= least, float(least)


def whole_patches(chosen: Mask) -> Ints:
    """The patch of each chosen cell, in the order of the rows, counted from 0."""
    return ndimage.label(chosen, TOUCHING)[0][chosen] - 1


def split_at_saddles(scores: Floats, chosen: Mask, least_cells: int, progress: Progress) -> Ints:
    """As `whole_patches`, with each cell given to the peak that it climbs to.

    A peak stands alone if it has `least_cells` above its saddle, and the saddle is deep. Only ranks matter.
    """
    cells = np.flatnonzero(chosen)
    if not len(cells):
        return cells
    heights = percentiles(scores.take(cells), scores.take(cells))
    order = np.empty(len(cells), int)  # of height, with ties broken, so that every cell has one way up
    order[np.argsort(heights, kind="stable")] = np.arange(len(cells))
    uphill = np.arange(len(cells))
    neighbours = []
    for step, _ in progress.each(STEPS):
        own, other = _neighbours(cells, chosen.shape, step)
        higher = order[other] > order[uphill[own]]
        uphill[own[higher]] = other[higher]
        if step > (0, 0):
            neighbours.append(np.column_stack([own, other]))
    while not np.array_equal(further := uphill[uphill], uphill):
        uphill = further
    summits, basins = np.unique(uphill, return_inverse=True)
    pairs = np.concatenate(neighbours)
    pairs = pairs[basins[pairs[:, 0]] != basins[pairs[:, 1]]]
    saddles = heights[pairs].min(1)
    highest_first = np.argsort(-saddles, kind="stable")
    links = np.sort(basins[pairs[highest_first]], 1)
    first = np.sort(np.unique(links[:, 0] * len(summits) + links[:, 1], return_index=True)[1])
    # Only the highest few cells of a basin are needed to tell whether enough lie above a saddle.
    by_basin = np.split(heights[np.lexsort((-heights, basins))], np.bincount(basins).cumsum()[:-1])
    tops = [own[:least_cells] for own in by_basin]
    owners = _merged(links[first].tolist(), saddles[highest_first][first].tolist(), tops, least_cells, progress.still)
    return np.unique(owners, return_inverse=True)[1][basins]


def _neighbours(cells: Ints, shape: tuple[int, ...], step: tuple[int, int]) -> tuple[Ints, Ints]:
    """Pairs of indices into the sorted flat `cells`, of which the second lies one step from the first."""
    columns = cells % shape[1] + step[1]
    wanted = cells + step[0] * shape[1] + step[1]
    found = cells.searchsorted(wanted).clip(max=len(cells) - 1)
    own = np.flatnonzero((cells[found] == wanted) & (columns >= 0) & (columns < shape[1]))
    return own, found[own]


def _merged(links: list[list[int]], saddles: list[float], tops: list[Floats], least: int, progress: Progress) -> Ints:
    """The basin that each ends up in. `links` are pairs of basins, from the highest saddle down."""
    parents = list(range(len(tops)))

    def root(basin: int) -> int:
        while parents[basin] != basin:
            parents[basin] = parents[parents[basin]]
            basin = parents[basin]
        return basin

    for count, (pair, saddle) in enumerate(zip(links, saddles, strict=True)):
        if count % 10_000 == 0:
            progress.update(0)
        lower, higher = sorted(map(root, pair), key=lambda basin: tops[basin][0])
        own = tops[lower]
        if lower != higher and not (len(own) == least and own[-1] > saddle and own[0] - saddle >= LEAST_DEPTH):
            parents[lower] = higher
            tops[higher] = np.sort(np.concatenate([tops[higher], own]))[::-1][:least]
    return np.array([root(basin) for basin in range(len(tops))])


def _peaks(values: Floats, owners: Ints) -> Floats:
    peaks = np.full(owners.max(initial=-1) + 1, -np.inf)
    np.maximum.at(peaks, owners, values)
    return peaks


def without_known(values: Floats, owners: Ints, near: Mask) -> Mask:
    """The cells that are left to explore. A target whose peak is `near` a deposit is that deposit's, rim and all."""
    is_new = _peaks(np.where(near, -np.inf, values), owners) == _peaks(values, owners)
    return is_new[owners] & ~near


def ranked(values: Floats, owners: Ints, least_cells: int, most: int) -> tuple[Ints, int]:
    """Each cell's rank, from 1 for the highest peak and 0 for none, and how many targets were large enough."""
    sizes = np.bincount(owners)
    means = np.bincount(owners, values) / sizes.clip(min=1)
    order = np.lexsort((-sizes, -means, -_peaks(values, owners)))
    order = order[sizes[order] >= least_cells]
    ranks = np.zeros(len(sizes), np.int32)
    ranks[order[:most]] = np.arange(1, min(most, len(order)) + 1)
    return ranks[owners], len(order)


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
        Ground metres around the known deposits that are excluded, with any anomaly that peaks there.
    area : path or Features, optional
        Polygons, such as a tenement. The ground is ranked within them alone.
    split : bool
        Whether a belt is cut at its saddles into a target for each peak.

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
    area: FeaturesLike | None = None
    split: bool = True


def extract_targets(
    prospectivity: RasterLike,
    uncertainty: RasterLike | None = None,
    occurrences: FeaturesLike | None = None,
    attribution: RasterLike | None = None,
    applicability: RasterLike | None = None,
    settings: Targeting = Targeting(),
    progress: Progress = SILENT,
    *,
    stack: RasterLike | None = None,
    report: FilePath | None = None,
    provenance: Provenance = Provenance(),
) -> Features:
    """Turn the best ground of a prospectivity map into polygons, ranked by their peak score.

    The threshold is set before any ground is excluded, so that excluding the best does not promote the poor. The map is
    held in memory, and may have up to 200 million cells. GeoSelect's own finds the other maps of its run.

    Parameters
    ----------
    prospectivity : raster
        From any tool, in any unit. Higher is better.
    uncertainty : raster, optional
        On the same grid. It adds the column `uncertainty`.
    occurrences : path or Features, optional
        Known deposits. They add `deposit` and `deposit_m`, the nearest and the ground metres to it.
    attribution : raster, optional
        On the same grid. It adds `drivers`, the groups that raise each target's score.
    applicability : raster, optional
        On the same grid. It adds the column `applicability`.
    settings : Targeting
        The share of the area, the size and number of targets, and the ground to exclude.
    progress : Progress
        Takes the log and the share done, and can cancel.
    stack : raster, optional
        The evidence, for the report. By default what the map was made from, if that is still where it was.
    report : path, optional
        An HTML file to write, with a printable sheet for each target.
    provenance : Provenance
        The settings and command that the report quotes.

    Returns
    -------
    Features
        The outlines as WKB in `shapes`, and the `columns` rank, area_km2, peak, mean, peak_x, peak_y, longitude and
        latitude.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> targets = workflows.extract_targets("prospectivity.tif", settings=workflows.Targeting(most_targets=3))
    >>> targets.columns["rank"]
    [1, 2, 3]
    """
    stage = progress.stages(read=2, find=2, describe=3, sheets=20 * bool(report))
    raster = single_map(prospectivity)
    if not 0 < settings.top_percent <= 100:
        raise InputError(
            f"The share of the area must be above 0 and at most 100 per cent, not {settings.top_percent:g}."
        )
    if settings.clearance and occurrences is None:
        raise InputError("A clearance around the known deposits needs OCCURRENCES.")
    if raster.grid.cells > MOST_CELLS:
        raise InputError(f"'{raster.name}' has over {MOST_CELLS:,} cells, so clip or coarsen it first.")
    companions = Companions.of(raster)
    given = {"uncertainty": uncertainty, "applicability": applicability, "attribution": attribution}
    sisters = {kind: _alongside(own, raster) for kind in given if (own := given[kind] or companions.maps.get(kind))}
    read = [prospectivity, occurrences, stack, settings.area, *settings.exclude, *companions.inputs]
    with staged_where_given(report, inputs=[*read, *(each.source for each in sisters.values())]) as paths:
        geodesy = Geodesy(raster.grid, raster.name)
        deposits = None
        if occurrences is not None:
            deposits = KnownDeposits(
                as_features(occurrences, progress=progress.still), raster.grid, geodesy, progress.still
            )
        scores = _scores(raster, settings.area, stage["read"])
        ranks = _ranks(scores, raster.grid, geodesy, deposits, settings, stage["find"])
        targets = []
        for (rank, window), _ in stage["describe"].each(list(enumerate(ndimage.find_objects(ranks), 1))):
            cells = ranks[window] == rank
            row = {"rank": rank, **_measured(scores[window], window, cells, raster.grid, geodesy)}
            targets.append(_explained(Target(window, cells, row, {}), sisters, deposits))
        if report:
            evidence = Companions(inputs=[RasterSource.of(stack)]) if stack else companions
            write_target_sheets(paths[report], raster, targets, deposits, evidence, provenance, stage["sheets"])
    names = targets[0].row if targets else ("rank", "area_km2", "peak", "mean")
    shapes = [outlines(target.cells, raster.grid.cropped(target.window)) for target in targets]
    return Features("Targets", shapes, raster.grid.crs, {name: [each.row[name] for each in targets] for name in names})


def _scores(raster: Raster, area: FeaturesLike | None, progress: Progress) -> Floats:
    scores = np.empty(raster.grid.shape, np.float32)
    for window, _ in progress.each(raster.windows(1)):
        scores[window] = raster.read([0], window)[0]
    where = "everywhere"
    if area is not None:
        polygons = as_features(area)
        scores[~area_mask(polygons, raster.grid, progress.still)] = np.nan
        where = f"all over '{polygons.name}'"
    if not np.fmin.reduce(scores, None) < np.fmax.reduce(scores, None):
        raise InputError(f"'{raster.name}' has the same value {where}, or none, so no ground is better than the rest.")
    return scores


def _ranks(
    scores: Floats,
    grid: Grid,
    geodesy: Geodesy,
    deposits: KnownDeposits | None,
    settings: Targeting,
    progress: Progress,
) -> Ints:
    """(row, column): each cell's target, and zero for none."""
    chosen, least = best_ground(scores, settings.top_percent / 100)
    progress.info(f"The best {settings.top_percent:g} % of the area scores {readable(least, figures=4)} or more.")
    for area in settings.exclude:
        chosen &= ~area_mask(as_features(area), grid, progress.still, touched=True)
    owners = (
        split_at_saddles(scores, chosen, settings.least_cells, progress) if settings.split else whole_patches(chosen)
    )
    if deposits and settings.clearance:
        reach = settings.clearance + np.hypot(*geodesy.cell_metres()) / 2  # so that even a cell's corners are clear
        near = np.zeros(grid.shape, bool)
        for window, _ in progress.still.each(windows(grid.shape, 512, 512)):
            if chosen[window].any():
                near[window][chosen[window]] = deposits.nearest(window, chosen[window])[0] <= reach
        kept = without_known(scores[chosen], owners, near[chosen])
        if known := len(np.unique(owners)) - len(np.unique(owners[kept])):
            progress.info(f"{known} anomalies peak within the clearance, and are left out with their rims.")
        chosen[chosen] = kept
        owners = owners[kept]
    ranks = np.zeros(grid.shape, np.int32)
    ranks[chosen], count = ranked(scores[chosen], owners, settings.least_cells, settings.most_targets)
    if not count:
        progress.warn(
            f"No patch of {settings.least_cells} cells is left, so raise the share of the area or exclude less."
        )
    progress.info(f"Kept {min(count, settings.most_targets)} of {count} targets.")
    return ranks


def _measured(scores: Floats, window: Window, cells: Mask, grid: Grid, geodesy: Geodesy) -> dict[str, object]:
    """The peak of a plateau is the cell of it that is nearest its middle."""
    own = scores[cells].astype(float)
    summit = np.argwhere(cells & (scores == own.max()))
    middle = summit[[np.square(summit - summit.mean(0)).sum(1).argmin()]]
    peak = grid.to_map(middle + [part.start for part in window] + 0.5)
    decimals = max(0, 2 - math.floor(math.log10(min(grid.cell_size))))
    x, y = peak[0].round(decimals).tolist()
    longitude = latitude = None
    if spatial_reference(grid.crs).IsProjected() or geodesy.in_degrees:
        degrees = near_longitude(reproject(peak, grid.crs, "EPSG:4326", "The target"), "EPSG:4326", 0)
        longitude, latitude = degrees[0].round(5).tolist()
    row = {
        "area_km2": rounded(_area(geodesy, window, cells) / 1e6),
        "peak": rounded(own.max()),
        "mean": rounded(own.mean()),
    }
    return {**row, "peak_x": x, "peak_y": y, "longitude": longitude, "latitude": latitude}


def _explained(target: Target, sisters: Mapping[str, Raster], deposits: KnownDeposits | None) -> Target:
    window, cells, row, effects = target
    for kind in ("uncertainty", "applicability"):
        if kind in sisters:
            mean = _means(sisters[kind], window, cells)[0]
            row[kind] = mean and rounded(mean)
    if deposits:
        row["deposit_m"], row["deposit"] = deposits.closest_to(window, cells)
    if attribution := sisters.get("attribution"):
        groups = [name or f"band {number}" for number, name in enumerate(attribution.descriptions, 1)]
        effects |= {group: mean or 0 for group, mean in zip(groups, _means(attribution, window, cells), strict=True)}
        row["drivers"] = _drivers(effects)
    return target


def _alongside(source: RasterLike, scores: Raster) -> Raster:
    raster = Raster(source, scores.grid.crs)
    if not raster.grid.matches(scores.grid):
        raise InputError(f"'{raster.name}' is not on the grid of '{scores.name}', so take both from the same run.")
    return raster


def _area(geodesy: Geodesy, window: Window, cells: Mask) -> float:
    corners = geodesy.of_cells(*(np.arange(part.start, part.stop + 1.0) for part in window))
    down = np.diff(corners, axis=0)[:, 1:][cells]
    across = np.diff(corners, axis=1)[1:][cells]
    return float(np.linalg.norm(np.cross(down, across), axis=1).sum())


def _means(raster: Raster, window: Window, cells: Mask) -> list[float | None]:
    bands = (raster.read([band], window)[0][cells] for band in range(len(raster.descriptions)))
    return [None if np.isnan(values).all() else float(np.nanmean(values)) for values in bands]


def _drivers(effects: Mapping[str, float]) -> str:
    raising = np.array(list(effects.values())).clip(min=0)
    shares = raising / (raising.sum() or 1)
    least = min(DRIVING_SHARE, shares.max())
    leading = [index for index in np.argsort(-shares)[:4].tolist() if shares[index] >= least > 0]
    return "; ".join(f"{list(effects)[index]} {shares[index]:.0%}" for index in leading)
