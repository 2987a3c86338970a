"""A random forest, which adds sharp thresholds and what layers show only together."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ...arrays import Floats, Mask
from ...evidence.layers import Layer
from ...trees import Forest
from ..training.fits import Arrays
from .per_cell import PerCellLearner

TREES = 24  # for each member
LEAF = 8  # cells
SUREST = 0.98  # a unanimous vote, whose logit would otherwise be infinite


class RandomForest(PerCellLearner):
    name = "forest"
    title = "a random forest on all layers"
    share = 0.39

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._forests = [Forest(arrays[f"{n}.nodes"], arrays[f"{n}.sizes"], len(layers)) for n in range(self.members)]
        for forest in self._forests:
            forest.check(1)

    @staticmethod
    def fit_table(table: Floats, positive: Mask, rng: np.random.Generator) -> Arrays:
        from sklearn.ensemble import RandomForestClassifier

        fitted = RandomForestClassifier(TREES, min_samples_leaf=LEAF, random_state=int(rng.integers(2**31)))
        forest = Forest.of(fitted.fit(table, positive), lambda votes: votes[:, 0, 1] / votes[:, 0].sum(1))
        return {"nodes": forest.nodes, "sizes": forest.sizes}

    def predict_table(self, standardised: Floats) -> Floats:
        table = np.ascontiguousarray(standardised.T, np.float32)
        votes = np.array([forest(table)[:, 0] for forest in self._forests])
        return special.logit(0.5 + (votes - 0.5) * (2 * SUREST - 1))
