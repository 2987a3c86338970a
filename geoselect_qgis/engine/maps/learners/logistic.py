"""A logistic model of each cell's own values."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ...arrays import Floats
from ...evidence.layers import Layer
from ..training.fits import Arrays, shaped
from .per_cell import Examples, PerCellLearner

PENALTY = 10.0  # on the squared coefficients
STEPS = 6
LIMIT = 3  # spreads: a wild assay counts for no more


class Logistic(PerCellLearner):
    name = "logistic"
    title = "a logistic model"

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._linear = np.array([shaped(arrays, f"{n}.linear", len(layers) + 1) for n in range(self.members)])

    @staticmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays:
        """By Newton's method, with the two classes weighing the same."""
        table = np.r_[examples.deposits, examples.background].clip(-LIMIT, LIMIT)
        table = np.column_stack([table, np.ones(len(table))])
        positive = np.arange(len(table)) < len(examples.deposits)
        background = np.full(len(examples.background), 1 / len(examples.background))
        weights = examples.separate_sites * np.r_[examples.weights, background]
        penalties = np.r_[np.full(table.shape[1] - 1, PENALTY), 1e-6]  # the intercept is free
        linear = np.zeros(table.shape[1])
        for _ in range(STEPS):
            chances = special.expit(table @ linear)
            curvature = (table.T * (weights * chances * (1 - chances))) @ table + np.diag(penalties)
            linear += np.linalg.solve(curvature, table.T @ (weights * (positive - chances)) - penalties * linear)
        return {"linear": linear}

    def predict_table(self, standardised: Floats) -> Floats:
        # einsum, because a matrix product would wake BLAS threads that then spin against torch's.
        return np.einsum("ml,lc->mc", self._linear[:, :-1], standardised.clip(-LIMIT, LIMIT)) + self._linear[:, -1:]
