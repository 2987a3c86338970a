"""How well scores separate occurrences from other ground."""

import math

import numpy as np

from .arrays import Floats, Ints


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


def reward(positives: Floats, negatives: Floats, threshold: float = 0.5) -> float:
    """The paper's R: one less the distance from the ROC's perfect corner, over the greatest such distance."""
    true_rate, false_rate = np.mean(positives > threshold), np.mean(negatives > threshold)
    return 1 - math.hypot(1 - true_rate, false_rate) / math.sqrt(2)
