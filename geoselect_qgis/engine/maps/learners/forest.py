"""A balanced random forest: each tree gets the deposits' own cells, and as many fresh ones of the background."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ...arrays import Floats
from ...evidence.layers import Layer
from ...trees import Forest
from ..training.fits import Arrays
from .per_cell import Examples, PerCellLearner

TREES = 50  # for each member
MOST_DEPOSITS = 600  # for one tree
SUREST = 0.98  # a unanimous vote, whose logit would otherwise be infinite


class RandomForest(PerCellLearner):
    name = "forest"
    title = "a balanced random forest"
    needs = ("sklearn",)

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._forests = [Forest(arrays[f"{n}.nodes"], arrays[f"{n}.sizes"], len(layers)) for n in range(self.members)]
        for forest in self._forests:
            forest.check(1)

    @staticmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeClassifier

        count = min(MOST_DEPOSITS, len(examples.deposits))
        trees = []
        classes = np.arange(2 * count) < count
        with config_context(assume_finite=True, skip_parameter_validation=True):  # checks take as long as a fit
            for seed in rng.integers(2**31, size=TREES).tolist():
                deposits = rng.choice(examples.deposits, count, p=examples.weights)
                table = np.r_[deposits, rng.choice(examples.background, count)].astype(np.float32)
                tree = DecisionTreeClassifier(max_features="sqrt", random_state=seed)
                trees.append(tree.fit(table, classes, check_input=False))
        forest = Forest.of(trees, lambda votes: votes[:, 0, 1] / votes[:, 0].sum(1))
        return {"nodes": forest.nodes, "sizes": forest.sizes}

    def predict_table(self, standardised: Floats) -> Floats:
        table = np.ascontiguousarray(standardised.T, np.float32)
        votes = np.array([forest(table)[:, 0] for forest in self._forests])
        return special.logit(0.5 + (votes - 0.5) * (2 * SUREST - 1))
