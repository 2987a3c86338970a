"""A linear discriminant on each layer's level and slope, at several scales."""

import numpy as np

from ...arrays import Floats, Ints
from ..labelling.labels import Folds
from ..training.context_features import FEATURES
from ..training.context_table import ContextTable
from ..training.fits import Arrays
from .context import USUAL_SITES, ContextLearner, calibrated, ridge_solve

READ = FEATURES.index("slope") + 1  # it reads the features up to that one
RIDGE = 0.1
RELEVANCE = 0.7  # how far a group's allowance follows the use that a first fit made of it


class Linear(ContextLearner):
    name = "linear"
    share = 0.6

    @staticmethod
    def terms(arrays: Arrays, layers: int) -> int:
        return layers * len(FEATURES)

    @staticmethod
    def design(arrays: Arrays, features: Floats, cover: Floats, layers: list[int] | slice) -> Floats:
        """Every feature, with no load on those that it does not read: leaving them out would copy the rest."""
        return features[layers].reshape(-1, features.shape[2])

    @classmethod
    def learn(
        cls, table: ContextTable, layers: list[int], groups: Ints, grounds: list[Folds], members: int
    ) -> list[Arrays]:
        terms = (np.array(layers)[:, None] * READ + np.arange(READ)).ravel()
        covariance = table.once("covariance", lambda: _covariance(table)).take(terms, 0).take(terms, 1)
        group = groups.repeat(READ)
        # A group of sixty layers counts for more than a group of one, but far from sixty times.
        sizes = np.sqrt(np.bincount(group, table.variances[layers, :READ].ravel()) + 1e-3)
        allowance = 1 / sizes[group] / sizes.sum()
        ridges = [RIDGE * USUAL_SITES / table.separate_sites(withheld) / allowance for withheld in grounds]
        contrasts = [table.feature_contrast(each, members)[layers, :READ].reshape(len(terms), -1) for each in grounds]
        # The first fits only say which groups are used, so one ridge, and one factorisation, serves them all.
        firsts = ridge_solve(covariance, np.mean(ridges, 0), np.column_stack([each.mean(1) for each in contrasts]))
        fits = []
        for ridge, contrast, first in zip(ridges, contrasts, firsts.T, strict=True):
            used = np.bincount(group, np.square(first) / allowance)
            relevance = used / sizes * sizes.sum() / (used.sum() + 1e-20)
            loads = ridge_solve(covariance, ridge / (1 - RELEVANCE + RELEVANCE * relevance[group]), contrast)
            fit = calibrated(loads, np.zeros(len(terms), np.float32), covariance)
            padded = np.zeros((members, len(layers), len(FEATURES)), np.float32)
            padded[..., :READ] = fit["loads"].reshape(members, -1, READ)
            fits.append(fit | {"loads": padded.reshape(members, -1)})
        return fits


def _covariance(table: ContextTable) -> Floats:
    """Of every layer's terms, each where it is known. A subset takes its blocks."""
    terms = (table.background[:, :READ] / np.sqrt(table.covered)[:, None, None]).reshape(-1, table.background.shape[2])
    return terms @ terms.T / terms.shape[1]
