"""Ground distance to the nearest fault, contact or intrusion."""

from collections.abc import Iterator, Sequence

import numpy as np
from osgeo import gdal

from ..core.arrays import Floats, Ints, Window, short_pieces
from ..core.errors import InputError
from ..core.layers import MOST_CLASSES, Layer
from ..core.progress import SILENT, Progress
from ..files.alignment import StudyGrid
from ..files.geometries import Part, are_contacts, burn, parts_on
from ..files.grid import Geodesy, Grid, GroundDistance
from ..files.rasters import RasterLike, require_geotiff
from ..files.staging import FilePath, require_writable
from ..files.vectors import FeaturesLike, as_features
from .stack import write_evidence

TOO_FAR = 10  # grid widths: features with no CRS that are further than this are not in the grid's


def distance_to_features(
    features: FeaturesLike,
    grid: RasterLike,
    output: FilePath,
    outlines: bool = False,
    name: str = "",
    progress: Progress = SILENT,
    *,
    field: str = "",
) -> None:
    """Write the ground metres from each cell's centre to the nearest feature.

    Features beyond the grid's edge count. Where the mapping of features ends, the distances are too great.

    Parameters
    ----------
    features : path or Features
        Points, lines or polygons. Without a CRS, they are taken to be in the grid's.
    grid : raster
        Its cells are the output's, as from `define_study_area`.
    output : path
        The GeoTIFF to write.
    outlines : bool
        Measure to the edges of polygons. Otherwise the distance inside one is zero.
    name : str
        Of the layer and its group. By default, "distance to" and the name of the features.
    progress : Progress
        Takes the log and the share done, and can cancel.
    field : str
        Each of its classes gets a layer of its own.

    Returns
    -------
    None
        The result is in `output`.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> workflows.distance_to_features("geology.gpkg", "gravity.tif", "contacts.tif", outlines=True)
    """
    stage = progress.stages(read=1, burn=1, measure=8)
    require_geotiff(output)
    require_writable(output, [features, grid])
    layer = as_features(features, progress=progress.still)
    target = StudyGrid(grid)
    cells = target.grid
    geodesy = Geodesy(target.grid, target.name)
    parts = parts_on(layer, cells, stage["read"])
    classes, codes = layer.classes(field) if field else ({}, np.arange(1.0, len(layer.shapes) + 1))
    if field and not 0 < len(classes) <= MOST_CLASSES:
        raise InputError(f"The field '{field}' has {len(classes):,} classes, and can have 1 to {MOST_CLASSES}.")
    if blank := np.isnan(codes).sum():
        progress.info(f"{blank:,} features have no '{field}', and are in no layer.")
    units = np.nan_to_num(codes, nan=len(classes) + 1).astype(int)  # of each feature
    segments, owners = _segments(parts, cells)
    if not len(segments):
        raise InputError(f"'{layer.name}' has no geometries to measure to.")
    polygons = [part for part in parts if part.dimension == 2]
    if outlines and len(polygons) == len(parts) > 1:
        segments, owners = _contacts(segments, owners, units, polygons, cells, stage["burn"])
    name = name or f"distance to {layer.name}"
    wanted = {f"{name}: {title}": units == code for code, title in classes.items()} or {name: units > 0}
    measures = {}
    for (title, chosen), step in stage["burn"].each(wanted.items()):
        if chosen[owners].any():
            own = [] if outlines else [part for part in polygons if chosen[part.feature]]
            inside = np.packbits(burn(own, [1] * len(own), cells, step, gdal.GDT_Byte), 1) if own else None
            measures[title] = GroundDistance(segments[chosen[owners]], cells, geodesy), inside
    nearest_cells = min((distance.cells_away for distance, _ in measures.values()), default=np.inf)
    if nearest_cells == np.inf or (not layer.crs and nearest_cells > TOO_FAR * max(cells.shape)):
        raise InputError(f"'{layer.name}' lies nowhere near the grid '{target.name}', so check its CRS.")

    def distances(window: Window) -> Iterator[Floats]:
        for distance, inside in measures.values():
            is_inside = inside is not None and np.unpackbits(inside[window[0]], 1)[:, window[1]]
            yield np.where(is_inside, 0, distance(window))

    layers = [Layer(title, name) for title in measures]
    write_evidence(output, target, layer.name, layers, distances, stage["measure"], units=["m"] * len(layers))


def _segments(parts: Sequence[Part], grid: Grid) -> tuple[Floats, Ints]:
    """(segment, end, 2) in rows and columns, and the feature of each."""
    paths = [(part.feature, grid.to_cells(path)) for part in parts for path in part.paths]
    pairs = [np.stack([path[:-1], path[1:]] if len(path) > 1 else [path, path], 1) for _, path in paths]
    segments = np.concatenate([np.empty((0, 2, 2)), *pairs])
    owners = np.repeat(np.array([feature for feature, _ in paths], int), list(map(len, pairs)))
    placed = np.isfinite(segments).all((1, 2))
    return segments[placed], owners[placed]


def _contacts(
    segments: Floats, owners: Ints, units: Ints, polygons: Sequence[Part], grid: Grid, progress: Progress
) -> tuple[Floats, Ints]:
    # The feature rides along as a third coordinate, which halving a segment leaves as it is.
    pieces = short_pieces(np.dstack([segments, owners[:, None].repeat(2, 1)]), grid.shape)
    owners = pieces[:, 0, 2].astype(int)
    pieces = pieces[..., :2]
    polygon_units = [int(units[part.feature]) for part in polygons]
    kept = are_contacts(pieces.mean(1), units[owners], polygons, polygon_units, grid, progress.still)
    if not kept.any():
        return pieces, owners
    if not kept.all():
        progress.info("Outlines on the edge of the map sheet, or within one unit, are not contacts, and are left out.")
    return pieces[kept], owners[kept]
