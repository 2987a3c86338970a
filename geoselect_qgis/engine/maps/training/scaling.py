"""Layers of any unit on one scale, learnt from training ground alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Mask
from ...evidence.classes import is_indicator
from ...evidence.layers import Evidence
from .fits import Arrays, shaped

SAMPLE_CELLS = 20_000


@dataclass(frozen=True)
class Scaling:
    """(value - centre) × gain, for each layer."""

    centres: Floats
    gains: Floats

    @classmethod
    def learn(cls, evidence: Evidence, ground: Mask, rng: np.random.Generator) -> "Scaling":
        cells = np.flatnonzero(ground)
        cells = np.sort(rng.choice(cells, min(len(cells), SAMPLE_CELLS), replace=False))
        centres, gains = np.array([_centre_and_gain(layer.take(cells)) for layer in evidence.values], np.float32).T
        return cls(centres, gains)

    def without(self, layers: Mask) -> "Scaling":
        """With no gain on some layers, which then count for nothing."""
        return Scaling(self.centres, np.where(layers, np.float32(0), self.gains))

    def of(self, indices: Sequence[int]) -> "Scaling":
        return Scaling(self.centres[list(indices)], self.gains[list(indices)])

    def standardised(self, values: Floats) -> Floats:
        """From (layer, cell), with gaps kept."""
        return ((values - self.centres[:, None]) * self.gains[:, None]).clip(-1e6, 1e6)

    def arrays(self) -> Arrays:
        return {"centres": self.centres, "gains": self.gains}

    @classmethod
    def stored(cls, arrays: Arrays, layers: int) -> "Scaling":
        return cls(shaped(arrays, "centres", layers), shaped(arrays, "gains", layers))


def _centre_and_gain(sample: Floats) -> tuple[float, float]:
    """A layer that does not vary on the training ground gets no gain, since nothing can be learnt about it."""
    values = sample[~np.isnan(sample)].astype(float)
    if not len(values) or np.ptp(values) <= 1e-6 * np.abs(values).max():
        return 0, 0
    if is_indicator(values):
        return values.mean(), 1 / np.ptp(values)
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    return median, 1 / ((high - low) / 2.56 if high - low > 1e-6 * abs(median) else np.ptp(values) / 2)
