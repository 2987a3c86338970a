"""No model at all: the one layer on which the known deposits stand out most, high or low."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Floats
from ...evidence.layers import Layer
from ..metrics import auc
from ..training.fits import Arrays, shaped
from .per_cell import Examples, PerCellLearner


class BestLayer(PerCellLearner):
    name = "layer"
    title = "the best single layer"

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        # Each member's background is a sample, so their mean names the layer more surely than any one.
        self._skills = np.mean([shaped(arrays, f"{n}.skills", len(layers)) for n in range(self.members)], 0)

    @staticmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays:
        layers = zip(examples.deposits.T, examples.background.T, strict=True)
        return {"skills": np.array([auc(deposits, ground, examples.weights) - 0.5 for deposits, ground in layers])}

    def predict_table(self, standardised: Floats) -> Floats:
        best = np.abs(self._skills).argmax()
        return np.tile(np.sign(self._skills[best]) * standardised[best], (self.members, 1))
