"""A random forest, which copes with sharp contacts better than the networks do."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ....arrays import Floats
from ....trees import Forest
from .learner import ReadArray, Training

TREES = 100
DRAFT_TREES = 40
LEAST_LEAF = 3  # samples
MOST_LEAVES = 1000  # roughly, so that a model's size does not grow with the drilling


@dataclass(frozen=True)
class RandomForest:
    name: ClassVar[str] = "forest"
    forest: Forest

    @classmethod
    def fit(cls, inputs: Floats, targets: Floats, training: Training, rng: np.random.Generator) -> Self:
        from sklearn.ensemble import RandomForestRegressor

        trees = DRAFT_TREES if training.draft else TREES
        leaf = max(LEAST_LEAF, len(inputs) // MOST_LEAVES)
        seed = int(rng.integers(2**31))
        forest = RandomForestRegressor(trees, min_samples_leaf=leaf, max_features=0.7, random_state=seed)
        forest.fit(inputs, targets if targets.shape[1] > 1 else targets[:, 0])
        return cls(Forest.of(forest.estimators_, lambda values: values[:, :, 0]))

    def predict(self, inputs: Floats) -> Floats:
        """The whole forest is one member."""
        return self.forest(inputs)[None]

    def to_arrays(self) -> dict[str, Floats]:
        return {"nodes": self.forest.nodes, "sizes": self.forest.sizes}

    @classmethod
    def from_arrays(cls, read: ReadArray, inputs: int, targets: int) -> Self:
        forest = Forest(read("nodes"), read("sizes", -1), inputs)
        forest.check(targets)
        return cls(forest)
