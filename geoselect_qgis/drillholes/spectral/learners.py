"""The learners that predict a grade or a rock type from the features of a cell, and their blend.

There are two: an ensemble of small neural networks trained by Levenberg-Marquardt, and a random forest (Breiman,
2001). To add another, subclass `VolumeLearner` and list it in `LEARNERS`.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.gpu import Gpu
from ...search.learner import Learner, check_shape
from ...search.strategy import Choice
from ...search.trees import Forest
from .marquardt import Network, fit_network

_TREES = 100
_DRAFT_TREES = 40
_MIN_SAMPLES_PER_LEAF = 3
_MAX_LEAVES = 1000  # roughly, so that a model's size does not grow with the drilling


@dataclass(frozen=True)
class Training:
    """Options for fitting. A learner heeds those that have a meaning for it."""

    decay: float = 1.5e-3  # the weight decay (L2 penalty), for each sample
    steps: int = 20  # the most iterations of Levenberg-Marquardt
    members: Sequence[Ints | slice] = (slice(None),)  # the rows that each member of an ensemble learns from
    gpu: Gpu = field(default_factory=Gpu)
    draft: bool = False  # the model will only be compared with others, so it may be rough


class TrainingSet(NamedTuple):
    """The composites that a learner is fitted to, and the options for that fit."""

    inputs: Floats  # (composite, input), each in its own units
    targets: Floats  # (composite, target): one grade, or the proportion of each rock type
    options: Training


class VolumeLearner(Learner[TrainingSet, Floats]):
    """A learner whose `predict` takes (cell, input) and returns (member, cell, target), in the targets' own units."""

    @abstractmethod
    def check(self, inputs: int, targets: int) -> None:
        """Raise KeyError or ValueError unless the arrays, as read from a file, make a model of this size."""


class _Standardiser(NamedTuple):
    """Scales each column to z-scores, after clipping it to the range that was drilled.

    The clipping is needed because what a network predicts beyond its training range is arbitrary.
    """

    lows: Floats
    highs: Floats
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, table: Floats, pooled: bool = False) -> Self:
        """Fit to (sample, column). `pooled` gives all columns one scale, so that their errors stay comparable."""
        deviations = np.full(table.shape[1], np.sqrt(table.var(0).sum())) if pooled else table.std(0)
        rounding = 1e-6 * np.abs(table).max(0) + 1e-30
        return cls(table.min(0), table.max(0), table.mean(0), deviations.clip(min=rounding))

    def transform(self, table: Floats) -> Floats:
        return ((table.clip(self.lows, self.highs) - self.means) / self.deviations).astype(np.float32)

    def inverse_transform(self, table: Floats) -> Floats:
        return (table * self.deviations + self.means).clip(self.lows, self.highs)


class Networks(VolumeLearner):
    """An ensemble of perceptrons with one hidden layer, on standardised inputs and targets.

    The arrays `inputs` and `outputs` are the two standardisers, as (statistic, column). `hidden` and `output` are the
    layers of each `Network`, stacked by member.
    """

    name = "networks"

    @classmethod
    def fit(cls, examples: TrainingSet, rng: np.random.Generator) -> Self:
        options = examples.options
        input_scaling = _Standardiser.fit(examples.inputs)
        target_scaling = _Standardiser.fit(examples.targets, pooled=True)
        inputs = input_scaling.transform(examples.inputs)
        targets = target_scaling.transform(examples.targets)
        members = []
        for rows in options.members:
            decay = options.decay * len(inputs[rows])
            members.append(
                options.gpu.run(partial(fit_network, inputs[rows], targets[rows], decay, options.steps, rng))
            )
        # With several targets, a member's width depends on its number of samples, so the members may differ.
        neurons = max(member.neurons for member in members)
        hidden, output = zip(*(member.padded(neurons) for member in members), strict=True)
        arrays = {"inputs": input_scaling, "outputs": target_scaling, "hidden": hidden, "output": output}
        return cls({name: np.array(rows) for name, rows in arrays.items()})

    def predict(self, inputs: Floats) -> Floats:
        scaled = _Standardiser(*self.arrays["inputs"]).transform(inputs)
        target_scaling = _Standardiser(*self.arrays["outputs"])
        members = map(Network, self.arrays["hidden"], self.arrays["output"])
        return np.array([target_scaling.inverse_transform(member.predict(scaled)) for member in members])

    def check(self, inputs: int, targets: int) -> None:
        check_shape(self.arrays, "inputs", 4, inputs)
        check_shape(self.arrays, "outputs", 4, targets)
        members, _, neurons = check_shape(self.arrays, "hidden", -1, inputs + 1, -1).shape
        check_shape(self.arrays, "output", members, neurons + 1, targets)


class RandomForest(VolumeLearner):
    """A random forest of regression trees, kept as the arrays of a `Forest`. The whole forest counts as one member."""

    name = "forest"
    needs = ("sklearn",)

    @classmethod
    def fit(cls, examples: TrainingSet, rng: np.random.Generator) -> Self:
        from sklearn.ensemble import RandomForestRegressor

        inputs, targets, options = examples
        regressor = RandomForestRegressor(
            _DRAFT_TREES if options.draft else _TREES,
            min_samples_leaf=max(_MIN_SAMPLES_PER_LEAF, len(inputs) // _MAX_LEAVES),
            max_features=0.7,
            random_state=int(rng.integers(2**31)),
        )
        regressor.fit(inputs, targets if targets.shape[1] > 1 else targets[:, 0])
        forest = Forest.of(regressor.estimators_, lambda values: values[:, :, 0])
        return cls({"nodes": forest.nodes, "sizes": forest.sizes})

    def predict(self, inputs: Floats) -> Floats:
        return Forest(self.arrays["nodes"], self.arrays["sizes"], inputs.shape[1])(inputs)[None]

    def check(self, inputs: int, targets: int) -> None:
        Forest(self.arrays["nodes"], check_shape(self.arrays, "sizes", -1), inputs).check(targets)


# The networks come first, since the search has already tuned them.
LEARNERS: dict[str, type[VolumeLearner]] = {each.name: each for each in (Networks, RandomForest)}


@dataclass(frozen=True)
class Part:
    """One fitted learner of a blend, and the features that it reads."""

    learner: VolumeLearner
    columns: Choice  # of the table of features


@dataclass(frozen=True)
class Ensemble:
    """A blend: the weighted mean of several fitted learners."""

    parts: tuple[Part, ...]
    shares: Floats  # the weight of each part; they add up to one

    @property
    def columns(self) -> Ints:
        """The features that any part reads, in ascending order."""
        return np.unique(np.concatenate([part.columns for part in self.parts]))

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the weighted mean and variance of all members' predictions, each as (cell, target).

        `features` is (cell, feature), and holds just the features in `columns`.
        """
        predictions = [
            part.learner.predict(features[:, np.searchsorted(self.columns, part.columns)]) for part in self.parts
        ]
        weighted = list(zip(self.shares, predictions, strict=True))
        mean = np.sum([share * members.mean(0) for share, members in weighted], 0)
        variance = np.sum([share * np.square(members - mean).mean(0) for share, members in weighted], 0)
        if mean.shape[1] > 1:  # the probabilities of the rock types must add up to one
            mean = (mean + 1e-6) / (mean + 1e-6).sum(1, keepdims=True)
        return mean, variance
