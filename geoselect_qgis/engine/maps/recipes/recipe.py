"""What every recipe provides."""

from abc import ABC, abstractmethod
from typing import ClassVar

from ...progress import Progress
from ...search.strategy import Choice, Space
from ..learners.learner import Learner
from ..learners.registry import LEARNERS
from ..selection.objective import MapObjective
from ..settings import Searching
from ..training.trainer import Trainer


class Recipe(ABC):
    name: ClassVar[str]
    epochs: ClassVar[int]  # unless the user says otherwise
    cheap_subsets: ClassVar[bool]  # then a last search sees every fold, and each survey is valued

    @abstractmethod
    def learners(self) -> list[type[Learner]]:
        """Those that its map is blended from."""

    def rivals(self) -> dict[str, str]:
        """The learner that stands for each rival."""
        return {name: name for name, learner in LEARNERS.items() if learner.title}

    @abstractmethod
    def holdouts(self, trainer: Trainer, searching: Searching, members: int, progress: Progress) -> list[int]:
        """The folds that the budget allows it to hide. It may train beforehand what their searches will share."""

    @abstractmethod
    def objective(self, trainer: Trainer, holdout: int | None, searching: Searching) -> MapObjective: ...

    def spent(self, trainer: Trainer, members: int) -> bool:
        """Whether a search must end now, to stay within the budget."""
        return False

    @abstractmethod
    def recommend(self, values: dict[Choice, float], objective: MapObjective, space: Space) -> Choice: ...
