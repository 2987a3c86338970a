"""The level of noise in a survey, and its outliers, estimated from the readings themselves.

The readings are modelled as a Gaussian process plus white noise. In an eigenbasis such as that of J Jᵀ, the signal is
concentrated in the leading eigenvectors, while noise is spread evenly over all of them. So each coefficient is given
the variance `a × eigenvalue ^ b + noise`, and those three numbers are fitted by maximum marginal likelihood. The same
covariance gives each reading's leave-one-out residual in closed form (Rasmussen and Williams, 2006, section 5.4).

The outliers are the readings that the user's outputs call wild.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from ..core.arrays import Floats, Ints, Mask
from .data_space import Eigenbasis

_LEAST_READINGS = 30  # fewer say nothing about their noise

# The noise's variance, as a multiple of the target misfit.
_NOTABLE_EXCESS = 1.3  # below this, the stated errors are taken to be right
_CLEAR_EXCESS = 5.0  # below this, the excess may be rough ground, so the stated errors are tried first
_LEAST_LIKELIHOOD_GAIN = 4.0  # the log-likelihood ratio over which the stated errors are rejected
_SAFETY_FACTOR = 1.15  # the estimate runs a little low, and overfitting does more harm than underfitting

# Leave-one-out residuals, in standard deviations.
_SUSPECT = 4.0
_OUTLIER = 5.0
_OUTLIER_AT_A_PEAK = 7.0  # the top of an anomaly is always hard to predict
_NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal variable

_MOST_OUTLIERS = 0.1  # of the readings
_LEAST_OF_LOCAL_RANGE = 0.3  # an outlier is out by at least this share of the range of its neighbours
_LEAST_IN_AN_ANOMALY = 3  # so many neighbours that stand out in the same direction are a real anomaly
_STEEPEST_FALL = 6.0  # the greatest ratio between the residuals of two neighbours in one anomaly


class Noise(NamedTuple):
    """What is known of a survey's noise. `outliers` is a (reading,) mask."""

    variance: float  # in squared errors: the target misfit, unless the readings show that it is more
    outliers: Mask
    estimate: float = 0  # the likeliest variance, even where the readings are too few to show it


def estimate_noise(
    candidates: Sequence[Eigenbasis], data: Floats, weights: Floats, neighbours: Ints, suspected: Mask, target: float
) -> Noise:
    """Estimate the noise's variance and find the outliers, in whichever candidate basis has the highest likelihood.

    `data` is the readings less the reference model's response, in units of their stated errors. Dividing it by
    `weights` gives values that can be compared between `neighbours`, which is (reading, neighbour) indices. Readings
    that were `suspected` before are tested again. The variance is never less than `target`, the target misfit.
    """
    outliers = suspected.copy()
    if len(data) < _LEAST_READINGS:
        return Noise(target, outliers)

    def best_fit(fixed: bool = False) -> tuple[_Covariance, Floats]:
        """Return the likeliest covariance, and the data with their outliers imputed by it."""
        fits = []
        for basis in candidates:
            imputed = np.where(outliers, np.median((data / weights)[neighbours], 1) * weights, data)
            for _ in range(2 * outliers.any()):
                imputed, _ = _Covariance.fit_to(basis, imputed, target, fixed).impute(imputed, outliers)
            fits.append((_Covariance.fit_to(basis, imputed, target, fixed), imputed))
        return max(fits, key=lambda each: each[0].log_likelihood)

    # Large outliers mask smaller ones by inflating the noise, so they are taken out in rounds, the largest first.
    fit, imputed = best_fit()
    for _ in range(20):
        loo_residuals = np.abs(fit.loo_residuals(imputed))
        robust_scale = min(1, float(np.median(loo_residuals[~outliers])) / _NORMAL_MAD)
        is_far = (loo_residuals > _SUSPECT * robust_scale) & (loo_residuals > loo_residuals.max() / 2)
        suspects = is_far & (loo_residuals >= loo_residuals[neighbours].max(1)) & ~outliers
        if not suspects.any() or (outliers | suspects).mean() > _MOST_OUTLIERS:
            break
        outliers |= suspects
        fit, imputed = best_fit()
    if outliers.any():
        outliers = _confirm_outliers(fit, data, imputed, weights, outliers, neighbours)
        fit, imputed = best_fit()
    # Noise affects most readings. Scatter in only a few is shallow rock, so the median residual must agree.
    typical = (np.median(np.abs(fit.loo_residuals(imputed))[~outliers]) / _NORMAL_MAD) ** 2
    if fit.noise * min(1, typical) <= _NOTABLE_EXCESS * target:
        return Noise(target, outliers)
    noise = float(fit.noise * _SAFETY_FACTOR / (1 - outliers.mean()))
    if noise > _CLEAR_EXCESS * target:
        as_stated, _ = best_fit(fixed=True)
        if fit.log_likelihood - as_stated.log_likelihood > _LEAST_LIKELIHOOD_GAIN:
            return Noise(noise, outliers, noise)
    return Noise(target, outliers, noise)


