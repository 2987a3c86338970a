"""What every recipe provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from ...progress import Progress
from ...search.strategy import Choice, Space
from ..learners.learner import Learner
from ..learners.registry import installed
from ..selection.findings import SurveyValue
from ..selection.objective import MapObjective
from ..settings import Searching
from ..training.trainer import Trainer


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
