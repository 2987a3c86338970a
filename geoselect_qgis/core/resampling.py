"""Resampling between a stack's grid and the working grid on which models are trained.

Coarsening is by area-weighted averaging, and refining by bilinear interpolation. Both are separable, so each is a
sparse matrix for the rows and another for the columns. The grids share their first corner. A target cell's weights
depend only on its own index, so tiles have no seams.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import Floats, Window

Scale = tuple[float, float]  # source cells per target cell, along rows and columns


def scaled_shape(shape: tuple[int, int], scale: Scale) -> tuple[int, int]:
    """Return the rows and columns of the target grid that covers a source grid of `shape`."""
    return math.ceil(shape[0] / scale[0] - 1e-9), math.ceil(shape[1] / scale[1] - 1e-9)


def _axis_weights(targets: slice, scale: float, size: int) -> tuple[slice, sparse.csr_matrix]:
    """Return the source cells that `targets` need along an axis of `size`, and (target, source) weights."""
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
    """Resamples the window `source` of the source grid to one window of the target grid."""

    source: Window
    rows: sparse.csr_matrix
    columns: sparse.csr_matrix
    identity: bool

    @classmethod
    def onto(cls, target: Window, scale: Scale, source_shape: tuple[int, int]) -> "Resampler":
        """Plan the resampling onto the window `target`. `scale` is in source cells per target cell."""
        rows, row_weights = _axis_weights(target[0], scale[0], source_shape[0])
        columns, column_weights = _axis_weights(target[1], scale[1], source_shape[1])
        return cls((rows, columns), row_weights, column_weights, scale == (1, 1))

    def __call__(self, layers: Floats) -> Floats:
        """Resample (layer, row, column) values of the window `source` to the target window.

        Missing cells carry no weight (normalised convolution), and a target cell with no known source is NaN. At a
        scale of one, `layers` itself is returned, and not a copy.
        """
        if self.identity:
            return layers
        result = np.empty((len(layers), self.rows.shape[0], self.columns.shape[0]), np.float32)
        total_weights = self._weighted_sum(np.ones(layers.shape[1:], np.float32))
        for layer, target in zip(layers, result, strict=True):
            known = ~np.isnan(layer)
            if known.all():
                target[:] = self._weighted_sum(layer) / total_weights
            else:
                with np.errstate(invalid="ignore"):
                    target[:] = self._weighted_sum(np.where(known, layer, 0)) / self._weighted_sum(
                        known.astype(np.float32)
                    )
        return result

    def _weighted_sum(self, layer: Floats) -> Floats:
        return (self.columns @ (self.rows @ layer).T).T
