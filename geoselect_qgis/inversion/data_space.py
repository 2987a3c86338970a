"""The linear problem in the space of the readings, with bounds on the model.

One half-step fits the readings, exactly, through their patterns. The other smooths and clips, and is cheap, as its
matrix is sparse. Neither magnifies rounding, so the number of threads does not change the result.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.spatial import distance

from ..core.arrays import Floats, Mask, generator
from ..core.progress import Progress

MOST_PATTERNS = 3000  # with more readings, only the strongest are found, so that the time grows with the job
AT_ONCE = 4096  # cells

COUPLING = 6.0  # measured to need the fewest steps, with bounds and without
OVERSHOOT = 1.7  # of each half-step, which about halves their number


def bytes_for_patterns(readings: int) -> float:
    return 48.0 * readings * min(readings, MOST_PATTERNS)


@dataclass(frozen=True)
class Weighted:
    """A single-precision matrix whose rows and columns are scaled as it is used, since a copy might not fit."""

    matrix: Floats  # (reading, cell)
    rows: Floats
    columns: Floats

    def times(self, cells: Floats) -> Floats:
        return self.rows * (self.matrix @ (self.columns * cells).astype(np.float32))

    def transposed_times(self, readings: Floats) -> Floats:
        return self.columns * ((self.rows * readings).astype(np.float32) @ self.matrix)

    def blocks(self, progress: Progress) -> Iterator[Floats]:
        """Scaled copies of a few columns at a time."""
        for start in range(0, len(self.columns), AT_ONCE):
            progress.update(0)
            block = self.matrix[:, start : start + AT_ONCE] * self.columns[start : start + AT_ONCE].astype(np.float32)
            block *= self.rows[:, None].astype(np.float32)
            yield block


def _gram(blocks: Iterable[Floats], rows: int) -> Floats:
    """The lower triangle of the sum of each block times its transpose."""
    gram = np.zeros((rows, rows), np.float32, order="F")
    for block in blocks:
        gram = linalg.blas.ssyrk(1, block.T, 1, gram, trans=1, lower=1, overwrite_c=1)
    return gram


class Patterns(NamedTuple):
    shapes: Floats  # (reading, pattern), orthonormal
    strengths: Floats  # how cheaply a model makes each, from the weakest up

    @classmethod
    def of(cls, jacobian: Weighted, progress: Progress) -> "Patterns":
        count = len(jacobian.rows)
        if count <= MOST_PATTERNS:
            return cls._within(None, _gram(jacobian.blocks(progress), count))
        probes = generator(0, "patterns").standard_normal((count, MOST_PATTERNS), np.float32)
        sample = sum(block @ (block.T @ probes) for block in jacobian.blocks(progress))
        basis = linalg.qr(sample, mode="economic", overwrite_a=True)[0]
        reduced = (basis.T @ block for block in jacobian.blocks(progress))
        return cls._within(basis, _gram(reduced, MOST_PATTERNS))

    @classmethod
    def by_distance(cls, places: Floats, weights: Floats) -> "Patterns":
        """Those of any field that is more alike at nearer places, from (reading, ...) coordinates and row weights."""
        apart = distance.pdist(places.reshape(len(places), -1)).astype(np.float32)
        likeness = distance.squareform(np.exp(-4 / apart.max() * apart))
        np.fill_diagonal(likeness, 1)
        return cls._within(None, likeness * np.outer(*[weights.astype(np.float32)] * 2))

    @classmethod
    def _within(cls, basis: Floats | None, gram: Floats) -> "Patterns":
        strengths, shapes = linalg.eigh(gram, driver="evd", check_finite=False)
        # Single precision says nothing of the weakest.
        return cls(shapes if basis is None else basis @ shapes, strengths.astype(float).clip(min=1e-7 * strengths[-1]))

    def without(self, left_out: Mask) -> "Patterns":
        """Those of the other readings, with zeros for these."""
        if not left_out.any():
            return self
        factor = self.shapes[~left_out] * np.sqrt(self.strengths).astype(np.float32)
        basis, reduced = linalg.qr(factor, mode="economic") if len(factor) > factor.shape[1] else (None, factor)
        others = self._within(basis, reduced @ reduced.T)
        shapes = np.zeros((len(left_out), len(others.strengths)), np.float32)
        shapes[~left_out] = others.shapes
        return Patterns(shapes, others.strengths)

    def amounts_in(self, readings: Floats) -> Floats:
        return (readings.astype(np.float32) @ self.shapes).astype(float)

    def sum_of(self, amounts: Floats) -> Floats:
        return (self.shapes @ amounts.astype(np.float32)).astype(float)


class Splitting:
    """A model here is a departure from the reference, divided by `scales`, which make all cells cost alike."""

    def __init__(self, smooth: sparse.csr_array, sizes: Floats, lower: Floats, upper: Floats) -> None:
        """`smooth` and `sizes` are as `Roughness` gives them. The bounds are on the departure."""
        self.scales = 1 / np.sqrt(smooth.diagonal())
        # How hard the half-steps are pulled together: between the costs of the smoothest model and the roughest.
        self._coupling = COUPLING * float(np.sqrt(np.median(sizes * self.scales**2)))
        self._bounds = (lower / self.scales).astype(np.float32), (upper / self.scales).astype(np.float32)
        self._model = np.zeros(len(sizes), np.float32)
        self._pull = np.zeros(len(sizes), np.float32)
        self._tolls = np.zeros(len(sizes), np.float32)
        self.damping = 0.0  # the weight of the model's cost against the fit
        self.set_cost(smooth)

    @property
    def departure(self) -> Floats:
        return self._model * self.scales

    def set_cost(self, matrix: sparse.csr_array) -> None:
        scaling = sparse.diags_array(self.scales)
        self._cost = (scaling @ matrix @ scaling).tocsr().astype(np.float32)
        self._steps = 1 / (np.abs(self._cost).sum(1) + self._coupling)

    def set_tolls(self, tolls: Floats) -> None:
        self._tolls = (tolls * self.scales / 2).astype(np.float32)

    def advance(
        self,
        jacobian: Weighted,
        patterns: Patterns,
        readings: Floats,
        aim: float,
        least: float,
        steps: int,
        progress: Progress,
    ) -> None:
        """Towards a sum of squared residuals of `aim`, with a damping of at least `least`."""
        for _ in range(steps):
            progress.update(0)
            start = self._model - self._pull
            residuals = readings - jacobian.times(start)
            amounts = patterns.amounts_in(residuals)
            self.damping = max(least, damping_for(patterns, residuals, amounts, aim))
            fitted = start + jacobian.transposed_times(patterns.sum_of(amounts / (patterns.strengths + self.damping)))
            wanted = (OVERSHOOT * fitted + (1 - OVERSHOOT) * self._model + self._pull).astype(np.float32)
            self._model = self._smoothed(wanted)
            self._pull = wanted - self._model

    def _smoothed(self, wanted: Floats) -> Floats:
        """A few of Nesterov's projected steps towards the least costly model near `wanted`."""
        root = math.sqrt(1 + 2 / self._coupling)  # of the condition number
        momentum = (root - 1) / (root + 1)
        model = ahead = self._model
        tolls = self._steps * self._tolls
        for _ in range(int(root) + 2):
            gradient = self._cost @ ahead + self._coupling * (ahead - wanted)
            moved = ahead - self._steps * gradient
            model, before = np.clip(moved - np.clip(moved, -tolls, tolls), *self._bounds), model
            ahead = model + momentum * (model - before)
        return model


def damping_for(patterns: Patterns, residuals: Floats, amounts: Floats, aim: float) -> float:
    """That which leaves a sum of squares of `aim`, or comes nearest. `amounts` are the patterns' in `residuals`."""
    squares = amounts**2
    strongest = patterns.strengths[-1]
    aim -= max(0.0, residuals @ residuals - squares.sum())  # what no pattern explains

    def excess(decades: float) -> float:
        return float(squares @ (1 + patterns.strengths / (strongest * 10**decades)) ** -2.0 - aim)

    low, high = -6.5, 4.0
    decades = low if excess(low) >= 0 else high if excess(high) <= 0 else optimize.brentq(excess, low, high, xtol=1e-5)
    return float(strongest * 10**decades)
