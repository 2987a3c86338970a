"""The model that predicts a volume: a blend of learners, each on the chosen features or on the properties alone."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...search.strategy import Choice
from .learners import Learner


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
