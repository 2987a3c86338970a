"""How like the training ground a cell's evidence is: one where it is familiar, and falling to zero where it is not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Floats, Mask
from ..evidence.layers import Layer, group_members

REFERENCE_CELLS = 2000
TEST_CELLS = 6000  # further ordinary ones, which show how far the reference reaches
FAMILIAR_SHARE = 0.999  # of training cells lie within a group's reach of the reference
LEAST_REACH = 0.5  # spreads
TREE_LAYERS = 6  # with more, a matrix product finds the nearest cell sooner


@dataclass(frozen=True)
class Applicability:
    reference: Floats  # (layer, cell): ordinary cells, the deposits, and each layer's extremes
    reaches: Floats  # for each group

    @classmethod
    def learn(
        cls, values: Sequence[Floats], layers: Sequence[Layer], ground: Mask, sites: Mask, rng: np.random.Generator
    ) -> "Applicability":
        cells = np.flatnonzero(ground)
        deposits = rng.permutation(np.flatnonzero(ground & sites))[: REFERENCE_CELLS // 2]
        drawn = rng.choice(cells, min(len(cells), REFERENCE_CELLS + TEST_CELLS), replace=False)
        ordinary, tested = np.split(drawn, [len(drawn) * REFERENCE_CELLS // (REFERENCE_CELLS + TEST_CELLS)])
        extremes = [
            cells[pick(own)] for own in (layer.take(cells) for layer in values) if not np.isnan(own).all()
            for pick in (np.nanargmin, np.nanargmax)
        ]  # fmt: skip
        chosen = np.r_[ordinary, deposits, extremes].astype(int)
        reference, others = (np.array([layer.take(each) for layer in values]) for each in (chosen, tested))
        distances = [_distances(reference[own], others[own]) for own in group_members(layers).values()]
        return cls(reference, np.quantile(distances, FAMILIAR_SHARE, axis=1).clip(min=LEAST_REACH).astype(np.float32))

    def __call__(self, values: Floats, layers: Sequence[Layer]) -> Floats:
        """From (layer, cell). The least familiar group or layer decides, so that one is not lost among many."""
        lows = np.fmin.reduce(self.reference, 1)[:, None]
        highs = np.fmax.reduce(self.reference, 1)[:, None]
        tolerance = np.maximum(0.1 * (highs - lows), 1e-4 * np.abs(highs) + 1e-30)
        beyond = np.fmax.reduce(np.maximum(lows - values, values - highs) / tolerance, 0, initial=0)
        strangeness = [
            _distances(self.reference[own], values[own]) / reach
            for own, reach in zip(group_members(layers).values(), self.reaches, strict=True)
        ]
        return np.where(np.isnan(values).all(0), 0, 1 / np.max([1 + beyond, *strangeness], 0))


def _distances(reference: Floats, values: Floats) -> Floats:
    """To the nearest reference cell, in spreads, with long tails drawn in. A cell with no values is at no distance."""
    known = np.ma.masked_invalid(reference)
    centres = known.mean(1).filled(0)[:, None]
    spreads = known.std(1).filled(0)[:, None]
    # A rare class has a tiny spread, and changing to it is still one step.
    steps = np.where(((known == 0) | (known == 1)).filled(True).all(1)[:, None] | (spreads == 0), 1, spreads)
    ours, theirs = (
        np.arcsinh(np.nan_to_num((each - centres) / steps)).T.astype(np.float32) for each in (reference, values)
    )
    if len(reference) <= TREE_LAYERS:
        found = KDTree(np.unique(ours, axis=0)).query(theirs)[0]
    else:
        ours = np.unique(ours, axis=0)
        halves = np.square(ours).sum(1) / 2
        parts = np.array_split(theirs, len(theirs) // 1024 + 1)
        found = np.concatenate(
            [np.linalg.norm(part - ours[(part @ ours.T - halves).argmax(1)], axis=1) for part in parts]
        )
    return np.where(np.isnan(values).all(0), 0, found)
