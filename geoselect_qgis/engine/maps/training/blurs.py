"""Gaussian means of the known cells, at some cells of a tile."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...arrays import Floats, Mask

TRUNCATION = 2.5  # standard deviations
BLOCK = 16  # cells that one product blurs: so few, that BLAS starts no threads of its own
SPARSE = 0.12  # of a tile's cells: fewer are quicker to blur one by one


class Blurs:
    """Planes are (layer, row, column), with any halo around `wanted`. Results are (layer, wanted cell)."""

    def __init__(self, wanted: Mask) -> None:
        self._shape = wanted.shape
        self._cells = np.flatnonzero(wanted)
        self._places = np.nonzero(wanted) if len(self._cells) < SPARSE * wanted.size else None
        self._shares: dict[tuple[object, ...], list[Floats]] = {}  # layers often have the same gaps

    def picked(self, planes: Floats) -> Floats:
        halo = self._halo(planes)
        inner = planes[:, halo : planes.shape[1] - halo, halo : planes.shape[2] - halo]
        if self._places is not None:
            return inner[:, self._places[0], self._places[1]]
        flat = inner.reshape(len(planes), -1)
        return flat if len(self._cells) == flat.shape[1] else flat.take(self._cells, 1)

    def means(self, planes: Floats, *widths: float) -> list[Floats]:
        """For each standard deviation, in cells. NaN is a gap."""
        gaps = np.isnan(planes)
        if not gaps.any():
            return [self._sums(planes, width) for width in widths]
        filled = planes.copy()
        np.copyto(filled, 0, where=gaps)
        means = [self._sums(filled, width) for width in widths]
        for layer, own in enumerate(gaps):
            for mean, shares in zip(means, self.known_shares(own, *widths), strict=True):
                mean[layer] /= shares
        return means

    def known_shares(self, gaps: Mask, *widths: float) -> list[Floats]:
        """From one layer's gaps: how much of each cell's Gaussian falls on known cells, and NaN where none does."""
        key = (gaps.shape, widths, np.packbits(gaps).tobytes())
        if key not in self._shares:
            shares = (self._sums((~gaps[None]).astype(np.float32), width)[0] for width in widths)
            self._shares[key] = [np.where(each > 0, each, np.nan) for each in shares]
        return self._shares[key]

    def _halo(self, planes: Floats) -> int:
        return (planes.shape[1] - self._shape[0]) // 2

    def _sums(self, planes: Floats, width: float) -> Floats:
        band = _band(width)
        taps = band.shape[1] - BLOCK + 1
        unread = self._halo(planes) - taps // 2
        down = _along(planes[:, unread : planes.shape[1] - unread, unread : planes.shape[2] - unread], band, 1)
        if self._places is None:
            return self.picked(_along(down, band, 2))
        rows, columns = self._places
        return np.einsum("lct,t->lc", sliding_window_view(down, taps, 2)[:, rows, columns], band[0, :taps])


@cache
def _band(width: float) -> Floats:
    """A Gaussian as a matrix, from a block and its margins to the block."""
    reach = round(TRUNCATION * width)
    offsets = np.arange(BLOCK + 2 * reach) - reach - np.arange(BLOCK)[:, None]
    band = np.exp(-np.square(offsets / width) / 2) * (np.abs(offsets) <= reach)
    return (band / band.sum(1, keepdims=True)).astype(np.float32)


def _along(planes: Floats, band: Floats, axis: int) -> Floats:
    """As products with a banded matrix, a block at a time, which is several times quicker than ndimage."""
    margins = band.shape[1] - BLOCK
    shape = list(planes.shape)
    shape[axis] -= margins
    blurred = np.empty(shape, np.float32)
    source = planes.swapaxes(1, axis)
    target = blurred.swapaxes(1, axis)
    whole, rest = divmod(shape[axis], BLOCK)
    if whole:
        blocks = sliding_window_view(source, band.shape[1], 1)[:, ::BLOCK].swapaxes(2, 3)
        outputs = sliding_window_view(target, BLOCK, 1, writeable=True)[:, ::BLOCK].swapaxes(2, 3)
        np.matmul(band, blocks, out=outputs)
    if rest:
        np.matmul(band[:rest, : rest + margins], source[:, whole * BLOCK :], out=target[:, whole * BLOCK :])
    return blurred
