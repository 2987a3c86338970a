"""What a user may set for training and for a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike

from ..execution.workers import Cluster
from ..search.strategies.adaptive import Adaptive
from ..search.strategy import Strategy


@dataclass(frozen=True)
class Training:
    recipe: str = "fast"
    members: int = 5
    epochs: int | None = None


@dataclass(frozen=True)
class Searching:
    strategy: Strategy = Adaptive()  # noqa: RUF009 - it is frozen
    metric: str = "auc"
    single_layers: bool = False
    force_in: Sequence[str] = ()
    force_out: Sequence[str] = ()
    costs: Mapping[str, float] = field(default_factory=dict)
    max_fits: int | None = None
    max_minutes: float | None = None
    journal: str | PathLike[str] | None = None
    cluster: Cluster | None = None
