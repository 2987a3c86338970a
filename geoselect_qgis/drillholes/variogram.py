"""An anisotropic variogram, fitted by the likelihood of small sets of neighbouring samples."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints

SETS = 36
SET_SIZE = 64
WIDEST = 32  # a set is drawn from up to so many times its own number of neighbours
LEAST_NUGGET = 2e-3  # of the variance: without one, close samples that differ make the estimate swing
ISOTROPY = 60.0  # how firmly the three ranges are held alike: most close pairs lie down holes, and say little across
MOST_STEPS = 60


@dataclass(frozen=True)
class Variogram:
    """A nugget, an exponential structure and a Gaussian one. Sills are in the samples' unit, squared.

    `stretch` turns a row of (x, y, z) into a space where the exponential structure decays as exp(-distance).
    """

    nugget: float
    rough_sill: float
    smooth_sill: float
    smooth_scale: float  # the Gaussian structure's, in that space
    stretch: Floats  # (3, 3)

    @property
    def sill(self) -> float:
        return self.nugget + self.rough_sill + self.smooth_sill

    def covariance(self, distances: Floats) -> Floats:
        """Of two different samples, so far apart in the stretched space."""
        smooth = np.exp(-np.minimum(np.square(distances / self.smooth_scale), 50))
        return self.rough_sill * np.exp(-distances) + self.smooth_sill * smooth

    def axes(self) -> tuple[Floats, Floats]:
        """Unit rows of (east, north, up), the most continuous first, and the range along each in map units.

        At the range, a twentieth of the covariance is left.
        """
        directions, steepness, _ = np.linalg.svd(self.stretch)
        left = 0.05 * (self.sill - self.nugget)
        reach = optimize.brentq(lambda at: self.covariance(np.array(at)) - left, 0, 4 + 2 * self.smooth_scale)
        return directions.T[::-1], reach / steepness[::-1]

    def in_words(self) -> str:
        directions, ranges = self.axes()
        east, north, up = directions[0] * (-1 if directions[0, 2] > 0 else 1)
        return (
            f"a nugget of {self.nugget / self.sill:.0%}, and ranges of {ranges[0]:,.0f}, {ranges[1]:,.0f} and "
            f"{ranges[2]:,.0f}. The longest plunges {np.degrees(np.arcsin(min(1, -up))):.0f}° towards "
            f"{np.degrees(np.arctan2(east, north)) % 360:03.0f}°"
        )


def fit_variogram(places: Floats, values: Floats, rng: np.random.Generator) -> Variogram:
    """From rows of (x, y, z) and (sample, target). Several targets, such as rock types' shares, get one between "
    "them."""
    sets = _sets_of_neighbours(places, rng)
    offsets = places[sets] - places[sets[:, :1]]
    size = float(np.median(np.linalg.norm(offsets, axis=-1))) or 1.0
    variance = float(values.var(0).mean()) or 1e-12
    standard = (values - values.mean(0))[sets] / np.sqrt(variance)
    start = np.r_[np.log([0.15, 0.5, 0.35, 1.5, 1.5]), np.eye(3).ravel()]
    bounds = [(np.log(LEAST_NUGGET), 1), (-7, 1.5), (-7, 1.5), (-3, 4), (-3, 5), *[(None, None)] * 9]
    best = optimize.minimize(
        _misfit, start, (offsets / size, standard), "L-BFGS-B", True, bounds=bounds,
        options={"maxiter": MOST_STEPS, "ftol": 1e-5},
    ).x  # fmt: skip
    nugget, rough, smooth, smooth_scale, steepness = np.exp(best[:5]).tolist()
    stretch = best[5:].reshape(3, 3) * steepness / size
    return Variogram(nugget * variance, rough * variance, smooth * variance, smooth_scale, stretch)


def _sets_of_neighbours(places: Floats, rng: np.random.Generator) -> Ints:
    """(set, sample). Some are tight and some span many holes, so that short and long distances both have a say."""
    size = min(SET_SIZE, len(places))
    count = min(SETS, 1 + 3 * (len(places) - 1) // size)
    tree = KDTree(places)
    spans = np.geomspace(size, WIDEST * size, count).clip(max=len(places)).round().astype(int)
    centres = places[rng.permutation(len(places))[:count]]
    near = [np.atleast_1d(tree.query(centre, span)[1]) for centre, span in zip(centres, spans.tolist(), strict=True)]
    return np.array([rng.choice(rows, size, replace=False) for rows in near])


def _misfit(parameters: Floats, offsets: Floats, values: Floats) -> tuple[float, Floats]:
    """Twice the negative log likelihood of (set, sample, target), and its gradient."""
    nugget, rough_sill, smooth_sill, smooth_scale, steepness = np.exp(parameters[:5])
    shape = parameters[5:].reshape(3, 3)
    stretched = offsets @ shape * steepness
    lengths = np.square(stretched).sum(-1)
    squares = (lengths[:, :, None] + lengths[:, None] - 2 * stretched @ stretched.swapaxes(1, 2)).clip(min=0)
    distances = np.sqrt(squares)
    rough = rough_sill * np.exp(-distances.clip(max=50))
    smooth = smooth_sill * np.exp(-(squares / smooth_scale**2).clip(max=50))
    covariance = rough + smooth + nugget * np.eye(offsets.shape[1])
    inverse = np.linalg.inv(covariance)
    weighted = inverse @ values
    targets = values.shape[2]
    misfit = np.linalg.slogdet(covariance)[1].sum() + (weighted * values).sum() / targets
    by_covariance = inverse - weighted @ weighted.swapaxes(1, 2) / targets
    by_squares = -by_covariance * (rough / (2 * distances + 1e-9) * (distances > 1e-6) + smooth / smooth_scale**2)
    by_stretched = 4 * (by_squares.sum(2)[..., None] * stretched - by_squares @ stretched)
    by_logs = [
        nugget * np.trace(by_covariance, axis1=1, axis2=2).sum(),
        (by_covariance * rough).sum(),
        (by_covariance * smooth).sum(),
        2 * (by_covariance * smooth * squares).sum() / smooth_scale**2,
        (by_stretched * stretched).sum(),
    ]
    by_shape = steepness * offsets.reshape(-1, 3).T @ by_stretched.reshape(-1, 3)
    left, sizes, right = np.linalg.svd(shape)
    misfit += ISOTROPY * np.square(np.log(sizes)).sum()
    by_shape += ISOTROPY * (left * 2 * np.log(sizes) / sizes) @ right
    count = values[..., 0].size
    return 1 + misfit / count, np.r_[by_logs, by_shape.ravel()] / count
