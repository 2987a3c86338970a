"""The paper's recipe: one network, unblended. Every score costs a fit, so one search beside one holdout must do."""

from collections import Counter
from collections.abc import Sequence

from ...arrays import Floats
from ...execution.workers import HERE
from ...progress import SILENT, Progress
from ...search.strategy import Choice, Space, best_first
from ..labelling.validation_cells import Validation
from ..learners.learner import Learner
from ..learners.paper_network import PaperNetwork
from ..selection.objective import MapObjective
from ..settings import Searching
from ..training.fits import Draw
from ..training.trainer import Trainer
from .recipe import Recipe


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
