"""A score on unseen ground, and how sure it is."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints


@dataclass(frozen=True)
class Estimate:
    """With its 95 % interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def effective_count(weights: Floats, clusters: Ints) -> float:
    """How many equal clusters these are worth. A few large ones carry less than their number suggests."""
    sizes = np.bincount(clusters, weights)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def clustered_error(values: Floats, weights: Floats, clusters: Ints) -> float:
    """The standard error of a weighted mean, when the values of one camp or hole rise and fall together."""
    count = len(np.unique(clusters))
    if count < 2:
        return math.inf
    residuals = np.bincount(clusters, weights * (values - np.average(values, weights=weights)))
    return math.sqrt(np.square(residuals).sum() * count / (count - 1)) / float(weights.sum())
