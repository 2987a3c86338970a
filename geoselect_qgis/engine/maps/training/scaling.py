"""Layers of any unit on one scale, learnt from training ground alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...arrays import Floats, Mask
from ...evidence.layers import Evidence

SAMPLE_CELLS = 20_000
LIMIT = 10  # spreads from the centre


@dataclass(frozen=True)
class Scaling:
    """asinh((value - centre) × gain): linear for ordinary values and logarithmic for the long tails of assays."""

    centres: Floats
    gains: Floats

    @classmethod
    def learn(cls, evidence: Evidence, ground: Mask, rng: np.random.Generator) -> "Scaling":
        cells = np.flatnonzero(ground)
        cells = np.sort(rng.choice(cells, min(len(cells), SAMPLE_CELLS), replace=False))
        centres, gains = np.array([_centre_and_gain(layer.take(cells)) for layer in evidence.values], np.float32).T
        return cls(centres, gains)

    def of(self, indices: Sequence[int]) -> "Scaling":
        return Scaling(self.centres[list(indices)], self.gains[list(indices)])

    def standardised(self, values: Floats) -> Floats:
        """From (layer, cell), without the asinh, and with gaps kept."""
        return ((values - self.centres[:, None]) * self.gains[:, None]).clip(-1e6, 1e6)

    def __call__(self, values: Floats, device: torch.device) -> torch.Tensor:
        """Layers lie along the first axis. A missing value becomes zero, the centre."""
        shape = (-1,) + (1,) * (values.ndim - 1)
        centres, gains = (torch.tensor(part, device=device).view(shape) for part in (self.centres, self.gains))
        scaled = torch.sub(torch.from_numpy(values).to(device), centres, out=centres.new_empty(values.shape))
        scaled.mul_(gains).nan_to_num_(0).clamp_(-LIMIT, LIMIT)
        # torch.asinh is not vectorised on the CPU, and takes several times as long.
        return torch.addcmul(scaled.new_ones(()), scaled, scaled).sqrt_().add_(scaled).log_()


def _centre_and_gain(sample: Floats) -> tuple[float, float]:
    """A layer that does not vary on the training ground gets no gain, since nothing can be learnt about it."""
    values = sample[~np.isnan(sample)].astype(float)
    if not len(values) or np.ptp(values) <= 1e-6 * np.abs(values).max():
        return 0, 0
    indicator = values.min() >= 0 and values.max() <= 1 and np.mean(values == values.round()) > 0.5
    if indicator:
        return values.mean(), 1
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    return median, 1 / ((high - low) / 2.56 if high - low > 1e-6 * abs(median) else np.ptp(values) / 2)
