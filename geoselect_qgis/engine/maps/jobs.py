"""The map algorithms' work for the engine, as plain data that can be sent to another interpreter or machine."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..arrays import Floats
from ..evidence.layers import Evidence
from ..execution.workers import Cluster
from ..search.strategy import Space, Strategy
from .labelling.labels import Labels
from .selection.findings import Selection

if TYPE_CHECKING:
    from .training.trainer import Trainer

LEARNING = ("torch", "sklearn")


@dataclass(frozen=True)
class TrainingData:
    evidence: Evidence
    labels: Labels
    recipe: str
    epochs: int | None
    seed: int

    def new_trainer(self) -> "Trainer":
        from .learners.networks.device import choose_device
        from .recipes.registry import recipe_named
        from .training.trainer import Trainer

        return Trainer(self.evidence, self.labels, recipe_named(self.recipe, self.epochs), self.seed, choose_device())

    @cached_property
    def trainer(self) -> "Trainer":
        """A worker's own, which keeps its scalings from task to task."""
        return self.new_trainer()


@dataclass(frozen=True)
class SearchPlan:
    strategy: Strategy
    space: Space
    metric: str
    members: int
    max_fits: int | None
    max_minutes: float | None
    single_layers: bool
    priced: bool
    journal: str
    cluster: Cluster | None


@dataclass(frozen=True)
class Searched:
    selection: Selection
    held_out: (
        Floats  # on the labels' grid, while each fold was hidden: the score, its spread, and the score of all layers
    )
    journal: str
