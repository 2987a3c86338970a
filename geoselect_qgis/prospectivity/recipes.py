"""Which learners make a map, and how its search and holdout are run.

The instant recipe: a blend of the learners that need only numpy and scipy. Every fold is held out in turn.

The paper's recipe: one network, unblended. Every score costs a fit, so one search beside one holdout must do.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import ClassVar

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..hosting.cluster import HERE
from ..search.strategy import Choice, Space, best_first
from .blend import REPEATS, Blend, learn_blend, prior_blend
from .findings import SurveyValue
from .fits import Draw
from .folds import Validation
from .learners.convolutional import PaperNetwork, RingNetworks
from .learners.learner import Learner
from .learners.registry import LEARNERS, installed
from .selection import BlendObjective, MapObjective, Valuer, all_that_may_help
from .settings import Searching
from .trainer import Trainer

MOST_HIDDEN_MEMBERS = 3


class Recipe(ABC):
    name: ClassVar[str]
    epochs: ClassVar[int] = 0  # of its networks, unless the user says otherwise
    relearns: ClassVar[bool] = False  # whether it can afford a last search that sees every fold

    @abstractmethod
    def learners(self) -> list[type[Learner]]:
        """Those that its map is blended from."""

    def rivals(self) -> dict[str, str]:
        """The learner that stands for each rival. One whose package is missing is left out."""
        return {learner.name: learner.name for learner in installed() if learner.title}

    def hidden_members(self, members: int) -> int:
        """How many make the map of a hidden fold."""
        return members

    @abstractmethod
    def holdouts(self, trainer: Trainer, searching: Searching, members: int, progress: Progress) -> list[int]:
        """The folds that the budget allows it to hide. It may train beforehand what their searches will share."""

    @abstractmethod
    def objective(
        self, trainer: Trainer, holdout: int | None, searching: Searching, progress: Progress
    ) -> MapObjective: ...

    def spent(self, trainer: Trainer, members: int) -> bool:
        """Whether a search must end now, to stay within the budget."""
        return False

    @abstractmethod
    def recommend(self, values: dict[Choice, float], objective: MapObjective, space: Space) -> Choice: ...

    def survey_value(
        self,
        trainer: Trainer,
        space: Space,
        searching: Searching,
        tried: Iterable[Choice],
        holdouts: list[int],
        progress: Progress,
    ) -> SurveyValue | None:
        """What each group is worth, if it can afford to say."""
        return None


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


class FitForEachObjective(MapObjective):
    """It keeps to one training ground, as the paper does."""

    def __init__(self, trainer: Trainer, holdout: int | None, metric: str) -> None:
        super().__init__(trainer, holdout, metric)
        self._withheld = next(iter(self.folds.withheld.values()))
        sharing = {fold: withheld for fold, withheld in self.folds.withheld.items() if withheld == self._withheld}
        self.folds = Validation(trainer.cells, sharing, holdout, self.folds.hidden)
        self._trained = Counter[Choice]()
        # A budget is checked before each fit, which a whole batch at once would overrun.
        if trainer.workers is not HERE and not trainer.budget.limited:
            self.prepare = self._train

    def _train(self, batch: Sequence[Choice], progress: Progress) -> None:
        """The next repeat of each, of which only the scores are kept."""
        work = []
        for choice in batch:
            draw = Draw(self._withheld, self._trained[choice])
            self._trained[choice] += 1
            if (draw, self.subset(choice)) not in self.trainer.fits:
                work.append(([self.subset(choice)], [draw]))
        PaperNetwork.run(self.trainer, work, False, progress)

    def __call__(self, choice: Choice, repeat: int, progress: Progress) -> float:
        if repeat >= self._trained[choice]:
            self._train([choice], progress)
        return self.folds.score(
            self.trainer.fits[Draw(self._withheld, repeat), self.subset(choice)].logits, self.metric
        )

    def site_ranks(self, choice: Choice, progress: Progress = SILENT) -> Floats:
        return self.folds.ranks(self.trainer.fits[Draw(self._withheld, 0), self.subset(choice)].logits)


class PaperRecipe(Recipe):
    name = "paper"
    epochs = 100

    def learners(self) -> list[type[Learner]]:
        return [PaperNetwork]

    def rivals(self) -> dict[str, str]:
        return super().rivals() | {"networks": PaperNetwork.name}

    def holdouts(self, trainer: Trainer, searching: Searching, members: int, progress: Progress) -> list[int]:
        trainer.require(2 * members + 1)  # one score, and ensembles with and without selection
        return trainer.labels.richest_first()[:1]

    def objective(
        self, trainer: Trainer, holdout: int | None, searching: Searching, progress: Progress
    ) -> MapObjective:
        return FitForEachObjective(trainer, holdout, searching.metric)

    def spent(self, trainer: Trainer, members: int) -> bool:
        return not trainer.affords(2 * members + 1)

    def recommend(self, values: dict[Choice, float], objective: MapObjective, space: Space) -> Choice:
        """The best score is taken as it is."""
        return best_first(values)[0]


RECIPES = {recipe.name: recipe for recipe in (FastRecipe(), PaperRecipe(), InstantRecipe())}


def recipe_named(name: str, progress: Progress) -> Recipe:
    """Without torch, the instant recipe stands in for the default."""
    if name not in RECIPES:
        raise InputError(f"There is no recipe '{name}', only {', '.join(RECIPES)}.")
    if name == FastRecipe.name and not find_spec("torch"):
        progress.warn(
            "torch is not installed, so this run takes the instant recipe. 'Set up environment' would add a random "
            "forest as a rival, and the networks, which gain where a deposit's signature is a shape, such as a ring."
        )
        return RECIPES[InstantRecipe.name]
    return RECIPES[name]
