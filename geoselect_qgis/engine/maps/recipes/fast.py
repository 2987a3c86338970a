"""The default recipe: the instant one's learners, and a network for each group where hidden folds vote for it."""

from ...progress import Progress
from ..learners.learner import Learner
from ..learners.registry import installed
from ..learners.ring_networks import RingNetworks
from ..settings import Searching
from ..training.fits import Draw
from ..training.trainer import Trainer
from .instant import InstantRecipe, repeats_of
from .recipe import Recipe

MOST_HIDDEN_MEMBERS = 3


class FastRecipe(InstantRecipe):
    name = "fast"
    epochs = 4
    rivals = Recipe.rivals
    spent = Recipe.spent  # the budget is of the networks' training, which is over before any search

    def learners(self) -> list[type[Learner]]:
        return [learner for learner in installed() if learner.share is not None]

    def hidden_members(self, members: int) -> int:
        """Only their mean is scored, which further networks barely improve. The holdout can only lose by it."""
        return min(members, MOST_HIDDEN_MEMBERS)

    def holdouts(self, trainer: Trainer, searching: Searching, members: int, progress: Progress) -> list[int]:
        """Trains every group's networks. One that lacks two folds serves the searches beside both."""
        labels = trainer.labels
        groups = trainer.evidence.groups
        hidden = range(self.hidden_members(members))
        repeats = range(repeats_of(searching))

        def draws(folds: list[int]) -> set[Draw]:
            searches = [each for each in ([None, *folds] if labels.nests else [None]) if labels.search_folds(each)]
            grounds = {withheld for each in searches for withheld in trainer.validation(each).withheld.values()}
            ensembles = {Draw(labels.withheld(fold), member) for fold in folds for member in hidden}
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
