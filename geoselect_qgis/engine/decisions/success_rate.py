"""Where occurrences fall in a map's ranking of its ground."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats

TOP_SHARES = (0.01, 0.05, 0.1)  # of the area


@dataclass(frozen=True)
class Standing:
    """For each occurrence, the shares of the ground that score higher, and the same."""

    above: Floats
    tied: Floats
    shares: Floats  # of an occurrence: a line or polygon is many places

    @classmethod
    def among(cls, scores: Floats, shares: Floats, ground: Iterable[Floats]) -> "Standing":
        """The ground's scores come in pieces, so that a map of any size can be counted exactly."""
        higher, not_lower = np.zeros((2, len(scores)))
        total = 0
        for piece in map(np.sort, ground):
            higher += len(piece) - piece.searchsorted(scores, "right")
            not_lower += len(piece) - piece.searchsorted(scores, "left")
            total += len(piece)
        return cls(higher / max(1, total), (not_lower - higher) / max(1, total), shares)

    @classmethod
    def joined(cls, parts: "list[Standing]") -> "Standing":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("above", "tied", "shares")))

    @property
    def ranks(self) -> Floats:
        """The share of the ground that each outranks. A tie counts half."""
        return 1 - self.above - self.tied / 2

    @property
    def auc(self) -> float:
        return float(np.average(self.ranks, weights=self.shares))

    def captured(self, area: float) -> float:
        """The share of occurrences in the best `area` of the ground.

        Where that cuts through a tie, so does the count.
        """
        inside = ((area - self.above) / self.tied.clip(min=1e-12)).clip(0, 1)
        return float(np.average(inside, weights=self.shares))
