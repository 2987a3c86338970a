"""What the blend and the model file ask of every learner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self

import numpy as np

from ....arrays import Floats, Ints
from ....execution.gpu import Gpu

ReadArray = Callable[..., Floats]  # given a name and a shape, in which -1 is any length; raises unless they fit


@dataclass(frozen=True)
class Training:
    """How to fit. A learner heeds whatever has a meaning for it."""

    decay: float = 1.5e-3  # the penalty on the squared weights, for each sample
    steps: int = 20
    members: Sequence[Ints | slice] = (slice(None),)  # the rows that each member learns from
    gpu: Gpu = field(default_factory=Gpu)
    draft: bool = False  # it will only be compared with others, so it may be rough


class Learner(Protocol):
    name: ClassVar[str]  # in the blend's shares and in the model file

    @classmethod
    def fit(cls, inputs: Floats, targets: Floats, training: Training, rng: np.random.Generator) -> Self:
        """From (sample, input) and (sample, target), each in its own units."""

    def predict(self, inputs: Floats) -> Floats:
        """From (cell, input) to each member's prediction, as (member, cell, target)."""

    def to_arrays(self) -> dict[str, Floats]:
        """All that it has learnt."""

    @classmethod
    def from_arrays(cls, read: ReadArray, inputs: int, targets: int) -> Self:
        """Raises ValueError unless the arrays make a model with so many inputs and targets."""
