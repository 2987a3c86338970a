"""A Gaussian-kernel discriminant, which sees what layers and groups show only together."""

import numpy as np

from ...arrays import Floats, Ints
from ..labelling.labels import Folds
from ..training.context_features import FEATURES
from ..training.context_table import ContextTable
from ..training.fits import Arrays, shaped
from .context import USUAL_SITES, ContextLearner, calibrated, ridge_solve

READ = slice(FEATURES.index("near"), FEATURES.index("far") + 1, 2)  # those two
LANDMARKS = 128  # background cells, whose likeness to a cell stands in for the whole kernel (Nyström's method)
WIDTH = 3.0  # in total variances
RIDGE = 0.03
JITTER = 1e-3  # landmarks may repeat each other


class Kernel(ContextLearner):
    name = "kernel"
    share = 0.2

    @staticmethod
    def terms(arrays: Arrays, layers: int) -> int:
        count = len(shaped(arrays, "landmarks", -1, 2 * layers))
        shaped(arrays, "gains", layers)
        shaped(arrays, "gap_terms", count, layers)
        return count

    @staticmethod
    def design(arrays: Arrays, features: Floats, cover: Floats, layers: list[int] | slice) -> Floats:
        landmarks = arrays["landmarks"]
        # With two more terms on each side, one product gives the whole of minus the squared distance.
        points = np.ones((landmarks.shape[1] + 2, features.shape[2]), np.float32)
        np.multiply(features[layers, READ], arrays["gains"][:, None, None], points[2:].reshape(-1, 2, points.shape[1]))
        points[0] = np.einsum("tc,tc->c", points[2:], points[2:])
        lengths = np.square(landmarks).sum(1)
        exponents = np.column_stack([-np.ones_like(lengths), -lengths, 2 * landmarks]) @ points
        if cover[layers].min() < 1:
            exponents += arrays["gap_terms"] @ (1 - np.square(cover[layers]))
        return np.exp(exponents, out=exponents)

    @classmethod
    def learn(
        cls, table: ContextTable, layers: list[int], groups: Ints, grounds: list[Folds], members: int
    ) -> list[Arrays]:
        basis = _basis(table, layers, groups)
        likeness = cls.design(basis, table.features, table.cover, layers)
        background = likeness[:, : table.background.shape[2]]
        means = background.mean(1)
        centred = background - means[:, None]
        covariance = centred @ centred.T / centred.shape[1]
        squares = np.square(basis["landmarks"]).sum(1)
        among = np.exp(2 * basis["landmarks"] @ basis["landmarks"].T - squares - squares[:, None])
        fits = []
        for withheld in grounds:
            ridge = RIDGE * USUAL_SITES / table.separate_sites(withheld)
            contrast = likeness @ table.contrast(withheld, members)
            loads = ridge_solve(covariance + ridge * among.astype(float), ridge * JITTER, contrast).astype(np.float32)
            fits.append(basis | calibrated(loads, means, covariance))
        return fits


def _basis(table: ContextTable, layers: list[int], groups: Ints) -> Arrays:
    """Every group has the same total variance, or sixty rock classes would drown one magnetic grid."""
    variances = table.variances[layers, READ]
    weights = 1 / (np.bincount(groups, variances.sum(1)) + 1e-3)[groups, None]
    weights /= WIDTH * (weights * variances).sum() + 1e-9
    gains = np.sqrt(weights).astype(np.float32)
    landmarks = table.background[layers, READ, :LANDMARKS] * gains[..., None]
    # A missing layer leaves each landmark the likeness that it has on average to that layer's values, taken as
    # normal. Otherwise a gap would be a place of its own, and the kernel would learn a survey's outline.
    stretch = (1 + 2 * weights * variances)[..., None]
    gap_terms = (np.square(landmarks) * (1 - 1 / stretch) - np.log(stretch) / 2).sum(1).T.astype(np.float32)
    return {"gains": gains[:, 0], "landmarks": landmarks.reshape(-1, LANDMARKS).T.copy(), "gap_terms": gap_terms}
