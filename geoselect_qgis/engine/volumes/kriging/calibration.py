"""Kriging's variance knows only where the samples are. Errors on hidden holes show how it grows with the grade."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats

SAMPLES_IN_A_BIN = 60


def bins_by_grade(predicted: Floats) -> list[np.ndarray]:
    return np.array_split(np.argsort(predicted), int(np.clip(len(predicted) // SAMPLES_IN_A_BIN, 1, 8)))


@dataclass(frozen=True)
class ErrorScale:
    """The squared error on hidden holes as a multiple of the variance that was claimed, by predicted grade."""

    grades: Floats
    factors: Floats

    @classmethod
    def learn(cls, predicted: Floats, claimed: Floats, observed: Floats) -> "ErrorScale":
        """From one value for each hidden composite."""
        bins = bins_by_grade(predicted)
        errors = np.square(predicted - observed)
        factors = np.array([errors[rows].sum() / claimed[rows].sum() for rows in bins])
        overall = errors.sum() / claimed.sum()
        return cls(np.array([predicted[rows].mean() for rows in bins]), np.maximum(factors, overall / 50))

    def deviation(self, predicted: Floats, claimed: Floats) -> Floats:
        return np.sqrt(np.interp(predicted, self.grades, self.factors) * claimed)
