"""The model that predicts a volume: networks on the chosen features, blended with models on the properties alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...trees import Forest
from .marquardt import Network, fit_network

TREES, LEAF = 100, 3


@dataclass(frozen=True)
class Standardiser:
    """It also holds values to the range that was drilled, since a network's guesses beyond that are arbitrary."""

    lows: Floats
    highs: Floats
    centres: Floats
    spreads: Floats

    @classmethod
    def learn(cls, table: Floats, together: bool = False) -> "Standardiser":
        spreads = np.full(table.shape[1], np.sqrt(table.var(0).sum())) if together else table.std(0)
        return cls(table.min(0), table.max(0), table.mean(0), spreads.clip(min=1e-6 * np.abs(table).max(0) + 1e-30))

    def __call__(self, table: Floats) -> Floats:
        return ((table.clip(self.lows, self.highs) - self.centres) / self.spreads).astype(np.float32)

    def undone(self, table: Floats) -> Floats:
        return (table * self.spreads + self.centres).clip(self.lows, self.highs)


@dataclass(frozen=True)
class Networks:
    columns: Ints  # of the table of features
    inputs: Standardiser
    outputs: Standardiser
    members: tuple[Network, ...]

    @classmethod
    def fit(
        cls,
        table: Floats,
        columns: Sequence[int],
        targets: Floats,
        decay: float,
        steps: int,
        rng: np.random.Generator,
        gpu: str,
        weights: Sequence[Ints | slice] = (slice(None),),
    ) -> "Networks":
        """A member for each selection of rows. `decay` is for each sample."""
        chosen = table[:, list(columns)]
        inputs, outputs = Standardiser.learn(chosen), Standardiser.learn(targets, together=True)
        x, y = inputs(chosen), outputs(targets)
        members = tuple(fit_network(x[rows], y[rows], decay * len(x[rows]), steps, rng, gpu) for rows in weights)
        return cls(np.array(columns), inputs, outputs, members)

    def each(self, chosen: Floats) -> Floats:
        """From (cell, its own columns) to (member, cell, target)."""
        inputs = self.inputs(chosen)
        return np.array([self.outputs.undone(member(inputs)) for member in self.members])


@dataclass(frozen=True)
class Trees:
    columns: Ints
    forest: Forest

    @classmethod
    def fit(
        cls, table: Floats, columns: Sequence[int], targets: Floats, rng: np.random.Generator, trees: int = TREES
    ) -> "Trees":
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(
            trees,
            min_samples_leaf=max(LEAF, len(table) // 1000),
            max_features=0.7,
            random_state=int(rng.integers(2**31)),
        )
        forest.fit(table[:, list(columns)], targets if targets.shape[1] > 1 else targets[:, 0])
        return cls(np.array(columns), Forest.of(forest, lambda values: values[:, :, 0]))

    def each(self, chosen: Floats) -> Floats:
        return self.forest(chosen)[None]


@dataclass(frozen=True)
class Ensemble:
    parts: tuple[Networks | Trees, ...]
    shares: Floats

    @property
    def columns(self) -> Ints:
        return np.unique(np.concatenate([part.columns for part in self.parts]))

    def __call__(self, chosen: Floats) -> tuple[Floats, Floats]:
        """From (cell, `columns`) to the mean (cell, target), and the variance among all members."""
        guesses = [part.each(chosen[:, np.searchsorted(self.columns, part.columns)]) for part in self.parts]
        mean = np.sum([share * each.mean(0) for share, each in zip(self.shares, guesses, strict=True)], 0)
        variances = [share * np.square(each - mean).mean(0) for share, each in zip(self.shares, guesses, strict=True)]
        return as_probabilities(mean), np.sum(variances, 0)


def as_probabilities(predicted: Floats) -> Floats:
    """Shares of rock types, made to add up to one. A grade is left as it is."""
    return predicted if predicted.shape[-1] == 1 else (predicted + 1e-6) / (predicted + 1e-6).sum(-1, keepdims=True)
