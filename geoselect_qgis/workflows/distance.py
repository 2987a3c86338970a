"""Ground distance to the nearest fault, contact or intrusion."""

import numpy as np
from osgeo import gdal

from ..engine import SILENT, InputError, Progress
from ..engine.arrays import Floats, Window, cell_centres
from ..engine.evidence.distances import NearestPiece, short_pieces
from ..engine.evidence.layers import Layer
from ..files.rasters.evidence_writer import write_evidence
from ..files.rasters.geodesy import Geodesy
from ..files.rasters.raster import RasterLike, require_geotiff
from ..files.rasters.study_grid import StudyGrid
from ..files.staging import FilePath, require_writable
from ..files.vectors import FeaturesLike, as_features, burn, parts_on

TOO_FAR = 10  # grid widths: features with no CRS that are further than this are not in the grid's


def distance_to_features(
    features: FeaturesLike,
    grid: RasterLike,
    output: FilePath,
    outlines: bool = False,
    name: str = "",
    progress: Progress = SILENT,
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
    paths = [cells.to_cells(path) for part in parts for path in part.paths]
    segments = [np.stack([path[:-1], path[1:]] if len(path) > 1 else [path, path], 1) for path in paths]
    joined = np.concatenate([np.empty((0, 2, 2)), *segments])
    joined = joined[np.isfinite(joined).all((1, 2))]
    if not len(joined):
        raise InputError(f"'{layer.name}' has no geometries to measure to.")
    ends = short_pieces(joined, cells.shape).reshape(-1, 2)
    pieces = geodesy.of_points(cells.to_map(ends)).reshape(-1, 2, 3)
    pieces = pieces[np.isfinite(pieces).all((1, 2))]
    nearest_cells = np.linalg.norm(ends - ends.clip(0, cells.shape), axis=1).min()
    if not len(pieces) or (not layer.crs and nearest_cells > TOO_FAR * max(cells.shape)):
        raise InputError(f"'{layer.name}' lies nowhere near the grid '{target.name}', so check its CRS.")
    nearest = NearestPiece(pieces)
    polygons = [] if outlines else [part for part in parts if part.dimension == 2]
    inside = burn(polygons, [1] * len(polygons), cells, stage["burn"], gdal.GDT_Byte)

    def distances(window: Window) -> list[Floats]:
        places = geodesy.of_cells(*cell_centres(window))
        metres = geodesy.along_surface(nearest(places.reshape(-1, 3))).reshape(places.shape[:2])
        return [np.where(inside[window], 0, metres)]

    name = name or f"distance to {layer.name}"
    write_evidence(output, target, layer.name, [Layer(name, name)], distances, stage["measure"])
