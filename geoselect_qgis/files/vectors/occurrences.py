"""Occurrences of any geometry, as sites on a grid."""

import math

import numpy as np

from ...engine import SILENT, Progress
from ...engine.arrays import Floats, Ints
from ...engine.maps.labelling.labels import Sites
from ..rasters.grid import Grid
from ..tables.features import Features
from .geometries import Part, burn, parts_on

SNAP = 256  # steps to a cell: far coarser than a reprojection's rounding, and far finer than anything mapped


def sites_on(features: Features, grid: Grid, progress: Progress) -> tuple[Sites, Ints]:
    """The sites inside the grid, and the feature that each belongs to. Each part of a multipoint is an occurrence."""
    parts = parts_on(features, grid, progress)
    places = [_places(part, grid) for part in parts]
    sizes = np.array([len(positions) for positions in places], int)
    owners = np.repeat(np.array([part.feature for part in parts], int), sizes)
    extended = np.repeat(np.array([part.dimension > 0 for part in parts], bool), sizes)
    shares = np.where(extended, 1 / np.bincount(owners, extended).clip(min=1)[owners], 1)
    positions = np.round(np.concatenate([np.empty((0, 2)), *places]) * SNAP) / SNAP
    inside = np.asarray(((positions >= 0) & (positions < grid.shape)).all(1))
    return Sites(positions, shares, np.ones(len(shares))).where(inside), owners[inside]


def _places(part: Part, grid: Grid) -> Floats:
    """A point is one place. A line or polygon is a place in every cell that it covers."""
    outline = grid.to_cells(part.paths[0])
    if part.dimension == 0 or not np.isfinite(outline).all():
        return outline[:1]
    low, high = np.floor(outline.min(0)).clip(0, grid.shape), np.ceil(outline.max(0) + 1e-9).clip(0, grid.shape)
    if (low >= high).any():
        return outline[:1]
    if part.dimension == 2:
        window = grid.cropped((slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1]))))
        covered = np.argwhere(burn([part], [1], window, SILENT))
        if len(covered):
            return covered + low + 0.5
    along = np.r_[0, np.linalg.norm(np.diff(outline, axis=0), axis=1).cumsum()]
    count = min(max(1, math.ceil(along[-1])), 4 * sum(grid.shape))
    steps = (np.arange(count) + 0.5) / count * along[-1]
    return np.column_stack([np.interp(steps, along, outline[:, axis]) for axis in range(2)])
