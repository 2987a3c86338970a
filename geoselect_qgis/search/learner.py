"""The interface that every learner has, on maps and between drillholes alike.

As in scikit-learn, a learner has `fit` and `predict`, takes plain arrays, and knows nothing of caches, budgets or
clusters. Unlike there, all that it has learnt is a dictionary of arrays. So a model file can hold it without pickling,
and it can be sent to another interpreter as plain data.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from ..core.arrays import Floats

Arrays = dict[str, Floats]  # all that a learner has learnt, by names of its own; all that a model file keeps

Examples = TypeVar("Examples")
Inputs = TypeVar("Inputs")


def check_shape(arrays: Arrays, name: str, *shape: int) -> Floats:
    """Return the array called `name`, once it is known to have `shape`, in which -1 is any length but zero.

    Raises KeyError if there is no such array, and ValueError if it has another shape.
    """
    values = arrays[name]
    if not all(size > 0 and wanted in (-1, size) for wanted, size in zip(shape, values.shape, strict=True)):
        raise ValueError(name)
    return values


@dataclass(eq=False)
class Learner(ABC, Generic[Examples, Inputs]):
    """A kind of model. The class fits, and an instance is one fitted model, which may be an ensemble.

    `Examples` is the type of the labelled data that it learns from, and `Inputs` the type of what it predicts from.

    `kind(learner.arrays)` must give the same model back, since that is how a model is read from a file and how it
    reaches another interpreter. So a subclass adds no field, and derives anything else that it needs from `arrays`.
    """

    name: ClassVar[str]  # in a blend's shares and in model files
    needs: ClassVar[tuple[str, ...]] = ()  # the packages that fitting needs, beside numpy and scipy

    arrays: Arrays

    @classmethod
    @abstractmethod
    def fit(cls, examples: Examples, rng: np.random.Generator) -> Self:
        """Fit a model to `examples`. All randomness comes from `rng`, so the same stream gives the same model."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> Floats:
        """Return each member's predictions for `inputs`. The first axis is the member of the ensemble.

        A learner that is not an ensemble has one member.
        """
