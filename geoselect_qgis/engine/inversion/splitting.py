"""The least costly model within bounds that fits linear readings, by the alternating direction method of multipliers.

One half-step fits the readings, exactly, through their patterns. The other smooths and clips, and is cheap, as its
matrix is sparse. Neither magnifies rounding, so the number of threads does not change the result.
"""

import math

import numpy as np
from scipy import optimize, sparse

from ..arrays import Floats
from ..progress import Progress
from .patterns import Patterns, Weighted

COUPLING = 6.0  # measured to need the fewest steps, with bounds and without
OVERSHOOT = 1.7  # of each half-step, which about halves their number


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
