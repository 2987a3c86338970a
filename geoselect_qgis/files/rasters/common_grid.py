"""The one grid that rasters of many are brought onto."""

import math
from collections.abc import Sequence

import numpy as np

from ...engine import InputError
from ...engine.arrays import Floats, Window
from .grid import CELL_TOLERANCE, Grid, near_longitude, reproject, same_crs, spatial_reference
from .raster import Raster

MOST_CELLS = 400_000_000
MOST_DEFAULT_CELLS = 25_000_000
REPROJECTION_HANDICAP = 1.05  # on a cell's size, so that of two nearly as fine, the one in the right CRS is kept
NO_PLACE = "'{}' has no place in the output CRS, so check which CRS it is really in."


def footprints(rasters: Sequence[Raster], crs: str) -> list[Floats]:
    """For each, places all over it, as rows of (x, y) in `crs`. Longitudes run on past 180°, to keep them together."""
    found = []
    for raster in rasters:
        points = reproject(raster.grid.to_map(raster.grid.lattice(41)), raster.grid.crs, crs, raster.name)
        points = points[np.isfinite(points).all(1)]
        if not len(points):
            raise InputError(NO_PLACE.format(raster.name))
        is_own = same_crs(raster.grid.crs, crs)
        found.append((not is_own, points if is_own else near_longitude(points, crs, points[len(points) // 2, 0])))
    # The one that the others join is in that CRS already, if any is, and otherwise never simply the first.
    _, centre = min((is_moved, points[:, 0].mean()) for is_moved, points in found)
    middles = [points.mean(0, keepdims=True) for _, points in found]
    turns = [near_longitude(middle, crs, centre) - middle for middle in middles]
    return [points + turn.round() for (_, points), turn in zip(found, turns, strict=True)]


def cell_size_in(grid: Grid, crs: str, name: str) -> float:
    """The side of a square with the area of the grid's central cell, in the units of `crs`."""
    corners = np.array([[0, 0], [1, 0], [0, 1]]) + np.divide(grid.shape, 2)
    points = reproject(grid.to_map(corners), grid.crs, crs, name)
    points = near_longitude(points, crs, points[0, 0])
    with np.errstate(invalid="ignore"):
        size = math.sqrt(abs(np.linalg.det(points[1:] - points[0])))
    if not 0 < size < math.inf:
        raise InputError(NO_PLACE.format(name))
    return size


def covering_grid(points: Floats, cell: tuple[float, float], crs: str, anchor: Sequence[float] = (0, 0)) -> Grid:
    """The smallest north-up grid around `points` that has a cell corner at `anchor`.

    `points` are rows of (x, y), and `cell` is a height and a width, all in the units of `crs`.
    """
    steps = (points - anchor) / (cell[1], -cell[0])
    low = np.floor(steps.min(0) + CELL_TOLERANCE)
    width, height = np.maximum(1, np.ceil(steps.max(0) - CELL_TOLERANCE) - low)
    if width * height > MOST_CELLS:
        raise InputError(
            f"A cell size of {cell[0]:g} gives {width * height:,.0f} cells, over the limit of {MOST_CELLS:,}, "
            "so choose a larger one."
        )
    west = anchor[0] + low[0] * cell[1]
    north = anchor[1] - low[1] * cell[0]
    transform = (float(west), cell[1], 0.0, float(north), 0.0, -cell[0])
    return Grid(transform, (int(height), int(width)), spatial_reference(crs).ExportToWkt())


def common_grid(rasters: Sequence[Raster], crs: str, cell_size: float | None) -> Grid:
    """A grid over all the rasters, on the cells of the finest unless that would make it huge."""
    sizes = [cell_size_in(raster.grid, crs, raster.name) for raster in rasters]
    handicaps = [1 if same_crs(raster.grid.crs, crs) else REPROJECTION_HANDICAP for raster in rasters]
    fineness = np.multiply(sizes, handicaps)
    finest = rasters[int(fineness.argmin())].grid
    native = same_crs(finest.crs, crs) and (cell_size is None or np.allclose(finest.cell_size, cell_size, 1e-9, 0))
    if native and all(finest.matches(raster.grid) for raster in rasters):
        return finest
    # Of equals, the largest lends its corner, and never simply the first.
    equals = [
        raster.grid for raster, size in zip(rasters, fineness, strict=True) if size <= fineness.min() * (1 + 1e-6)
    ]
    finest = min(equals, key=lambda grid: (-grid.cells, grid.transform))
    points = np.concatenate(footprints(rasters, crs))
    side = cell_size or float(f"{min(sizes):.2g}")
    cell = finest.cell_size if native else (side, side)
    if cell_size is None:
        most = max(MOST_DEFAULT_CELLS, 1.5 * max(raster.grid.cells for raster in rasters))
        coarsening = math.ceil(math.sqrt(np.ptp(points, axis=0).prod() / (cell[0] * cell[1]) / most))
        cell = (cell[0] * coarsening, cell[1] * coarsening)
    anchor = (finest.transform[0], finest.transform[3]) if same_crs(finest.crs, crs) else (0, 0)
    return covering_grid(points, cell, crs, anchor)


def overlap(raster: Raster, grid: Grid) -> Window | None:
    """The window of the raster that reaches the grid, with a margin for interpolation."""
    points = reproject(grid.to_map(grid.lattice(41)), grid.crs, raster.grid.crs, raster.name)
    cells = raster.grid.to_cells(
        near_longitude(points[np.isfinite(points).all(1)], raster.grid.crs, raster.grid.centre[0])
    )
    if not len(cells) or (cells.max(0) <= 0).any() or (cells.min(0) >= raster.grid.shape).any():
        return None
    margin = 2 + 0.01 * np.ptp(cells, axis=0)
    low, high = np.maximum(0, cells.min(0) - margin), np.minimum(raster.grid.shape, cells.max(0) + margin)
    return slice(int(low[0]), math.ceil(high[0])), slice(int(low[1]), math.ceil(high[1]))
