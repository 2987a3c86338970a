"""Gridding a table of assays or readings, as a layer for each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay, KDTree, QhullError

from ..core.arrays import Floats, Ints, Mask, Window, cell_centres
from ..core.errors import InputError
from ..core.layers import Layer
from ..core.progress import SILENT, Progress
from ..files.alignment import StudyGrid
from ..files.assays import Negatives, levelled, principal_components, transformed
from ..files.columns import Columns, require_known
from ..files.features import Features
from ..files.geometries import parts_on
from ..files.grid import Geodesy, Grid
from ..files.headings import MEASURED, Placing
from ..files.rasters import RasterLike, require_geotiff
from ..files.staging import FilePath, require_writable
from ..files.vectors import FeaturesLike, as_features
from .stack import no_overlap, write_evidence

NEIGHBOURS = 12
RADIUS_IN_SPACINGS = 1.2
LEAST_SURVEY = 10  # samples
EVEN = 4  # times the gap to the nearest sample: the spacing of a random scatter is about 3.5
SHARED_COVERAGE = 0.7  # a column with more gaps than this leaves would be crowded out by the others' samples

NEAR_SAMPLES = 12  # the ground that is gridded reaches well past this many of the nearest
ELSEWHERE = 500_000  # metres from the grid, beyond which a sample is misplaced or of another survey
SAME_SITE = 1e-3  # of a cell
UNITS = {"none": "{}", "log": "log10 {}", "clr": ""}  # by the transform, given the column's own
WORDING = {"none": "not transformed", "log": "as log10", "clr": "as a centred log-ratio"}


def merged(keys: Ints, table: Floats) -> Floats:
    """The mean of the known values in the rows that share each key. Keys count from zero."""
    rows = sparse.csr_matrix((np.ones(len(keys)), (keys, np.arange(len(keys)))))
    with np.errstate(invalid="ignore"):
        return (rows @ np.nan_to_num(table)) / (rows @ ~np.isnan(table))


def sample_spacing(places: Floats) -> float:
    """How far it usually is across the ground between samples, from rows of (x, y).

    Triangles measure it, so that samples along lines give the distance between the lines.
    """
    places = places - places.mean(0)
    try:
        corners = places[Delaunay(places).simplices]
    except QhullError:  # too few, or all in one line
        return float(np.median(KDTree(places).query(places, [2])[0])) if len(places) > 1 else 0
    return float(np.quantile(np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2).max(1), 0.75))


def search_radii(places: Floats, least: float) -> list[tuple[Mask, float]]:
    """All the samples and how far each reaches, and then those of any sparser survey among them, with its own reach.

    Samples that stand alone are a survey if they are many, and as close to each other as to the rest.
    """
    surveys = [(np.ones(len(places), bool), max(RADIUS_IN_SPACINGS * sample_spacing(places), least))]
    if len(places) <= LEAST_SURVEY:
        return surveys
    gaps = KDTree(places).query(places, [2])[0][:, 0]
    while (alone := gaps > surveys[-1][1]).sum() >= LEAST_SURVEY:
        spacing = sample_spacing(places[alone])
        if not surveys[-1][1] < RADIUS_IN_SPACINGS * spacing or spacing > EVEN * np.median(gaps[alone]):
            break
        surveys.append((alone, RADIUS_IN_SPACINGS * spacing))
    return surveys


def column_sets(table: Floats) -> list[list[int]]:
    """Columns that can share a neighbour search: all the well-filled ones, and sparse ones with the same samples."""
    sets: dict[bytes, list[int]] = {}
    for index, known in enumerate(~np.isnan(table.T)):
        sets.setdefault(b"" if known.mean() >= SHARED_COVERAGE else known.tobytes(), []).append(index)
    return list(sets.values())


class Gridder:
    """Weights of one over distance squared, on the nearest samples within reach. Beyond that there is no value."""

    def __init__(self, places: Floats, table: Floats, surveys: list[tuple[Mask, float]]) -> None:
        """`surveys` are as `search_radii` gives them."""
        self._tree = KDTree(places)
        self._radii = [radius for _, radius in surveys]
        self._sparser = [KDTree(places[chosen]) for chosen, _ in surveys[1:]]
        # The tree names a missing neighbour by one past the last sample, so that row is empty.
        table = np.vstack([table, np.full(table.shape[1], np.nan)])
        known = ~np.isnan(table)
        self._values = np.nan_to_num(table).astype(np.float32)
        # Columns with the same gaps share one sum of weights, and most have none.
        patterns = [column.tobytes() for column in known.T]
        distinct = list(dict.fromkeys(patterns))
        self._pattern = [distinct.index(pattern) for pattern in patterns]
        self._known = known[:, [patterns.index(pattern) for pattern in distinct]].astype(np.float32, order="C")

    def __call__(self, places: Floats) -> Floats:
        """(column, place), from rows of (x, y)."""
        distances, samples = self._tree.query(places, NEIGHBOURS, distance_upper_bound=self._radii[-1], workers=-1)
        reach = np.full(len(places), self._radii[0])
        for tree, radius in zip(self._sparser, self._radii[1:], strict=True):
            reach[np.isfinite(tree.query(places, distance_upper_bound=radius)[0])] = radius
        weights = ((distances <= reach[:, None]) / np.square(distances / self._radii[0] + 1e-7)).astype(np.float32)
        starts = np.arange(0, weights.size + 1, NEIGHBOURS)
        matrix = sparse.csr_matrix((weights.ravel(), samples.ravel(), starts), (len(places), len(self._values)))
        with np.errstate(invalid="ignore"):
            return (matrix @ self._values).T / (matrix @ self._known).T[self._pattern]


@dataclass(frozen=True)
class Gridding:
    """How to turn samples into layers.

    Parameters
    ----------
    transform : str
        "none", "log", "clr" for the centred log-ratio, "components" for its principal components, or "automatic",
        which takes log10 of concentrations and of other positive values with a long tail.
    level_by : str
        The field that names each sample's campaign. Campaigns are brought to one median.
    max_distance : float, optional
        Ground metres from a sample, beyond which a cell is empty. By default a little over the samples' spacing.
    negatives_are_limits : bool or "missing", optional
        Whether -2 means "below 2", is a reading, or stands for no result. By default, decided for each column.
    group : str
        Of the layers. By default, the name of the samples.
    meanings : mapping of str to str
        What columns are, by heading, as in the parameter COLUMNS.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> settings = workflows.Gridding(transform="log", max_distance=2000)
    """

    transform: str = "automatic"
    level_by: str = ""
    max_distance: float | None = None
    negatives_are_limits: Negatives = None
    group: str = ""
    meanings: Mapping[str, str] = field(default_factory=dict)


def grid_samples(
    samples: FeaturesLike,
    fields: Sequence[str],
    grid: RasterLike,
    output: FilePath,
    settings: Gridding = Gridding(),
    progress: Progress = SILENT,
) -> None:
    """Write a layer for each column of assays or readings, by inverse distance from the nearest samples.

    A value below detection becomes half the limit, and one above it the limit. Nothing is extrapolated: cells far from
    any sample are left empty.

    Parameters
    ----------
    samples : path or Features
        Points, or a CSV or Excel table with columns of coordinates.
    fields : sequence of str
        The columns to grid, in any unit. With none, every column of measurements is gridded.
    grid : raster
        Its cells are the output's, as from `define_study_area`.
    output : path
        The GeoTIFF to write.
    settings : Gridding
        The transform, the levelling and the greatest distance.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    None
        The result is in `output`.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> workflows.grid_samples("assays.csv", ["Cu_ppm"], "gravity.tif", "copper.tif")
    """
    stage = progress.stages(place=1, read=2, neighbours=1, write=6)
    require_geotiff(output)
    require_writable(output, [samples, grid])
    layer = as_features(samples, Placing(meanings=settings.meanings), progress.still)
    target = StudyGrid(grid)
    geodesy = Geodesy(target.grid, target.name)
    require_known(layer.meanings, [layer])
    columns = Columns(layer, settings.negatives_are_limits)
    cell = geodesy.cell_metres()
    positions, owners = _positions(layer, target.grid, stage["place"])
    beyond = np.linalg.norm((positions - positions.clip(0, target.grid.shape)) * cell, axis=1)
    reach = _reach(beyond, np.hypot(*np.multiply(target.grid.shape, cell)), settings.max_distance or 0)
    kept = beyond <= max(reach, ELSEWHERE)
    if far := np.flatnonzero(beyond > reach).tolist():
        where = f"such as {layer.row(owners[far[0]])}, lie far off the grid"
        progress.warn(f"{len(far):,} of the {len(owners):,} samples of '{layer.name}', {where}, and are left out.")
    names = list(dict.fromkeys(fields)) or _measurements(columns, settings.level_by)
    table, kinds = _values(columns, names, owners[kept], bool(fields), settings, stage["read"])
    units = [UNITS[kind].format(columns.units.get(name, "")).strip() for name, kind in zip(names, kinds, strict=True)]
    if settings.transform == "components":
        names, table, units = _with_components(names, table, np.array(kinds) == "clr", units, progress)
    sites = _merge_sites(np.column_stack([positions[kept], table])[beyond[kept] <= reach], progress)
    positions, table = np.hsplit(sites, [2])
    places = geodesy.of_points(target.grid.to_map(positions))
    gridders = []
    for own, _ in stage["neighbours"].each(column_sets(table)):
        rows = ~np.isnan(table[:, own]).all(1) & np.isfinite(places).all(1)
        if not rows.any():
            raise no_overlap(layer.name, target)
        if settings.max_distance:
            surveys = [(np.ones(rows.sum(), bool), settings.max_distance)]
        else:
            surveys = search_radii(positions[rows] * cell, np.hypot(*cell))
        which = "" if len(own) == len(names) else f" of {', '.join(names[column] for column in own)}"
        wider = "".join(f", or {radius:,.0f} m among {chosen.sum():,} sparser ones," for chosen, radius in surveys[1:])
        progress.info(f"Cells over {surveys[0][1]:,.0f} m from any sample{which}{wider} are left empty.")
        gridders.append((own, Gridder(places[rows], table[rows][:, own], surveys)))

    def values(window: Window) -> Floats:
        centres = geodesy.of_cells(*cell_centres(window))
        gridded = np.empty((len(names), *centres.shape[:2]), np.float32)
        for own, gridder in gridders:
            gridded[own] = gridder(centres.reshape(-1, 3)).reshape(-1, *centres.shape[:2])
        return gridded

    layers = [Layer(name, settings.group or layer.name) for name in names]
    # Interpolated values barely shrink, and trying takes as long as all the rest.
    write_evidence(output, target, layer.name, layers, values, stage["write"], compressed=False, units=units)


def _positions(layer: Features, grid: Grid, progress: Progress) -> tuple[Floats, Ints]:
    parts = parts_on(layer, grid, progress)
    if any(part.dimension for part in parts):
        raise InputError(f"'{layer.name}' has lines or polygons, and samples must be points.")
    positions = grid.to_cells(np.concatenate([np.empty((0, 2)), *(part.paths[0] for part in parts)]))
    placed = np.asarray(np.isfinite(positions).all(1))
    if not placed.any():
        raise InputError(f"'{layer.name}' has no samples with a place on the grid's CRS.")
    return positions[placed], np.array([part.feature for part in parts])[placed]


def _reach(beyond: Floats, diagonal: float, max_distance: float) -> float:
    """How far outside the grid a sample may matter. All in metres; `beyond` is how far outside each lies."""
    nearest = np.sort(beyond)[min(NEAR_SAMPLES, len(beyond) // 3)]
    return max(diagonal, max_distance, 3 * float(nearest))


def _measurements(columns: Columns, level_by: str) -> list[str]:
    names = [name for name in columns.with_role(*MEASURED) if name.strip().casefold() != level_by.casefold()]
    if not names:
        raise InputError(f"'{columns.table.name}' has no columns of measurements, so choose FIELDS.")
    return names


def _values(
    columns: Columns, names: Sequence[str], owners: Ints, were_chosen: bool, settings: Gridding, progress: Progress
) -> tuple[Floats, list[str]]:
    """(sample, column), and the transform that each column got."""
    layer = columns.table
    assays = [columns.measurements(name, owners) for name, _ in progress.each(names)]
    for assay in assays:
        if np.isnan(assay.values).all():
            raise InputError(f"The field '{assay.name}' of '{layer.name}' holds no numbers.")
    table, kinds = transformed(assays, settings.transform, were_chosen)
    for name, kind in zip(names, kinds, strict=True):
        columns.note(name, WORDING[kind])
    columns.log(progress)
    if not settings.level_by:
        return table, kinds
    campaigns = np.array([text.casefold() for text in layer.texts(settings.level_by)])[owners].tolist()
    progress.info(f"Levelled {len(set(campaigns))} campaigns of '{settings.level_by}' to a common median.")
    by_ratio = [assay.concentration and kind == "none" for assay, kind in zip(assays, kinds, strict=True)]
    return levelled(table, campaigns, by_ratio), kinds


def _with_components(
    names: Sequence[str], table: Floats, is_part: Mask, units: Sequence[str], progress: Progress
) -> tuple[list[str], Floats, list[str]]:
    """The names, table and units with principal components in place of the log-ratios."""
    scores, loadings, shares = principal_components(table[:, is_part])
    parts = list(compress(names, is_part))
    titles = [f"PC{number}" for number in range(1, len(shares) + 1)]
    for title, own, share in zip(titles, loadings, shares, strict=True):
        listed = ", ".join(f"{parts[index]} {own[index]:+.2f}" for index in np.argsort(-own).tolist())
        progress.info(f"{title} has {share:.0%} of the variance. Its loadings are {listed}.")
    others = ~is_part
    units = [""] * len(titles) + list(compress(units, others))
    return [*titles, *compress(names, others)], np.hstack([scores, table[:, others]]), units


def _merge_sites(rows: Floats, progress: Progress) -> Floats:
    """Rows start with their position. A crowded cell becomes one site too, or most of its samples would go unused."""
    sites = merged(_numbered(np.round(rows[:, :2] / SAME_SITE)), rows)
    if repeats := len(rows) - len(sites):
        progress.info(f"{repeats} samples repeat a site, and were averaged with it.")
    cell = _numbered(np.floor(sites[:, :2]))
    crowded = np.bincount(cell)[cell] > NEIGHBOURS // 2
    return merged(np.unique(np.where(crowded, -1 - cell, np.arange(len(cell))), return_inverse=True)[1], sites)


def _numbered(pairs: Floats) -> Ints:
    return np.unique(pairs[:, 0] + 1j * pairs[:, 1], return_inverse=True)[1]
