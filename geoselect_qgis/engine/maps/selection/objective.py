"""Scores subsets of groups for a search, without any sight of its holdout."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from ...arrays import Floats
from ...evidence.layers import Subset
from ...progress import SILENT, Progress
from ...search.strategy import Choice
from ..training.trainer import Trainer


class MapObjective(ABC):
    """A subset's metric over the validation folds, each scored by a map that was made without it and the holdout."""

    # Shown each batch of subsets before they are scored, where that lets a cluster work on all at once.
    prepare: Callable[[Sequence[Choice], Progress], None] | None = None

    def __init__(self, trainer: Trainer, holdout: int | None, metric: str) -> None:
        self.trainer = trainer
        self.metric = metric
        self.folds = trainer.validation(holdout)

    def subset(self, choice: Choice) -> Subset:
        return tuple(self.trainer.evidence.groups[index] for index in choice)

    @abstractmethod
    def __call__(self, choice: Choice, repeat: int, progress: Progress) -> float: ...

    @abstractmethod
    def site_ranks(self, choice: Choice, progress: Progress = SILENT) -> Floats:
        """The share of its fold that each of the validation's sites outranks. Their weighted mean is the AUC."""
