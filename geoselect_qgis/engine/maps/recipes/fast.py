"""The default recipe: a network for each group, blended with the other learners. Every fold is held out in turn."""

import numpy as np

from ...arrays import Floats, generator
from ...progress import Progress
from ...search.strategy import Choice
from ..blend import REPEATS
from ..learners.learner import Learner
from ..learners.registry import LEARNERS
from ..learners.ring_networks import RingNetworks
from ..selection.objective import MapObjective
from ..selection.recommendation import all_that_may_help
from ..settings import Searching
from ..training.fits import Draw
from ..training.trainer import Trainer
from .recipe import Recipe


class SharedFitsObjective(MapObjective):
    """From `repeats` networks of each group, trained beforehand. Further scores of a subset mix those at random."""

    def __init__(self, trainer: Trainer, holdout: int | None, metric: str, repeats: int) -> None:
        super().__init__(trainer, holdout, metric)
        self._repeats = repeats
        self._random = generator(trainer.seed, "objective", holdout)
        self._logits = {}  # for each fold, (repeat, group, cell)
        for fold, withheld in self.folds.withheld.items():
            draws = [Draw(withheld, repeat) for repeat in range(repeats)]
            fits = [[trainer.fits[draw, (group,)] for group in trainer.evidence.groups] for draw in draws]
            self._logits[fold] = np.array([[fit.logits[fold] for fit in own] for own in fits])

    def __call__(self, choice: Choice, repeat: int, progress: Progress) -> float:
        repeats = repeat if repeat < self._repeats else self._random.integers(self._repeats, size=len(choice))
        return self.folds.score({fold: own[repeats, choice].mean(0) for fold, own in self._logits.items()}, self.metric)

    def site_ranks(self, choice: Choice) -> Floats:
        each = [{fold: own[n, choice].mean(0) for fold, own in self._logits.items()} for n in range(self._repeats)]
        return np.mean([self.folds.ranks(logits) for logits in each], 0)


class FastRecipe(Recipe):
    name = "fast"
    epochs = 4
    cheap_subsets = True
    recommend = staticmethod(all_that_may_help)

    def learners(self) -> list[type[Learner]]:
        return [learner for learner in LEARNERS.values() if learner.share]

    def objective(self, trainer: Trainer, holdout: int | None, searching: Searching) -> MapObjective:
        return SharedFitsObjective(trainer, holdout, searching.metric, max(REPEATS, searching.strategy.repeats))

    def holdouts(self, trainer: Trainer, searching: Searching, members: int, progress: Progress) -> list[int]:
        """Trains every group's networks. One that lacks two folds serves the searches beside both."""
        labels = trainer.labels
        groups = trainer.evidence.groups
        repeats = range(max(REPEATS, searching.strategy.repeats))

        def draws(folds: list[int]) -> set[Draw]:
            searches = [None, *folds] if labels.nests else [None]
            grounds = {withheld for each in searches for withheld in trainer.validation(each).withheld.values()}
            ensembles = {Draw(labels.withheld(fold), member) for fold in folds for member in range(members)}
            return ensembles | {Draw(withheld, repeat) for withheld in grounds for repeat in repeats}

        # Under a budget, folds are held out for as long as it lasts, the richest first.
        waiting = labels.richest_first()
        total = len(draws(waiting))
        first = 1 if trainer.budget.limited else len(waiting)
        trainer.require(len(draws(waiting[:first])) * len(groups))
        done = set[Draw]()
        for count in range(first, len(waiting) + 1):
            wanted = draws(waiting[:count])
            if done and not trainer.affords(len(wanted - done) * len(groups)):
                progress.warn(f"The budget allows {count - 1} of {len(waiting)} holdouts, so the score is less sure.")
                return sorted(waiting[: count - 1])
            RingNetworks.train(trainer, groups, wanted, progress.part(len(done) / total, len(wanted) / total))
            done = wanted
        return sorted(waiting)
