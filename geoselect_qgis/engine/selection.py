"""What a search found, and how the whole procedure did on ground that it never saw."""

from dataclasses import dataclass

from .evidence import Subset


@dataclass(frozen=True)
class SubsetScore:
    groups: Subset
    mean: float
    spread: float  # the standard deviation over its repeats
    repeats: int


@dataclass(frozen=True)
class Holdout:
    """One fold, scored by a search and an ensemble that were made without it."""

    fold: int
    occurrences: float
    groups: Subset
    auc: float
    auc_all: float


@dataclass(frozen=True)
class Selection:
    groups: Subset
    candidates: Subset
    strategy: str
    metric: str
    recipe: str
    seed: int
    fits: int
    subsets: tuple[SubsetScore, ...]  # best first; these scores chose the winner, so they flatter it
    history: tuple[float, ...]  # every score, in order
    holdouts: tuple[Holdout, ...]

    @property
    def holdout_auc(self) -> float:
        return self._mean([holdout.auc for holdout in self.holdouts])

    @property
    def holdout_auc_all(self) -> float:
        return self._mean([holdout.auc_all for holdout in self.holdouts])

    def _mean(self, aucs: list[float]) -> float:
        counts = [holdout.occurrences for holdout in self.holdouts]
        return sum(auc * count for auc, count in zip(aucs, counts, strict=True)) / sum(counts)
