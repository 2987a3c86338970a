"""The instant recipe: a blend of the learners that need only numpy and scipy. Every fold is held out in turn."""

from collections.abc import Iterable

from ...progress import Progress
from ...search.strategy import Choice, Space
from ..blend import REPEATS, Blend, learn_blend, prior_blend
from ..learners.learner import Learner
from ..learners.registry import LEARNERS
from ..selection.blend_objective import BlendObjective
from ..selection.findings import SurveyValue
from ..selection.objective import MapObjective
from ..selection.recommendation import all_that_may_help
from ..selection.survey_value import Valuer
from ..settings import Searching
from ..training.trainer import Trainer
from .recipe import Recipe


class InstantRecipe(Recipe):
    name = "instant"
    relearns = True
    recommend = staticmethod(all_that_may_help)

    def learners(self) -> list[type[Learner]]:
        return [learner for learner in LEARNERS.values() if learner.share is not None and not learner.needs]

    def rivals(self) -> dict[str, str]:
        return {rival: name for rival, name in super().rivals().items() if rival != "networks"}

    def holdouts(self, trainer: Trainer, searching: Searching, members: int, progress: Progress) -> list[int]:
        return list(trainer.labels.fold_numbers)

    def spent(self, trainer: Trainer, members: int) -> bool:
        return trainer.budget.out_of_time

    def objective(
        self, trainer: Trainer, holdout: int | None, searching: Searching, progress: Progress
    ) -> MapObjective:
        """The shares are those that the same folds vote for the map of everything."""
        blend = learn_blend(trainer, self.learners(), trainer.evidence.groups, holdout, progress)
        return BlendObjective(trainer, holdout, searching.metric, repeats_of(searching), lambda fold: blend)

    def survey_value(
        self,
        trainer: Trainer,
        space: Space,
        searching: Searching,
        tried: Iterable[Choice],
        holdouts: list[int],
        progress: Progress,
    ) -> SurveyValue:
        def blend_without(fold: int) -> Blend:
            """No fold is scored with shares that it voted for."""
            if fold not in holdouts:
                return prior_blend(self.learners())
            return learn_blend(trainer, self.learners(), trainer.evidence.groups, fold, progress.still)

        valuer = Valuer(BlendObjective(trainer, None, "auc", repeats_of(searching), blend_without), progress)
        # A best set for a budget needs a search beside every fold.
        if not (searching.costs and trainer.labels.nests and len(holdouts) == len(trainer.labels.fold_numbers)):
            return SurveyValue(valuer.groups(), ())
        buyers = {fold: self.objective(trainer, fold, searching, progress.still) for fold in holdouts}
        return SurveyValue(valuer.groups(), valuer.budgets(space, tried, buyers))


def repeats_of(searching: Searching) -> int:
    return max(REPEATS, searching.strategy.repeats)
