"""A logistic model of each cell's own values."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Floats, Mask
from ...evidence.layers import Layer
from ..training.fits import Arrays, shaped
from .per_cell import PerCellLearner

INVERSE_PENALTY = 0.01
LIMIT = 3  # spreads: a wild assay counts for no more


class Logistic(PerCellLearner):
    name = "logistic"
    title = "a logistic model on all layers"
    share = 0.21

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._linear = np.array([shaped(arrays, f"{n}.linear", len(layers) + 1) for n in range(self.members)])

    @staticmethod
    def fit_table(table: Floats, positive: Mask, rng: np.random.Generator) -> Arrays:
        from sklearn.linear_model import LogisticRegression

        fitted = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000).fit(table.clip(-LIMIT, LIMIT), positive)
        return {"linear": np.r_[fitted.coef_[0], fitted.intercept_]}

    def predict_table(self, standardised: Floats) -> Floats:
        # einsum, because a matrix product would wake BLAS threads that then spin against torch's.
        return np.einsum("ml,lc->mc", self._linear[:, :-1], standardised.clip(-LIMIT, LIMIT)) + self._linear[:, -1:]
