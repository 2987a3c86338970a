"""What a map asks of a learner, beyond `fit` and `predict`."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from ...core.arrays import Floats, Ints, generator
from ...core.layers import Layer, Subset
from ...search.learner import Learner
from ..features import Cells
from ..labels import Folds
from ..table import FeatureTable
from ..tiles import Tile

Inputs = TypeVar("Inputs", Cells, Tile)
AnyExamples = TypeVar("AnyExamples")


class MapLearner(Learner[AnyExamples, Inputs], Generic[AnyExamples, Inputs]):
    """An ensemble whose members each predict a logit."""

    title: ClassVar[str] = ""  # what the report calls it as a rival; without one it is no rival
    prior_share: ClassVar[float | None] = None  # of the blend, before the folds vote; with None it is never blended
    reach: ClassVar[int] = 0  # working cells that it reads on each side of the one that it scores

    @abstractmethod
    def check(self, layers: Sequence[Layer]) -> None:
        """Raise KeyError or ValueError unless arrays that came from a file make a sound model of these layers."""

    def attribute(self, inputs: Inputs, removals: Sequence[Sequence[int]]) -> Floats:
        """How far the members' mean logit falls when each list of layers is taken away, with the removals first.

        This is occlusion (Zeiler and Fergus, 2014). A learner whose terms add up overrides it with a quicker way.
        """
        whole: Floats = self.predict(inputs).mean(0)
        falls = [whole - self.predict(inputs.without(layers)).mean(0) for layers in removals]
        return np.reshape(falls, (len(removals), *whole.shape))


class Selectable(Protocol):
    """Examples of all the layers, from which a subset's are taken."""

    def select(self, layers: Sequence[int], groups: Ints) -> Self:
        """The same examples with only these layers. `groups` numbers each one's group, from zero."""


Examples = TypeVar("Examples", bound=Selectable)


class TableLearner(MapLearner[Examples, Cells], Generic[Examples]):
    """One that is fitted from the feature table, in milliseconds. It predicts (member, cell) from `Cells`."""

    @staticmethod
    @abstractmethod
    def examples(table: FeatureTable, withheld: Folds, members: int) -> Examples:
        """The examples of every layer for so many members, from the ground that the `withheld` folds leave."""

    @classmethod
    def fit_each(cls, examples: Sequence[Examples], rng: np.random.Generator) -> list[Self]:
        """One fit for each set of examples, all of the same layers. A learner may share work between them."""
        return [cls.fit(each, rng) for each in examples]

    @classmethod
    def fit_subset(cls, table: FeatureTable, subset: Subset, withheld: Folds, members: int) -> Self:
        """Fit so many members to a subset of the groups, without the `withheld` folds."""
        examples = cls.examples(table, withheld, members).select(*table.layers_of(subset))
        return cls.fit(examples, generator(table.seed, cls.name, withheld))
