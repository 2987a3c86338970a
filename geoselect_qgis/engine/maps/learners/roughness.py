"""Deposits favour rough ground: contacts, faults and sharp anomalies. This prior learns nothing from the known ones."""

import numpy as np

from ...arrays import Floats, Ints
from ..labelling.labels import Folds
from ..training.context_features import FEATURES
from ..training.context_table import ContextTable
from ..training.fits import Arrays
from .context import ContextLearner, calibrated

READ = slice(FEATURES.index("rough"), None)
LEAST_SPREAD = 0.05  # of a group's roughness


class Roughness(ContextLearner):
    name = "roughness"
    share = 0.2

    @staticmethod
    def terms(arrays: Arrays, layers: int) -> int:
        return layers

    @staticmethod
    def design(arrays: Arrays, features: Floats, cover: Floats, layers: list[int] | slice) -> Floats:
        return features[layers, READ].sum(1)

    @classmethod
    def learn(
        cls, table: ContextTable, layers: list[int], groups: Ints, grounds: list[Folds], members: int
    ) -> list[Arrays]:
        """Each group counts once. Members reweigh the groups, and average to that."""
        whole = table.once(
            "roughness", lambda: np.atleast_2d(np.cov(table.background[:, READ].sum(1), dtype=np.float32))
        )
        covariance = whole.take(layers, 0).take(layers, 1)
        within = (covariance * (groups[:, None] == groups)).sum(1)
        spreads = np.sqrt(np.bincount(groups, within).clip(min=LEAST_SPREAD**2))
        drawn = table.random("roughness").exponential(size=(len(spreads), members))
        drawn /= drawn.mean(0)
        loads = ((1 + drawn - drawn.mean(1, keepdims=True)) / spreads[:, None])[groups].astype(np.float32)
        return [calibrated(loads, np.zeros(len(layers), np.float32), covariance)] * len(grounds)
