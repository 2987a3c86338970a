"""How like the training ground a cell's evidence is: one where it is familiar, and falling to zero where it is not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Floats, Mask
from ..core.layers import Layer, group_members, is_indicator

REFERENCE_CELLS = 2000
TEST_CELLS = 6000  # further ordinary ones, which show how far the reference reaches
FAMILIAR_SHARE = 0.999  # of training cells lie within a group's reach of the reference
LEAST_REACH = 0.5  # spreads
TREE_LAYERS = 6  # with more, a matrix product finds the nearest cell sooner
UNUSUAL = 0.02  # of training cells, at each end of a layer's range
MOSTLY_UNUSUAL = 0.8  # of a foreign layer's cells
MUCH_BEYOND = 1 / 3  # of them, outside even the extremes
LEAST_TELLING = 0.01

Range = tuple[float, float]


@dataclass(frozen=True)
class Applicability:
    reference: Floats  # (layer, cell): ordinary cells, the deposits, and each layer's extremes
    reaches: Floats  # for each group
    steps: Floats  # for each layer, the unit of distance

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
        steps = np.array([_step(layer[~np.isnan(layer)]) for layer in reference], np.float32)
        distances = [_distances(reference[own], others[own], steps[own]) for own in group_members(layers).values()]
        reaches = np.quantile(distances, FAMILIAR_SHARE, axis=1).clip(min=LEAST_REACH).astype(np.float32)
        return cls(reference, reaches, steps)

    def __call__(self, values: Floats, layers: Sequence[Layer]) -> Floats:
        """From (layer, cell). The least familiar group or layer decides, so that one is not lost among many."""
        lows = np.fmin.reduce(self.reference, 1)[:, None]
        highs = np.fmax.reduce(self.reference, 1)[:, None]
        tolerance = np.maximum(0.1 * (highs - lows), 1e-4 * np.abs(highs) + 1e-30)
        beyond = np.fmax.reduce(np.maximum(lows - values, values - highs) / tolerance, 0, initial=0)
        strangeness = [
            _distances(self.reference[own], values[own], self.steps[own]) / reach
            for own, reach in zip(group_members(layers).values(), self.reaches, strict=True)
        ]
        return np.where(np.isnan(values).all(0), 0, 1 / np.max([1 + beyond, *strangeness], 0))

    def foreign_layers(self, values: Floats) -> dict[int, tuple[Range, Range]]:
        """From a sample (layer, cell): those almost wholly outside their training range, with that and their own."""
        foreign = {}
        for index, (trained, met) in enumerate(zip(self.reference, values, strict=True)):
            trained = trained[~np.isnan(trained)]
            met = met[~np.isnan(met)]
            if len(trained) and len(met) and np.ptp(trained) and _foreign(trained, met):
                foreign[index] = (float(trained.min()), float(trained.max())), (float(met.min()), float(met.max()))
        return foreign


def _foreign(trained: Floats, met: Floats) -> bool:
    """Long tails reach far, so the test is of the usual range. New ground that is all anomaly is within the whole."""
    # A density is mostly zero in any unit.
    telling = met[met != trained.min()]
    if len(telling) < LEAST_TELLING * len(met):
        return False
    varied = trained[trained != trained.min()]
    low, high = np.quantile(varied, [UNUSUAL, 1 - UNUSUAL])
    unusual = np.mean((telling < low) | (telling > high))
    beyond = np.mean((telling < trained.min()) | (telling > trained.max()))
    return bool(unusual >= MOSTLY_UNUSUAL and beyond >= MUCH_BEYOND)


def _step(values: Floats) -> float:
    """A layer's spread. A rare class has a tiny one, and changing to it is still one step."""
    if not len(values) or not np.ptp(values):
        return float(np.abs(values).max(initial=0)) or 1
    return float(np.ptp(values) if is_indicator(values) else values.std())


def _distances(reference: Floats, values: Floats, steps: Floats) -> Floats:
    """To the nearest reference cell, in steps, with long tails drawn in. A cell with no values is at no distance."""
    centres = np.ma.masked_invalid(reference).mean(1).filled(0)[:, None]
    ours, theirs = (
        np.arcsinh(np.nan_to_num((each - centres) / steps[:, None])).T.astype(np.float32)
        for each in (reference, values)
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
