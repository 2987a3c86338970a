"""A table of assays or readings as a layer for each column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..engine import SILENT, InputError, Progress
from ..engine.arrays import Floats, Ints, Window, cell_centres
from ..engine.evidence.assays import Assay, levelled, resolve_limits, transformed
from ..engine.evidence.gridding import NEIGHBOURS, Gridder, column_sets, merged, sample_spacing
from ..engine.evidence.layers import Layer
from ..engine.evidence.readings import Readings, is_number
from ..files.rasters.evidence_writer import no_overlap, write_evidence
from ..files.rasters.geodesy import Geodesy
from ..files.rasters.grid import Grid
from ..files.rasters.raster import Raster, RasterLike, require_geotiff
from ..files.staging import FilePath, require_writable
from ..files.tables.features import Features
from ..files.tables.headings import names_a_coordinate
from ..files.vectors import FeaturesLike, as_features, parts_on

BOOKKEEPING = re.compile(
    r"(^|[\W_])(id|fid|no|num|number|zone|date|year|batch|line|code)$|^(sample|site|object|hole|station)(id|no|num|number)?$"
)
RADIUS_IN_SPACINGS = 1.2
SAME_SITE = 1e-3  # of a cell
WORDING = {"none": "not transformed", "log": "as log10", "clr": "as a centred log-ratio"}


@dataclass(frozen=True)
class Gridding:
    """How to turn samples into layers.

    Parameters
    ----------
    transform : str
        "none", "log", "clr" for the centred log-ratio, or "automatic", which takes log10 of concentrations and of other
        positive values with a long tail.
    level_by : str
        The field that names each sample's campaign. Campaigns are brought to one median.
    max_distance : float, optional
        Ground metres from a sample, beyond which a cell is empty. By default a little over the samples' spacing.
    negatives_are_limits : bool, optional
        Whether -2 means "below 2". By default, decided for each column.
    group : str
        Of the layers. By default, the name of the samples.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> settings = workflows.Gridding(transform="log", max_distance=2000)
    """

    transform: str = "automatic"
    level_by: str = ""
    max_distance: float | None = None
    negatives_are_limits: bool | None = None
    group: str = ""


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
    layer = as_features(samples)
    target = Raster(grid)
    geodesy = Geodesy(target.grid, target.name)
    positions, owners = _positions(layer, target.grid, stage["place"])
    names = list(dict.fromkeys(fields)) or _measurements(layer, settings.level_by)
    table = _values(layer, names, owners, settings, stage["read"])
    sites = _merge_sites(np.column_stack([positions, table]), progress)
    positions, table = np.hsplit(sites, [2])
    cell = geodesy.cell_metres()
    places = geodesy.of_points(target.grid.to_map(positions))
    gridders = []
    for columns, _ in stage["neighbours"].each(column_sets(table)):
        rows = ~np.isnan(table[:, columns]).all(1) & np.isfinite(places).all(1)
        if not rows.any():
            raise no_overlap(layer.name, target)
        radius = settings.max_distance or max(
            RADIUS_IN_SPACINGS * sample_spacing(positions[rows] * cell), np.hypot(*cell)
        )
        which = "" if len(columns) == len(names) else f" of {', '.join(names[column] for column in columns)}"
        progress.info(f"Cells over {radius:,.0f} m from any sample{which} are left empty.")
        gridders.append((columns, Gridder(places[rows], table[rows][:, columns], radius)))

    def values(window: Window) -> Floats:
        centres = geodesy.of_cells(*cell_centres(window))
        gridded = np.empty((len(names), *centres.shape[:2]), np.float32)
        for columns, gridder in gridders:
            gridded[columns] = gridder(centres.reshape(-1, 3)).reshape(-1, *centres.shape[:2])
        return gridded

    layers = [Layer(name, settings.group or layer.name) for name in names]
    # Interpolated values barely shrink, and trying takes as long as all the rest.
    write_evidence(output, target, layer.name, layers, values, stage["write"], compressed=False)


def _positions(layer: Features, grid: Grid, progress: Progress) -> tuple[Floats, Ints]:
    parts = parts_on(layer, grid, progress)
    if any(part.dimension for part in parts):
        raise InputError(f"'{layer.name}' has lines or polygons, and samples must be points.")
    positions = grid.to_cells(np.concatenate([np.empty((0, 2)), *(part.paths[0] for part in parts)]))
    placed = np.asarray(np.isfinite(positions).all(1))
    if not placed.any():
        raise InputError(f"'{layer.name}' has no samples with a place on the grid's CRS.")
    return positions[placed], np.array([part.feature for part in parts])[placed]


def _measurements(layer: Features, level_by: str) -> list[str]:
    names = []
    for name, cells in layer.columns.items():
        lowered = name.strip().casefold()
        placing = name in layer.coordinates or names_a_coordinate(name, layer.columns if not layer.coordinates else ())
        if not (placing or lowered == level_by.casefold() or BOOKKEEPING.search(lowered)):
            with_digits = [cell for cell in cells[:: len(cells) // 2000 + 1] if re.search(r"\d", str(cell))]
            if sum(map(is_number, with_digits)) > len(with_digits) / 2:
                names.append(name)
    if not names:
        raise InputError(f"'{layer.name}' has no columns of measurements.")
    return names


def _values(layer: Features, names: Sequence[str], owners: Ints, settings: Gridding, progress: Progress) -> Floats:
    assays = list[Assay]()
    notes = []
    for name, _ in progress.each(names):
        readings = layer.numbers(name)
        assay = resolve_limits(name, readings.of(owners), settings.negatives_are_limits)
        if np.isnan(assay.values).all():
            raise InputError(f"The field '{name}' of '{layer.name}' holds no numbers.")
        notes.append(limits_note(assay, readings))
        assays.append(assay)
    table, kinds = transformed(assays, settings.transform)
    for note, kind in zip(notes, kinds, strict=True):
        progress.info(f"{note}; {WORDING[kind]}.")
    if not settings.level_by:
        return table
    campaigns = np.array([text.casefold() for text in layer.texts(settings.level_by)])[owners].tolist()
    progress.info(f"Levelled {len(set(campaigns))} campaigns of '{settings.level_by}' to a common median.")
    by_ratio = [assay.concentration and kind == "none" for assay, kind in zip(assays, kinds, strict=True)]
    return levelled(table, campaigns, by_ratio)


def limits_note(assay: Assay, readings: Readings) -> str:
    words = f" ({', '.join(readings.words[:6])})" if readings.words else ""
    negative = f", {np.mean(assay.values < 0):.1%} negative and kept" if (assay.values < 0).any() else ""
    return (
        f"'{assay.name}': {assay.below.mean():.1%} below detection, {assay.above.mean():.1%} above it, "
        f"{np.isnan(assay.values).mean():.1%} missing{words}{negative}"
    )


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
