"""Between a stack's cells and the working cells that the networks see.

Both grids share their first corner. A target cell's value depends only on its own index, so tiles have no seams.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import Floats, Window

Scale = tuple[float, float]  # source cells per target cell, along rows and columns


def scaled_shape(shape: tuple[int, int], scale: Scale) -> tuple[int, int]:
    return math.ceil(shape[0] / scale[0] - 1e-9), math.ceil(shape[1] / scale[1] - 1e-9)


def _axis_weights(targets: slice, scale: float, size: int) -> tuple[slice, sparse.csr_matrix]:
    """Area averages towards a coarser grid, and linear interpolation towards a finer one."""
    index = np.arange(targets.start, targets.stop)[:, None]
    if scale >= 1:
        sources = np.floor(index * scale) + np.arange(math.ceil(scale) + 1)
        weights = np.minimum(sources + 1, (index + 1) * scale) - np.maximum(sources, index * scale)
    else:
        centres = (index + 0.5) * scale - 0.5
        sources = np.floor(centres) + np.arange(2)
        weights = 1 - np.abs(sources - centres)
    used = weights > 1e-9
    columns = sources.clip(0, size - 1).astype(int)[used]
    first, last = int(columns.min()), int(columns.max())
    entries = (weights[used].astype(np.float32), (np.nonzero(used)[0], columns - first))
    return slice(first, last + 1), sparse.csr_matrix(entries, shape=(len(index), last + 1 - first))


@dataclass(frozen=True)
class Resampler:
    """Makes one window of the target grid from the window `source` of the other."""

    source: Window
    rows: sparse.csr_matrix
    columns: sparse.csr_matrix
    identity: bool

    @classmethod
    def onto(cls, target: Window, scale: Scale, source_shape: tuple[int, int]) -> "Resampler":
        rows, row_weights = _axis_weights(target[0], scale[0], source_shape[0])
        columns, column_weights = _axis_weights(target[1], scale[1], source_shape[1])
        return cls((rows, columns), row_weights, column_weights, scale == (1, 1))

    def __call__(self, layers: Floats) -> Floats:
        """Missing cells carry no weight, and a target with no known source is missing."""
        if self.identity:
            return layers
        result = np.empty((len(layers), self.rows.shape[0], self.columns.shape[0]), np.float32)
        full = self._sum(np.ones(layers.shape[1:], np.float32))
        for layer, target in zip(layers, result, strict=True):
            known = ~np.isnan(layer)
            if known.all():
                target[:] = self._sum(layer) / full
            else:
                with np.errstate(invalid="ignore"):
                    target[:] = self._sum(np.where(known, layer, 0)) / self._sum(known.astype(np.float32))
        return result

    def _sum(self, layer: Floats) -> Floats:
        return (self.columns @ (self.rows @ layer).T).T
