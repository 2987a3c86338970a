"""The paper's learner: small networks on standardised features."""

from dataclasses import astuple, dataclass, fields
from functools import partial
from typing import ClassVar, Self

import numpy as np

from ....arrays import Floats
from ..marquardt import Network, fit_network
from .learner import ReadArray, Training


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
