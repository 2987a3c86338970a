"""The learners that predict a volume, and their blend.

The kinds of model in a blend, one a file. To add one, write a `Learner` and list it here.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, fields
from functools import partial
from typing import ClassVar, Protocol, Self

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.gpu import Gpu
from ...search.strategy import Choice
from ...search.trees import Forest
from .marquardt import Network, fit_network

ReadArray = Callable[..., Floats]  # given a name and a shape, in which -1 is any length; raises unless they fit

TREES = 100
DRAFT_TREES = 40
LEAST_LEAF = 3  # samples
MOST_LEAVES = 1000  # roughly, so that a model's size does not grow with the drilling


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


@dataclass(frozen=True)
class Standardiser:
    """It also holds values to the range that was drilled, since a network's guesses beyond that are arbitrary."""

    lows: Floats
    highs: Floats
    centres: Floats
    spreads: Floats

    @classmethod
    def learn(cls, table: Floats, together: bool = False) -> Self:
        """From (sample, column). `together` gives all columns one spread, so that their errors stay comparable."""
        spreads = np.full(table.shape[1], np.sqrt(table.var(0).sum())) if together else table.std(0)
        rounding = 1e-6 * np.abs(table).max(0) + 1e-30
        return cls(table.min(0), table.max(0), table.mean(0), spreads.clip(min=rounding))

    def __call__(self, table: Floats) -> Floats:
        return ((table.clip(self.lows, self.highs) - self.centres) / self.spreads).astype(np.float32)

    def undone(self, table: Floats) -> Floats:
        return (table * self.spreads + self.centres).clip(self.lows, self.highs)


@dataclass(frozen=True)
class Networks:
    name: ClassVar[str] = "networks"
    inputs: Standardiser
    outputs: Standardiser
    members: tuple[Network, ...]

    @classmethod
    def fit(cls, inputs: Floats, targets: Floats, training: Training, rng: np.random.Generator) -> Self:
        scaled_input = Standardiser.learn(inputs)
        scaled_target = Standardiser.learn(targets, together=True)
        samples = [(scaled_input(inputs)[rows], scaled_target(targets)[rows]) for rows in training.members]
        fits = [partial(fit_network, x, y, training.decay * len(x), training.steps, rng) for x, y in samples]
        members = [training.gpu.run(fit) for fit in fits]
        return cls(scaled_input, scaled_target, tuple(members))

    def predict(self, inputs: Floats) -> Floats:
        scaled = self.inputs(inputs)
        return np.array([self.outputs.undone(member(scaled)) for member in self.members])

    def to_arrays(self) -> dict[str, Floats]:
        scalings = {side: np.array(astuple(getattr(self, side))) for side in ("inputs", "outputs")}
        layers = {layer: np.array([getattr(each, layer) for each in self.members]) for layer in ("hidden", "output")}
        return scalings | layers

    @classmethod
    def from_arrays(cls, read: ReadArray, inputs: int, targets: int) -> Self:
        scaled_input = Standardiser(*read("inputs", len(fields(Standardiser)), inputs))
        scaled_target = Standardiser(*read("outputs", len(fields(Standardiser)), targets))
        hidden = read("hidden", -1, inputs + 1, -1)
        output = read("output", len(hidden), hidden.shape[2] + 1, targets)
        return cls(scaled_input, scaled_target, tuple(map(Network, hidden, output)))


@dataclass(frozen=True)
class RandomForest:
    name: ClassVar[str] = "forest"
    forest: Forest

    @classmethod
    def fit(cls, inputs: Floats, targets: Floats, training: Training, rng: np.random.Generator) -> Self:
        from sklearn.ensemble import RandomForestRegressor

        trees = DRAFT_TREES if training.draft else TREES
        leaf = max(LEAST_LEAF, len(inputs) // MOST_LEAVES)
        seed = int(rng.integers(2**31))
        forest = RandomForestRegressor(trees, min_samples_leaf=leaf, max_features=0.7, random_state=seed)
        forest.fit(inputs, targets if targets.shape[1] > 1 else targets[:, 0])
        return cls(Forest.of(forest.estimators_, lambda values: values[:, :, 0]))

    def predict(self, inputs: Floats) -> Floats:
        """The whole forest is one member."""
        return self.forest(inputs)[None]

    def to_arrays(self) -> dict[str, Floats]:
        return {"nodes": self.forest.nodes, "sizes": self.forest.sizes}

    @classmethod
    def from_arrays(cls, read: ReadArray, inputs: int, targets: int) -> Self:
        forest = Forest(read("nodes"), read("sizes", -1), inputs)
        forest.check(targets)
        return cls(forest)


# The networks come first, since the search has already tuned them.
LEARNERS: dict[str, type[Learner]] = {each.name: each for each in (Networks, RandomForest)}


@dataclass(frozen=True)
class Part:
    learner: Learner
    columns: Choice  # of the table of features


@dataclass(frozen=True)
class Ensemble:
    parts: tuple[Part, ...]
    shares: Floats

    @property
    def columns(self) -> Ints:
        """The features that any part uses, rising."""
        return np.unique(np.concatenate([part.columns for part in self.parts]))

    def __call__(self, chosen: Floats) -> tuple[Floats, Floats]:
        """From (cell, `columns`) to the mean (cell, target), and the variance among all members."""
        guesses = [part.learner.predict(chosen[:, np.searchsorted(self.columns, part.columns)]) for part in self.parts]
        mean = np.sum([share * each.mean(0) for share, each in zip(self.shares, guesses, strict=True)], 0)
        variances = [share * np.square(each - mean).mean(0) for share, each in zip(self.shares, guesses, strict=True)]
        if mean.shape[1] > 1:  # the shares of rock types must add up to one
            mean = (mean + 1e-6) / (mean + 1e-6).sum(1, keepdims=True)
        return mean, np.sum(variances, 0)
