"""Scores predictions for hidden composites: a grade by R², and rock types by balanced accuracy."""

import numpy as np

from ..core.arrays import Floats, Ints, generator
from ..search.statistics import Estimate, Judge

RESAMPLES = 1000


class HoleJudge(Judge):
    """`observed` and all results are (composite, target). The intervals come from resampling whole `units`."""

    def __init__(self, observed: Floats, units: Ints, seed: int) -> None:
        self._observed = observed
        distinct, self._units = np.unique(units, return_inverse=True)
        resampled = generator(seed, "intervals").exponential(size=(RESAMPLES, len(distinct)))
        self._weights = np.vstack([np.ones(len(distinct)), resampled])
        self._scores = self._r_squared if observed.shape[1] == 1 else self._balanced_accuracy
        self.chance = 0.0 if observed.shape[1] == 1 else 1 / len(np.unique(observed.argmax(1)))

    def estimate(self, results: Floats) -> Estimate:
        return _with_interval(self._scores(results))

    def lead(self, results: Floats, others: Floats) -> Estimate:
        return _with_interval(self._scores(results) - self._scores(others))

    def _sums(self, values: np.ndarray) -> Floats:
        """Over the holes as they are, and then over each resampling of them."""
        return self._weights @ np.bincount(self._units, values)

    def _r_squared(self, predicted: Floats) -> Floats:
        centred = self._observed[:, 0] - self._observed.mean()
        variance = self._sums(centred**2) - self._sums(centred) ** 2 / self._sums(np.ones(len(centred)))
        return 1 - self._sums(np.square(predicted - self._observed)[:, 0]) / variance.clip(min=1e-30)

    def _balanced_accuracy(self, predicted: Floats) -> Floats:
        truth = self._observed.argmax(1)
        right = predicted.argmax(1) == truth
        recalls = [self._sums(right & (truth == rock)) / self._sums(truth == rock) for rock in np.unique(truth)]
        return np.mean(recalls, 0)


def _with_interval(scores: Floats) -> Estimate:
    return Estimate(float(scores[0]), *np.quantile(scores[1:], [0.025, 0.975]).tolist())
