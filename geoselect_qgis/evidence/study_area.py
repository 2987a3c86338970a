"""A grid from polygons."""

import math

import numpy as np
from osgeo import gdal

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.layers import Layer
from ..core.progress import SILENT, Progress
from ..files.alignment import covering_grid
from ..files.geometries import burn, parts_in
from ..files.grid import Geodesy, Grid, reproject, spatial_reference
from ..files.rasters import RasterWriter, require_geotiff
from ..files.staging import FilePath, staged
from ..files.vectors import FeaturesLike, as_features

UTM_REACH = 6.5  # degrees of arc from the central meridian, at which the scale is out by 0.6 %
NOMINAL_SCALE = 0.01  # within this, a cell is given its round size in map units


def define_study_area(
    area: FeaturesLike, cell_size: float, output: FilePath, crs: str = "", progress: Progress = SILENT
) -> Grid:
    """Write a raster of ones inside the polygons and nodata outside, for the other workflows to put evidence on.

    Parameters
    ----------
    area : path or Features
        Polygons.
    cell_size : float
        In ground metres, whatever the CRS. It is true at the area's centre.
    output : path
        The GeoTIFF to write.
    crs : str
        The grid's, which is also assigned to an area that has none. Without it, an area in degrees is put into its UTM
        zone, or if it is too wide, an equal-area projection.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    Grid
        The output's `shape` in rows and columns, its `transform` and its `crs`.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> workflows.define_study_area("geology.gpkg", 500, "area.tif").cell_size
    (500.0, 500.0)
    """
    stage = progress.stages(read=3, burn=6, write=1)
    require_geotiff(output)
    polygons = as_features(area)
    if not 0 < cell_size < math.inf:
        raise InputError(f"The cell size must be above zero, not {cell_size:g}.")
    if not (polygons.crs or crs):
        raise InputError(f"'{polygons.name}' has no CRS, so set one on the layer or give CRS to assign it.")
    target = crs or polygons.crs
    parts = [part for part in parts_in(polygons, target, stage["read"]) if part.dimension == 2]
    if not parts:
        raise InputError(f"'{polygons.name}' has no polygons, and an area needs at least one.")
    if not crs and spatial_reference(target).IsGeographic():
        outline = np.concatenate([part.paths[0] for part in parts])
        target = _suitable_projection(reproject(outline, target, "EPSG:4326", polygons.name), polygons.name)
        parts = [part for part in parts_in(polygons, target, SILENT) if part.dimension == 2]
    outline = np.concatenate([part.paths[0] for part in parts])
    if not np.isfinite(outline).all():
        raise InputError(f"'{polygons.name}' has no place in the grid's CRS, so check which CRS it is really in.")
    grid = covering_grid(outline, _cell_in_map_units(cell_size, outline, target, polygons.name), target)
    with staged(output, inputs=[area]) as (path,):
        inside = burn(parts, [1] * len(parts), grid, stage["burn"], gdal.GDT_Byte)
        if not (cells := np.count_nonzero(inside)):
            raise InputError(f"'{polygons.name}' is too small for cells of {cell_size:g} m.")
        inside[inside == 0] = 255
        with RasterWriter(path, grid, [Layer("study area", "")], gdal.GDT_Byte) as writer:
            writer.write(0, (slice(0, grid.shape[0]), slice(0, grid.shape[1])), inside)
    name = spatial_reference(target).GetName()
    progress.info(f"The grid is {grid.shape[1]} × {grid.shape[0]} in {name}, with {cells:,} cells inside the area.")
    return grid


def _suitable_projection(degrees: Floats, name: str) -> str:
    """The UTM zone of a narrow area, and otherwise an equal-area projection centred on it."""
    longitudes, latitudes = degrees.T
    if not (np.abs(latitudes) <= 90).all():
        raise InputError(f"The coordinates of '{name}' do not fit its CRS, so check which CRS it is really in.")
    longitudes = longitudes % 360 if np.ptp(longitudes % 360) < np.ptp(longitudes) - 1 else longitudes
    longitude, latitude = (longitudes.min() + longitudes.max()) / 2, (latitudes.min() + latitudes.max()) / 2
    zone = math.floor(longitude / 6)
    reach = np.abs((longitudes - 6 * zone - 3) * np.cos(np.radians(latitudes))).max()
    if reach <= UTM_REACH and np.abs(latitudes).max() < 80:
        return f"EPSG:{(32601 if latitude >= 0 else 32701) + (zone + 30) % 60}"
    return f"+proj=laea +lat_0={latitude:.0f} +lon_0={(longitude + 180) % 360 - 180:.0f} +datum=WGS84 +units=m"


def _cell_in_map_units(metres: float, outline: Floats, crs: str, name: str) -> tuple[float, float]:
    reference = spatial_reference(crs)
    (x, y) = (outline.min(0) + outline.max(0)) / 2
    step = 0.01 if reference.IsGeographic() else 1000
    geodesy = Geodesy(Grid((x - step / 2, step, 0, y + step / 2, 0, -step), (1, 1), reference.ExportToWkt()), name)
    height, width = (metres * step / length for length in geodesy.cell_metres())
    nominal = metres / reference.GetLinearUnits()
    return (nominal, nominal) if np.allclose([height, width], nominal, NOMINAL_SCALE, 0) else (height, width)
