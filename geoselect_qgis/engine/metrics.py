"""How well scores separate occurrences from other ground."""

import math
from collections.abc import Sequence

import numpy as np

from .arrays import Floats, Ints

RESAMPLES = 200


def percentiles(scores: Floats, background: Floats) -> Floats:
    """The share of the background that each score beats. A tie counts half."""
    ordered = np.sort(background)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(ordered))


def auc(scores: Floats, background: Floats, weights: Floats | None = None) -> float:
    """The chance that an occurrence outranks a cell of the background."""
    return float(np.average(percentiles(scores, background), weights=weights))


def clustered_error(values: Floats, weights: Floats, clusters: Ints) -> float:
    """The standard error of a weighted mean, when values within a cluster rise and fall together."""
    count = len(np.unique(clusters))
    if count < 2:
        return math.inf
    residuals = np.bincount(clusters, weights * (values - np.average(values, weights=weights)))
    return math.sqrt(np.square(residuals).sum() * count / (count - 1)) / float(weights.sum())


def resampled_winners(contenders: Sequence[Floats], weights: Floats, clusters: Ints, rng: np.random.Generator) -> Ints:
    """Which contender has the highest weighted mean, in each of many Bayesian bootstraps of the clusters."""
    totals = [np.bincount(clusters, values * weights) for values in contenders]
    # einsum, because a matrix product would wake BLAS threads that then spin against torch's.
    return np.einsum("rc,sc->rs", rng.exponential(size=(RESAMPLES, clusters.max() + 1)), totals).argmax(1)


def reward(positives: Floats, negatives: Floats, threshold: float = 0.5) -> float:
    """The paper's R: one less the distance from the ROC's perfect corner, over the greatest such distance."""
    true_rate, false_rate = np.mean(positives > threshold), np.mean(negatives > threshold)
    return 1 - math.hypot(1 - true_rate, false_rate) / math.sqrt(2)
