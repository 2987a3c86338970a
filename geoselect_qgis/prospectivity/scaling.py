"""Robust standardisation of the layers' own values, which the networks and the per-cell learners read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Floats, Mask
from ..core.layers import is_indicator
from ..search.learner import Arrays, check_shape

DECILE_RANGE = 2.56  # standard deviations between the first and ninth deciles of a normal distribution


@dataclass(frozen=True)
class Scaling:
    """(value - centre) × gain, for each layer. A layer with no gain counts for nothing."""

    centres: Floats  # (layer,), in the layers' own units
    gains: Floats  # (layer,)

    @classmethod
    def learn(cls, sample: Floats) -> Self:
        """From a sample (layer, cell) that may hold NaN: the median, and the spread between the outer deciles."""
        centres, gains = np.array([_centre_and_gain(layer) for layer in sample], np.float32).T
        return cls(centres, gains)

    @classmethod
    def stored(cls, arrays: Arrays, layers: int = -1) -> Self:
        """Read it from a model's arrays. Raises KeyError or ValueError unless they suit so many layers."""
        centres = check_shape(arrays, "centres", layers)
        return cls(centres, check_shape(arrays, "gains", len(centres)))

    def arrays(self) -> Arrays:
        """As a model file keeps it."""
        return {"centres": self.centres, "gains": self.gains}

    def select(self, layers: Sequence[int]) -> Self:
        """The scaling of these layers alone."""
        return type(self)(self.centres[list(layers)], self.gains[list(layers)])

    def without(self, layers: Mask) -> Self:
        """The same, with no gain on the marked layers."""
        return type(self)(self.centres, np.where(layers, np.float32(0), self.gains))

    def standardised(self, values: Floats) -> Floats:
        """Standardise (layer, cell). NaN stays NaN."""
        return ((values - self.centres[:, None]) * self.gains[:, None]).clip(-1e6, 1e6)


def _centre_and_gain(sample: Floats) -> tuple[float, float]:
    """A layer that does not vary gets no gain, since nothing can be learnt about it."""
    values = np.sort(sample[~np.isnan(sample)]).astype(float)
    if not len(values) or np.ptp(values) <= 1e-6 * np.abs(values).max():
        return 0, 0
    if is_indicator(values):
        return values.mean(), 1 / np.ptp(values)
    low, median, high = values[(np.array([0.1, 0.5, 0.9]) * len(values)).astype(int)]
    return median, 1 / ((high - low) / DECILE_RANGE if high - low > 1e-6 * abs(median) else np.ptp(values) / 2)
