"""The ground's surface, from a UBC topography file, a table, a point layer or an elevation raster."""

from pathlib import Path

import numpy as np

from ...engine import InputError
from ...engine.arrays import Floats
from ...engine.evidence.units import length_ratio, unit_named
from ..rasters.grid import metres_in, reproject
from ..rasters.raster import Raster
from ..staging import FilePath
from ..suffixes import RASTER_SUFFIXES, VECTOR_SUFFIXES
from ..vectors import places_of, read_features, read_xyz

MOST_POINTS = 200_000


def read_topography(path: FilePath, crs: str, around: Floats) -> Floats:
    """Rows of (x, y, z) in `crs`. `around` holds places, as rows that start with x and y, which it must reach."""
    path = Path(path)
    low, high = around[:, :2].min(0), around[:, :2].max(0)
    margin = 0.5 * (high - low).max()
    if path.suffix.lower() in RASTER_SUFFIXES:
        raster = Raster(path, needs_crs=False)
        points = raster_points(raster, crs, np.array([low - margin, high + margin]))
        stated = unit_named(raster.band(0).GetUnitType().replace("US survey ", ""))
        own = stated.size if stated and stated.is_length else metres_in(raster.grid.crs or crs)
        points[:, 2] *= length_ratio(own, metres_in(crs or raster.grid.crs))
    else:
        points = places_of(read_features(path) if path.suffix.lower() in VECTOR_SUFFIXES else read_xyz(path), crs)
    points = points[np.isfinite(points).all(1)]
    if not len(points) or (points[:, :2].min(0) > high).any() or (points[:, :2].max(0) < low).any():
        raise InputError(f"The topography '{path.name}' lies somewhere else, so check its coordinates and CRS.")
    return points


def raster_points(raster: Raster, crs: str, box: Floats | None = None) -> Floats:
    """Rows of (x, y, value) for an even sample of the first band's cells, within the box if there is one."""
    grid = raster.grid
    reprojected = bool(crs and raster.grid.crs)
    low, high = np.zeros(2, int), np.array(grid.shape)
    if box is not None:
        corners = np.stack(np.meshgrid(*box.T), -1).reshape(-1, 2)
        cells = np.nan_to_num(grid.to_cells(reproject(corners, crs, grid.crs, raster.name) if reprojected else corners))
        low, high = (cells.min(0) - 2).clip(0, high).astype(int), (cells.max(0) + 3).clip(0, high).astype(int)
    if (low >= high).any():
        return np.empty((0, 3))
    step = int(np.sqrt((high - low).prod() / MOST_POINTS)) + 1
    rows, columns = np.arange(low[0], high[0], step), np.arange(low[1], high[1], step)
    values = raster.thinned((slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1]))), step)
    places = grid.to_map(np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2) + 0.5)
    known = ~np.isnan(values.ravel())
    places = reproject(places[known], grid.crs, crs, raster.name) if reprojected else places[known]
    return np.column_stack([places, values.ravel()[known]])
