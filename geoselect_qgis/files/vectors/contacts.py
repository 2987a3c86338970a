"""Which parts of polygons' outlines are contacts. The edge of a map sheet is none, nor is a seam within one unit."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ...engine import Progress
from ...engine.arrays import Floats, Ints, Mask
from ..rasters.grid import Grid
from .geometries import Part, burn

MOST_PIXELS = 3000  # along a side of the picture in which neighbours are looked up
LEAST_SHEET = 0.25  # of the grid, that polygons which touch must cover to be a map and not a body


def are_contacts(
    middles: Floats, units: Ints, polygons: Sequence[Part], polygon_units: Sequence[int], grid: Grid, progress: Progress
) -> Mask:
    """For short pieces of outline, given their middles as rows of (row, column), and their units, counted from 1."""
    shape = np.array(grid.shape)
    low, high = np.maximum(middles.min(0), -shape), np.minimum(middles.max(0), 2 * shape)
    pixel = max(0.25, float((high - low).max()) / MOST_PIXELS)  # in cells
    corner = np.floor(low - 4 * pixel).astype(int)
    size = np.ceil((high - corner) / pixel).astype(int).clip(min=0) + 5
    picture = grid.cropped((slice(corner[0], corner[0] + 1), slice(corner[1], corner[1] + 1)))
    order = np.argsort([-part.area for part in polygons])  # the smaller shows
    drawn = [polygons[index] for index in order], [polygon_units[index] for index in order]
    seen = burn(*drawn, picture.scaled((pixel, pixel), (int(size[0]), int(size[1]))), progress)
    mapped = ndimage.binary_closing(seen > 0, np.ones((3, 3)))  # slivers between polygons are no gaps
    rows, columns = ((middles - corner) / pixel).astype(int).clip(1, size - 2).T
    around = [(rows + down, columns + across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
    beside_a_gap = np.any([~mapped[each] for each in around], 0)
    beside_another = np.any([(seen[each] > 0) & (seen[each] != units) for each in around], 0)
    bodies, count = ndimage.label(mapped)
    body = np.max([bodies[each] for each in around], 0)
    on_grid = bodies[
        tuple(
            slice(max(0, int(-at / pixel)), max(0, math.ceil((end - at) / pixel)))
            for at, end in zip(corner, shape, strict=True)
        )
    ]
    is_large = np.bincount(on_grid.ravel(), minlength=count + 1) * pixel**2 >= LEAST_SHEET * grid.cells
    is_sheet = is_large & (np.bincount(body, beside_another, count + 1) > 0)
    is_sheet[0] = False
    return np.where(beside_a_gap, ~is_sheet[body], beside_another)
