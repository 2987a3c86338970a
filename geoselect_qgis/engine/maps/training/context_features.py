"""What each layer looks like around a cell, at several scales. No feature depends on a layer's unit."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields

import numpy as np
from scipy import special

from ...arrays import Floats, Mask, percentiles
from ...evidence.classes import is_indicator
from ..tiles import Tile
from .blurs import Blurs
from .fits import Arrays, shaped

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