class _Covariance(NamedTuple):
    """A covariance of the data that is diagonal in an eigenbasis: a signal plus white noise."""

    basis: Eigenbasis
    signal: Floats  # the variance that the rock gives to each eigenvector's coefficient
    noise: float
    log_likelihood: float

    @classmethod
    def fit_to(cls, basis: Eigenbasis, data: Floats, least: float, fixed: bool = False) -> "_Covariance":
        """Fit it by maximum likelihood. The noise's variance is at least `least`, or if `fixed` exactly that."""
        squares = basis.project(data) ** 2
        others = len(data) - len(squares)  # the dimensions outside a truncated basis, which hold only noise
        rest = max(0.0, data @ data - squares.sum()) if others else 0.0
        logs = np.log(basis.eigenvalues / basis.eigenvalues[-1])

        def negative_log_likelihood(parameters: Floats) -> tuple[float, Floats]:
            level, power, log_noise = parameters
            signal, noise = np.exp(level + power * logs), np.exp(log_noise)
            variances = signal + noise
            slopes = (1 - squares / variances) / variances
            total = np.sum(np.log(variances) + squares / variances) + others * log_noise + rest / noise
            gradient = [slopes @ signal, slopes @ (signal * logs), slopes.sum() * noise + others - rest / noise]
            return total / 2, np.array(gradient) / 2

        level = np.log(squares.max() + least)
        tail = np.log(max(least, squares[: len(squares) // 4 + 1].mean()))
        bounds = [(-10, level + 20), (0.5, 8), (np.log(least), np.log(least) if fixed else level + 1)]
        starts = [(level, power, np.log(least) if fixed else tail) for power in (1, 3)]
        found = (optimize.minimize(negative_log_likelihood, start, jac=True, bounds=bounds) for start in starts)
        best = min(found, key=lambda each: each.fun)
        return cls(basis, np.exp(best.x[0] + best.x[1] * logs), float(np.exp(best.x[2])), -best.fun)

    @property
    def _filter_factors(self) -> Floats:
        """The share of each coefficient that is signal, as in a Wiener filter."""
        return self.signal / (self.signal + self.noise)

    def _precision_times(self, data: Floats) -> Floats:
        """Multiply the data by the inverse of the covariance."""
        return (data - self.basis.combine(self._filter_factors * self.basis.project(data))) / self.noise

    def loo_residuals(self, data: Floats) -> Floats:
        """Return how far each reading lies from what all the others predict, in standard deviations."""
        eigenvectors = self.basis.eigenvectors
        leverages = np.einsum("rp,rp,p->r", eigenvectors, eigenvectors, self._filter_factors.astype(np.float32))
        return self._precision_times(data) / np.sqrt((1 - leverages).clip(min=1e-5) / self.noise)

    def impute(self, data: Floats, outliers: Mask) -> tuple[Floats, Floats]:
        """Replace the outliers by their conditional mean given the others. Also returns its standard deviations."""
        eigenvectors = self.basis.eigenvectors[outliers].astype(float)
        smoother = (eigenvectors * self._filter_factors) @ eigenvectors.T
        precision = ((1 + 1e-5) * np.eye(len(eigenvectors)) - smoother) / self.noise
        covariance = np.linalg.inv(precision)
        imputed = data.copy()
        imputed[outliers] -= covariance @ self._precision_times(data)[outliers]
        return imputed, np.sqrt(np.abs(np.diag(covariance)))


def _confirm_outliers(
    fit: _Covariance, data: Floats, imputed: Floats, weights: Floats, suspects: Mask, neighbours: Ints
) -> Mask:
    """Return the suspects that are outliers and not geology.

    A real anomaly has large leave-one-out residuals too. But several neighbours show it, or the readings around it are
    scattered or steep.
    """
    imputed, deviations = fit.impute(imputed, suspects)
    loo_residuals = fit.loo_residuals(imputed)
    local_scatter = np.sqrt(np.mean(loo_residuals[neighbours] ** 2, 1)).clip(min=1)
    loo_residuals[suspects] = (data - imputed)[suspects] / deviations
    # Neighbours whose residuals are large, of one sign and of a similar size are linked into one anomaly.
    signs = np.sign(loo_residuals) * (suspects & (np.abs(loo_residuals) > _OUTLIER))
    sizes = np.log(np.abs(loo_residuals).clip(min=1))
    is_alike = np.abs(sizes[:, None] - sizes[neighbours]) < np.log(_STEEPEST_FALL)
    rows, nth = np.nonzero((signs[:, None] * signs[neighbours] > 0) & is_alike)
    links = sparse.csr_array((np.ones(len(rows)), (rows, neighbours[rows, nth])), (len(data),) * 2)
    groups = sparse.csgraph.connected_components(links, directed=False)[1]
    is_isolated = np.bincount(groups)[groups] < _LEAST_IN_AN_ANOMALY
    # A reading is at a peak or a trough if at most one neighbour is expected to lie beyond it.
    expected, offsets = imputed / weights, (data - imputed) / weights
    exceeds = np.sign(offsets)[:, None] * (expected[neighbours] - expected[:, None]) > 0
    threshold = np.where(exceeds.sum(1) <= 1, _OUTLIER_AT_A_PEAK, _OUTLIER) * local_scatter
    stands_out = np.abs(offsets) > _LEAST_OF_LOCAL_RANGE * np.ptp(expected[neighbours], axis=1)
    return suspects & is_isolated & stands_out & (np.abs(loo_residuals) > threshold)
