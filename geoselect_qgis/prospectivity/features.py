"""What each layer looks like around a cell, at several scales. No feature reads a label.

What each layer looks like around a cell, at several scales. No feature depends on a layer's unit.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from ..core.arrays import Floats, Mask, percentiles
from ..core.layers import Evidence, is_indicator
from .fits import Arrays, shaped
from .tiles import Tile

TRUNCATION = 2.5  # standard deviations
BLOCK = 16  # cells that one product blurs: so few, that BLAS starts no threads of its own
SPARSE = 0.12  # of a tile's cells: fewer are quicker to blur one by one

FEATURES = ("level", "near", "middle", "far", "relief", "slope", "rough", "rough around")
NEAR = 1.2  # the Gaussians' standard deviations, in cells
MIDDLE = 3.0
FAR = 6.0  # its truncated Gaussian lies within CONTEXT_REACH
FINEST = 0.6
SLOPE_CELLS = 3  # a slope is taken this far each way
QUANTILES = np.r_[0, special.ndtr(np.linspace(-3, 3, 33)), 1]
EXTREME_SCORE = 3.3
LIMIT = 4  # spreads from the centre
FULL_COVER, NO_COVER = 0.47, 0.1  # known shares of FAR: just outside a straight edge, and half a patch out
MOST_COVER = 0.99  # in a gap
LAYERS_AT_ONCE = 2  # what fits the cache
THREADS = min(4, os.cpu_count() or 1)

SAMPLE_CELLS = 20_000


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


@dataclass(frozen=True)
class ContextScaling:
    """Each layer goes by its rank onto a standard normal, and each of its features is then standardised."""

    knots: Floats  # (layer, quantile), in its own units
    scores: Floats  # at those knots
    centres: Floats  # (layer, feature)
    spreads: Floats

    @classmethod
    def stored(cls, arrays: Arrays, layers: int) -> "ContextScaling":
        ranks = (shaped(arrays, name, layers, len(QUANTILES)) for name in ("knots", "scores"))
        scaling = cls(*ranks, *(shaped(arrays, name, layers, len(FEATURES)) for name in ("centres", "spreads")))
        if scaling.spreads.min() <= 0:
            raise ValueError("spreads")
        return scaling

    def arrays(self, layers: list[int]) -> Arrays:
        return {field.name: getattr(self, field.name)[layers] for field in fields(self)}

    def standardise(self, features: Floats, cover: Floats, layers: slice = slice(None)) -> None:
        """(layer, feature, cell), in place. They fade to zero with their `cover`, which is (layer, cell)."""
        features -= self.centres[layers, :, None]
        features /= self.spreads[layers, :, None]
        np.clip(features, -LIMIT, LIMIT, out=features)
        np.copyto(features, 0, where=np.isnan(features))
        if cover.min(initial=1) < 1:
            features *= cover[:, None]

    def __call__(self, tile: Tile, wanted: Mask) -> tuple[Floats, Floats]:
        """Standardised (layer, feature, wanted cell), and their cover."""
        return context_features(tile, self.knots, self.scores, wanted, self.standardise)


def rank_knots(sample: Floats) -> tuple[Floats, Floats]:
    """One layer's knots and scores, from its values on training ground. A class's indicator stays between 0 and 1."""
    known = np.sort(sample[~np.isnan(sample)])
    if not len(known) or np.ptp(known) <= 1e-6 * np.abs(known).max():
        return np.linspace(0, 1, len(QUANTILES)), np.zeros(len(QUANTILES))
    if is_indicator(known):
        return np.linspace(known[0], known[-1], len(QUANTILES)), np.linspace(0, 1, len(QUANTILES))
    knots = known[(QUANTILES * (len(known) - 1)).round().astype(int)]
    return knots, special.ndtri(percentiles(knots, known)).clip(-EXTREME_SCORE, EXTREME_SCORE)


def context_features(
    tile: Tile,
    knots: Floats,
    scores: Floats,
    wanted: Mask,
    finish: Callable[[Floats, Floats, slice], object] | None = None,
) -> tuple[Floats, Floats]:
    """(layer, feature, wanted cell), and (layer, wanted cell) their cover: 1 where the layer has a value.

    In a gap the cover fades to 0 over half a patch, so that a survey's edge leaves no line. `finish` is shown a few
    layers at a time, while they are in the cache.
    """
    blurs = Blurs(wanted)
    off_grid = np.flatnonzero(~tile.on_grid)
    table = np.empty((len(knots), len(FEATURES), np.count_nonzero(wanted)), np.float32)
    cover = np.ones((len(knots), table.shape[2]), np.float32)

    def fill(part: slice) -> None:
        ranked = np.empty(tile.values[part].shape, np.float32)
        for target, *layer in zip(ranked, tile.values[part], knots[part], scores[part], strict=True):
            target[:] = np.interp(*layer)
            target.ravel()[off_grid] = np.nan  # a mirror would put a crease along the grid's edge
        for index, feature in enumerate(_features(ranked, blurs)):
            table[part, index] = feature
        if (gaps := np.isnan(table[part, 0])).any():
            cover[part] = np.where(gaps, _cover_in_gaps(ranked, blurs), 1)
            if (carried := gaps & (cover[part] > 0)).any():
                (slope,) = blurs.means(_steepness(ranked), MIDDLE)
                _carry_over(table[part], slope, carried)
        if finish:
            finish(table[part], cover[part], part)

    with ThreadPoolExecutor(THREADS) as pool:  # numpy lets go of the interpreter while it works
        list(pool.map(fill, [slice(start, start + LAYERS_AT_ONCE) for start in range(0, len(knots), LAYERS_AT_ONCE)]))
    return table, cover


def _cover_in_gaps(ranked: Floats, blurs: Blurs) -> Floats:
    shares = np.array([blurs.known_shares(np.isnan(layer), NEAR, MIDDLE, FAR)[-1] for layer in ranked])
    return ((np.nan_to_num(shares) - NO_COVER) / (FULL_COVER - NO_COVER)).clip(0, MOST_COVER)


def _carry_over(features: Floats, slope: Floats, cells: Mask) -> None:
    """In place: a gap has no fine detail, so broader features of the ground beside it stand in."""
    level, near, middle, far, relief, fine_slope, rough, rough_around = features.swapaxes(0, 1)
    stand_ins = ((level, middle), (near, middle), (relief, middle - far), (fine_slope, slope), (rough, rough_around))
    for fine, broad in stand_ins:
        np.copyto(fine, broad, where=cells)


def _features(ranked: Floats, blurs: Blurs) -> list[Floats]:
    """FEATURES, from (layer, row, column) with a halo to (layer, wanted cell).

    Slope and roughness come from whole stencils alone. A local variance would shrink at a survey's edge, and show it.
    """
    near, middle, far = blurs.means(ranked, NEAR, MIDDLE, FAR)
    (slope,) = blurs.means(_steepness(ranked), NEAR)
    north, south, west, east = _neighbours(ranked, 1)
    curvature = np.abs(ranked[:, 1:-1, 1:-1] - (north + south + west + east) / 4)
    roughness = map(np.sqrt, blurs.means(curvature, FINEST, MIDDLE))
    return [blurs.picked(ranked), near, middle, far, near - far, slope, *roughness]


def _steepness(ranked: Floats) -> Floats:
    north, south, west, east = _neighbours(ranked, SLOPE_CELLS)
    squares = np.square(north - south)
    squares += np.square(west - east)
    return np.sqrt(squares, out=squares) / 2


def _neighbours(planes: Floats, lag: int) -> tuple[Floats, Floats, Floats, Floats]:
    inner = slice(lag, -lag)
    return (
        planes[:, : -2 * lag, inner],
        planes[:, 2 * lag :, inner],
        planes[:, inner, : -2 * lag],
        planes[:, inner, 2 * lag :],
    )


@dataclass(frozen=True)
class Scaling:
    """(value - centre) × gain, for each layer."""

    centres: Floats
    gains: Floats

    @classmethod
    def learn(cls, evidence: Evidence, ground: Mask, rng: np.random.Generator) -> "Scaling":
        cells = np.flatnonzero(ground)
        cells = np.sort(rng.choice(cells, min(len(cells), SAMPLE_CELLS), replace=False))
        centres, gains = np.array([_centre_and_gain(layer.take(cells)) for layer in evidence.values], np.float32).T
        return cls(centres, gains)

    def without(self, layers: Mask) -> "Scaling":
        """With no gain on some layers, which then count for nothing."""
        return Scaling(self.centres, np.where(layers, np.float32(0), self.gains))

    def of(self, indices: Sequence[int]) -> "Scaling":
        return Scaling(self.centres[list(indices)], self.gains[list(indices)])

    def standardised(self, values: Floats) -> Floats:
        """From (layer, cell), with gaps kept."""
        return ((values - self.centres[:, None]) * self.gains[:, None]).clip(-1e6, 1e6)

    def arrays(self) -> Arrays:
        return {"centres": self.centres, "gains": self.gains}

    @classmethod
    def stored(cls, arrays: Arrays, layers: int) -> "Scaling":
        return cls(shaped(arrays, "centres", layers), shaped(arrays, "gains", layers))


def _centre_and_gain(sample: Floats) -> tuple[float, float]:
    """A layer that does not vary on the training ground gets no gain, since nothing can be learnt about it."""
    values = sample[~np.isnan(sample)].astype(float)
    if not len(values) or np.ptp(values) <= 1e-6 * np.abs(values).max():
        return 0, 0
    if is_indicator(values):
        return values.mean(), 1 / np.ptp(values)
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    return median, 1 / ((high - low) / 2.56 if high - low > 1e-6 * abs(median) else np.ptp(values) / 2)
