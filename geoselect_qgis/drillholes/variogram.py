"""An anisotropic variogram model, fitted by composite likelihood.

The model is a nugget and two nested structures, exponential and Gaussian, that share one geometric anisotropy (Chilès
and Delfiner, 2012). It is not fitted to an experimental variogram, whose lags and directions would need a person to
choose them. The Gaussian likelihood of many small blocks of neighbouring samples is maximised instead, with the blocks
treated as independent (Caragea and Smith, 2007). The grade is assumed to be stationary within a domain.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints

_MAX_BLOCKS = 36
_BLOCK_SIZE = 64  # samples
_WIDEST_BLOCK = 32  # a block is drawn from up to this many times its own number of neighbours
_MIN_NUGGET = 2e-3  # of the variance: without a nugget, close samples that differ make the estimate swing
_ANISOTROPY_PENALTY = 60.0  # draws the three ranges together: most close pairs lie down holes, and say little across
_MAX_ITERATIONS = 60


@dataclass(frozen=True)
class Variogram:
    """A nugget, an exponential structure and a Gaussian one. The nugget and sills are in the samples' unit, squared.

    A lag (x, y, z) in map units, multiplied by the matrix `anisotropy`, gives a vector whose length is the *reduced
    distance* h. The covariance is `exponential_sill` exp(-h) + `gaussian_sill` exp(-(h / `gaussian_scale`)²).
    """

    nugget: float
    exponential_sill: float
    gaussian_sill: float
    gaussian_scale: float  # a reduced distance
    anisotropy: Floats  # (3, 3)

    @property
    def sill(self) -> float:
        """The total sill, which includes the nugget."""
        return self.nugget + self.exponential_sill + self.gaussian_sill

    def covariance(self, distances: Floats) -> Floats:
        """Return the covariance of two different samples at each reduced distance. It excludes the nugget."""
        gaussian = np.exp(-np.minimum(np.square(distances / self.gaussian_scale), 50))
        return self.exponential_sill * np.exp(-distances) + self.gaussian_sill * gaussian

    def axes(self) -> tuple[Floats, Floats]:
        """Return the major, semi-major and minor axes as unit rows of (east, north, up), and the range along each.

        The ranges are practical ranges in map units: the distance at which 5 % of the covariance is left.
        """
        directions, inverse_scales, _ = np.linalg.svd(self.anisotropy)
        left = 0.05 * (self.sill - self.nugget)
        reduced_range = optimize.brentq(lambda h: self.covariance(np.array(h)) - left, 0, 4 + 2 * self.gaussian_scale)
        return directions.T[::-1], reduced_range / inverse_scales[::-1]

    def in_words(self) -> str:
        """Describe the relative nugget, the ranges, and the plunge and trend of the major axis, as a phrase."""
        directions, ranges = self.axes()
        east, north, up = directions[0] * (-1 if directions[0, 2] > 0 else 1)
        return (
            f"a nugget of {self.nugget / self.sill:.0%}, and ranges of {ranges[0]:,.0f}, {ranges[1]:,.0f} and "
            f"{ranges[2]:,.0f}. The longest plunges {np.degrees(np.arcsin(min(1, -up))):.0f}° towards "
            f"{np.degrees(np.arctan2(east, north)) % 360:03.0f}°"
        )


def fit_variogram(places: Floats, values: Floats, rng: np.random.Generator) -> Variogram:
    """Fit a variogram to `values`, as (sample, target), at `places`, which are rows of (x, y, z) in map units.

    Several targets, such as the indicators of rock types, share one variogram.
    """
    blocks = _blocks_of_neighbours(places, rng)
    offsets = places[blocks] - places[blocks[:, :1]]
    # Lengths and values are scaled to about one, so that one start and one set of bounds suit any data.
    length = float(np.median(np.linalg.norm(offsets, axis=-1))) or 1.0
    variance = float(values.var(0).mean()) or 1e-12
    standardised = (values - values.mean(0))[blocks] / np.sqrt(variance)
    best = optimize.minimize(
        _negative_log_likelihood,
        x0=np.r_[np.log([0.15, 0.5, 0.35, 1.5, 1.5]), np.eye(3).ravel()],
        args=(offsets / length, standardised),
        method="L-BFGS-B",
        jac=True,
        bounds=[(np.log(_MIN_NUGGET), 1), (-7, 1.5), (-7, 1.5), (-3, 4), (-3, 5), *[(None, None)] * 9],
        options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-5},
    ).x
    nugget, exponential, gaussian, gaussian_scale, inverse_scale = np.exp(best[:5]).tolist()
    anisotropy = best[5:].reshape(3, 3) * inverse_scale / length
    return Variogram(nugget * variance, exponential * variance, gaussian * variance, gaussian_scale, anisotropy)


def _blocks_of_neighbours(places: Floats, rng: np.random.Generator) -> Ints:
    """Draw rows of `places`, as (block, sample). Some blocks are tight and some span many holes, to cover all lags."""
    size = min(_BLOCK_SIZE, len(places))
    count = min(_MAX_BLOCKS, 1 + 3 * (len(places) - 1) // size)
    tree = KDTree(places)
    spans = np.geomspace(size, _WIDEST_BLOCK * size, count).clip(max=len(places)).round().astype(int)
    centres = places[rng.permutation(len(places))[:count]]
    near = [np.atleast_1d(tree.query(centre, span)[1]) for centre, span in zip(centres, spans.tolist(), strict=True)]
    return np.array([rng.choice(rows, size, replace=False) for rows in near])


def _negative_log_likelihood(parameters: Floats, offsets: Floats, values: Floats) -> tuple[float, Floats]:
    """Return twice the penalised negative log likelihood for each sample, up to a constant, and its gradient.

    `parameters` are the logarithms of the nugget, the two sills, the Gaussian scale and an overall inverse scale, and
    then the nine entries of the anisotropy's shape. `offsets` is (block, sample, 3), and `values` is (block, sample,
    target).
    """
    nugget, exponential_sill, gaussian_sill, gaussian_scale, inverse_scale = np.exp(parameters[:5])
    shape = parameters[5:].reshape(3, 3)
    reduced = offsets @ shape * inverse_scale
    norms = np.square(reduced).sum(-1)
    squares = (norms[:, :, None] + norms[:, None] - 2 * reduced @ reduced.swapaxes(1, 2)).clip(min=0)
    distances = np.sqrt(squares)
    exponential = exponential_sill * np.exp(-distances.clip(max=50))
    gaussian = gaussian_sill * np.exp(-(squares / gaussian_scale**2).clip(max=50))
    covariance = exponential + gaussian + nugget * np.eye(offsets.shape[1])
    precision = np.linalg.inv(covariance)
    weighted = precision @ values
    targets = values.shape[2]
    loss = np.linalg.slogdet(covariance)[1].sum() + (weighted * values).sum() / targets

    # The chain rule, backwards: `by_x` is the derivative of the loss with respect to x.
    by_covariance = precision - weighted @ weighted.swapaxes(1, 2) / targets
    decay = exponential / (2 * distances + 1e-9) * (distances > 1e-6) + gaussian / gaussian_scale**2
    by_squares = -by_covariance * decay
    by_reduced = 4 * (by_squares.sum(2)[..., None] * reduced - by_squares @ reduced)
    by_logs = [
        nugget * np.trace(by_covariance, axis1=1, axis2=2).sum(),
        (by_covariance * exponential).sum(),
        (by_covariance * gaussian).sum(),
        2 * (by_covariance * gaussian * squares).sum() / gaussian_scale**2,
        (by_reduced * reduced).sum(),
    ]
    by_shape = inverse_scale * offsets.reshape(-1, 3).T @ by_reduced.reshape(-1, 3)

    left, singular_values, right = np.linalg.svd(shape)
    loss += _ANISOTROPY_PENALTY * np.square(np.log(singular_values)).sum()
    by_shape += _ANISOTROPY_PENALTY * (left * 2 * np.log(singular_values) / singular_values) @ right
    count = values[..., 0].size
    return 1 + loss / count, np.r_[by_logs, by_shape.ravel()] / count
