"""How well scores separate occurrences from other ground."""

import math

import numpy as np

from ..arrays import Floats, percentiles


def auc(scores: Floats, background: Floats, weights: Floats | None = None) -> float:
    """The chance that an occurrence outranks a cell of the background."""
    return float(np.average(percentiles(scores, background), weights=weights))


def reward(positives: Floats, negatives: Floats, threshold: float = 0.5) -> float:
    """The paper's R: one less the distance from the ROC's perfect corner, over the greatest such distance."""
    true_rate = np.mean(positives > threshold)
    false_rate = np.mean(negatives > threshold)
    return 1 - math.hypot(1 - true_rate, false_rate) / math.sqrt(2)
