"""Scores a subset by the blended map that it would give, so that groups which help only together show it."""

from collections.abc import Callable, Sequence

import numpy as np

from ...arrays import Floats
from ...evidence.layers import Subset
from ...execution.workers import HERE
from ...progress import SILENT, Progress
from ...search.strategy import Choice
from ..blend import EVEN_ODDS, Blend, background_spread
from ..labelling.validation_cells import Logits
from ..learners.registry import LEARNERS
from ..training.trainer import Trainer
from .objective import MapObjective

Shares = dict[int, dict[str, float]]  # for each validation fold, by learner
Task = tuple[Subset, int | None, Shares, int]  # with the holdout, and the repeats


class BlendObjective(MapObjective):
    """`blend_for` gives the blend with which a fold is scored. Every subset has the same shares."""

    def __init__(
        self, trainer: Trainer, holdout: int | None, metric: str, repeats: int, blend_for: Callable[[int], Blend]
    ) -> None:
        super().__init__(trainer, holdout, metric)
        self._settings = (holdout, {fold: blend_for(fold).shares for fold in self.folds.withheld}, repeats)
        self._logits: dict[Choice, Logits] = {}
        # Networks are trained beforehand, and their fits stay here. Without any, whole subsets can go to a cluster.
        if trainer.workers is not HERE and not trainer.fits:
            self.prepare = self._on_the_cluster

    def _on_the_cluster(self, batch: Sequence[Choice], progress: Progress) -> None:
        choices = {self.subset(choice): choice for choice in batch if choice not in self._logits}
        tasks = [(subset, *self._settings) for subset in choices]
        for (subset, *_), logits in self.trainer.workers.map(blended_logits, self.trainer, tasks, progress):
            self._logits[choices[subset]] = logits

    def _of(self, choice: Choice, progress: Progress = SILENT) -> Logits:
        if choice not in self._logits:
            self._logits[choice] = blended_logits(self.trainer, (self.subset(choice), *self._settings), progress)
        return self._logits[choice]

    def __call__(self, choice: Choice, repeat: int, progress: Progress) -> float:
        logits = self._of(choice, progress)
        return self.folds.score({fold: each[repeat % len(each)] for fold, each in logits.items()}, self.metric)

    def site_ranks(self, choice: Choice, progress: Progress = SILENT) -> Floats:
        return self.folds.ranks({fold: each.mean(0) for fold, each in self._of(choice, progress).items()})


def blended_logits(trainer: Trainer, task: Task, progress: Progress = SILENT) -> Logits:
    """For each fold, (repeat, cell). There is one repeat if no learner's fits vary."""
    subset, holdout, shares, repeats = task
    folds = trainer.validation(holdout)
    totals: dict[int, Floats] = dict.fromkeys(shares, np.full((), -EVEN_ODDS, np.float32))
    for name in dict.fromkeys(name for own in shares.values() for name, share in own.items() if share):
        logits = LEARNERS[name].validate(trainer, subset, folds, repeats, progress.still)
        spread = background_spread(logits, folds)
        totals = {fold: total + shares[fold][name] / spread * logits[fold] for fold, total in totals.items()}
    return totals
