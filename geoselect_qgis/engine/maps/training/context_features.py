"""What each layer looks like around a cell, at several scales. No feature depends on a layer's unit."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from ...arrays import Floats, Mask
from ...evidence.classes import is_indicator
from ..patches import CONTEXT_REACH
from ..tiles import Tile
from .fits import Arrays, shaped

FEATURES = ("level", "near", "middle", "far", "relief", "slope", "rough", "rough around")
NEAR = 1.2  # the Gaussians' standard deviations, in cells
MIDDLE = 3.0
FAR = 6.0
FINEST = 0.6
SLOPE_CELLS = 3  # a slope is taken this far each way
TRUNCATION = 2.5  # standard deviations, which keeps FAR within CONTEXT_REACH
QUANTILES = np.r_[0, special.ndtr(np.linspace(-3, 3, 33)), 1]
EXTREME_SCORE = 3.3
LIMIT = 4  # spreads from the centre
FULL_COVER, NO_COVER = 0.47, 0.1  # known shares of FAR: just outside a straight edge, and half a patch out
MOST_COVER = 0.99  # in a gap
LAYERS_AT_ONCE = 3  # what fits the cache
BLOCK = 16  # cells that one product blurs: so few, that BLAS starts no threads of its own
THREADS = min(4, os.cpu_count() or 1)

# The known share of each cell's Gaussian, by the halo, the width and the pattern of gaps, which layers often share.
Weights = dict[tuple[int, float, bytes], Floats]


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
    ranks = (known.searchsorted(knots, "left") + known.searchsorted(knots, "right")) / (2 * len(known))
    return knots, special.ndtri(ranks).clip(-EXTREME_SCORE, EXTREME_SCORE)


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
    cells = np.flatnonzero(wanted)
    weights: Weights = {}
    table = np.empty((len(knots), len(FEATURES), len(cells)), np.float32)
    cover = np.ones((len(knots), len(cells)), np.float32)

    def picked(planes: Floats) -> Floats:
        flat = planes.reshape(len(planes), -1)
        return flat if len(cells) == wanted.size else flat.take(cells, 1)

    def fill(part: slice) -> None:
        ranked = np.array(list(map(np.interp, tile.values[part], knots[part], scores[part])), np.float32)
        np.copyto(ranked, np.nan, where=~tile.on_grid)  # a mirror would put a crease along the grid's edge
        for index, planes in enumerate(_features(ranked, weights)):
            table[part, index] = picked(planes)
        if (gaps := np.isnan(table[part, 0])).any():
            cover[part] = np.where(gaps, picked(_cover_in_gaps(ranked, weights)), 1)
            if (carried := gaps & (cover[part] > 0)).any():
                (slope,) = _blurred(_steepness(ranked), CONTEXT_REACH - SLOPE_CELLS, (MIDDLE,), weights)
                _carry_over(table[part], picked(slope), carried)
        if finish:
            finish(table[part], cover[part], part)

    with ThreadPoolExecutor(THREADS) as pool:  # numpy lets go of the interpreter while it works
        list(pool.map(fill, [slice(start, start + LAYERS_AT_ONCE) for start in range(0, len(knots), LAYERS_AT_ONCE)]))
    return table, cover


def _cover_in_gaps(ranked: Floats, weights: Weights) -> Floats:
    shares = np.array([_known_shares(np.isnan(layer), CONTEXT_REACH, FAR, weights) for layer in ranked])
    return ((np.nan_to_num(shares) - NO_COVER) / (FULL_COVER - NO_COVER)).clip(0, MOST_COVER)


def _carry_over(features: Floats, slope: Floats, cells: Mask) -> None:
    """In place: a gap has no fine detail, so broader features of the ground beside it stand in."""
    level, near, middle, far, relief, fine_slope, rough, rough_around = features.swapaxes(0, 1)
    stand_ins = ((level, middle), (near, middle), (relief, middle - far), (fine_slope, slope), (rough, rough_around))
    for fine, broad in stand_ins:
        np.copyto(fine, broad, where=cells)


def _features(ranked: Floats, weights: Weights) -> list[Floats]:
    """FEATURES, from (layer, row, column) with a halo to the same without.

    Slope and roughness come from whole stencils alone. A local variance would shrink at a survey's edge, and show it.
    """
    halo = CONTEXT_REACH
    near, middle, far = _blurred(ranked, halo, (NEAR, MIDDLE, FAR), weights)
    (slope,) = _blurred(_steepness(ranked), halo - SLOPE_CELLS, (NEAR,), weights)
    north, south, west, east = _neighbours(ranked, 1)
    curvature = np.abs(ranked[:, 1:-1, 1:-1] - (north + south + west + east) / 4)
    roughness = map(np.sqrt, _blurred(curvature, halo - 1, (FINEST, MIDDLE), weights))
    return [ranked[:, halo:-halo, halo:-halo], near, middle, far, near - far, slope, *roughness]


def _steepness(ranked: Floats) -> Floats:
    north, south, west, east = _neighbours(ranked, SLOPE_CELLS)
    return np.sqrt(np.square(north - south) + np.square(west - east)) / 2


def _neighbours(planes: Floats, lag: int) -> tuple[Floats, Floats, Floats, Floats]:
    inner = slice(lag, -lag)
    return (
        planes[:, : -2 * lag, inner],
        planes[:, 2 * lag :, inner],
        planes[:, inner, : -2 * lag],
        planes[:, inner, 2 * lag :],
    )


def _blurred(planes: Floats, halo: int, widths: tuple[float, ...], weights: Weights) -> list[Floats]:
    """For each width, the Gaussian mean of the known cells nearby, without the halo."""
    gaps = np.isnan(planes)
    if not gaps.any():
        return [_convolved(planes, halo, width) for width in widths]
    filled = planes.copy()
    filled[gaps] = 0
    means = [_convolved(filled, halo, width) for width in widths]
    for layer, own in enumerate(gaps):
        for mean, width in zip(means, widths, strict=True):
            mean[layer] /= _known_shares(own, halo, width, weights)
    return means


def _known_shares(gaps: Mask, halo: int, width: float, weights: Weights) -> Floats:
    """How much of each cell's Gaussian falls on known cells, and NaN where none does."""
    key = (halo, width, np.packbits(gaps).tobytes())
    if key not in weights:
        shares = _convolved((~gaps[None]).astype(np.float32), halo, width)[0]
        weights[key] = np.where(shares > 0, shares, np.nan)
    return weights[key]


@cache
def _band(width: float) -> Floats:
    """A Gaussian as a matrix, from a block and its margins to the block."""
    reach = round(TRUNCATION * width)
    offsets = np.arange(BLOCK + 2 * reach) - reach - np.arange(BLOCK)[:, None]
    band = np.exp(-np.square(offsets / width) / 2) * (np.abs(offsets) <= reach)
    return (band / band.sum(1, keepdims=True)).astype(np.float32)


def _convolved(planes: Floats, halo: int, width: float) -> Floats:
    band = _band(width)
    unread = halo - (band.shape[1] - BLOCK) // 2
    planes = planes[:, unread : planes.shape[1] - unread, unread : planes.shape[2] - unread]
    return _along(_along(planes, band, 1), band, 2)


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
