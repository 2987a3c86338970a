"""What the readings themselves say of their noise, and which of them are wild.

Rock makes strong patterns much more than weak ones, and noise makes all alike. So each pattern's amount is given the
variance `a × strength ^ b + noise`, and the three are fitted by maximum likelihood. The same variances say what each
reading should be, given all the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from ..core.arrays import Floats, Ints, Mask
from .data_space import Patterns

DECISIVE = 4.0  # the gain in log-likelihood from which the stated errors are disbelieved
WORTH_SAYING = 1.3  # times the target misfit
PLAINLY_MORE = 5.0  # times it. Less may be rough ground, so the stated errors are tried first
MARGIN = 1.15  # the estimate runs a little low, and too close a fit does more harm than too loose a one
SUSPECT = 4.0  # standard deviations
WILD = 5.0
WILD_AT_A_PEAK = 7.0  # the top of an anomaly is always hard to foresee
MEDIAN_SURPRISE = 0.6745  # of normal noise
LEAST_IN_AN_ANOMALY = 3  # neighbouring readings that stand out the same way
LEAST_OF_THE_RELIEF = 0.3  # of its neighbours' range, by which a wild reading is out
STEEPEST_FALL = 6.0  # times, of an anomaly from one of those to the next
MOST_WILD = 0.1  # of the readings
LEAST_TO_JUDGE = 30  # readings


class Noise(NamedTuple):
    variance: float  # in squared errors: the target misfit, unless the readings show that it is more
    wild: Mask
    suggested: float = 0  # the likeliest variance, even where the readings are too few to show it


def judge_noise(
    candidates: Sequence[Patterns], readings: Floats, weights: Floats, neighbours: Ints, suspected: Mask, target: float
) -> Noise:
    """`readings` are in units of their errors, less what the reference model gives.

    Divided by `weights`, neighbours can be compared. Those `suspected` before are judged again.
    The likeliest of the candidates' patterns are used.
    """
    wild = suspected.copy()
    if len(readings) < LEAST_TO_JUDGE:
        return Noise(target, wild)

    def likeliest(fixed: bool = False) -> tuple[_Spread, Floats]:
        """Also the readings, with the wild ones as it would have them."""
        fits = []
        for patterns in candidates:
            mended = np.where(wild, np.median((readings / weights)[neighbours], 1) * weights, readings)
            for _ in range(2 * wild.any()):
                mended, _ = _Spread.fitted(patterns, mended, target, fixed).mended(mended, wild)
            fits.append((_Spread.fitted(patterns, mended, target, fixed), mended))
        return max(fits, key=lambda each: each[0].likelihood)

    # The wildest hide the others, by making the noise seem large.
    fit, mended = likeliest()
    for _ in range(20):
        surprises = np.abs(fit.surprises(mended))
        usual = min(1, float(np.median(surprises[~wild])) / MEDIAN_SURPRISE)
        is_far = (surprises > SUSPECT * usual) & (surprises > surprises.max() / 2)
        suspects = is_far & (surprises >= surprises[neighbours].max(1)) & ~wild
        if not suspects.any() or (wild | suspects).mean() > MOST_WILD:
            break
        wild |= suspects
        fit, mended = likeliest()
    if wild.any():
        wild = _confirmed(fit, readings, mended, weights, wild, neighbours)
        fit, mended = likeliest()
    # Noise is in most readings. Roughness in only a few is shallow rock.
    typical = (np.median(np.abs(fit.surprises(mended))[~wild]) / MEDIAN_SURPRISE) ** 2
    if fit.noise * min(1, typical) <= WORTH_SAYING * target:
        return Noise(target, wild)
    noise = float(fit.noise * MARGIN / (1 - wild.mean()))
    is_more = noise > PLAINLY_MORE * target and fit.likelihood - likeliest(fixed=True)[0].likelihood > DECISIVE
    return Noise(noise if is_more else target, wild, noise)


class _Spread(NamedTuple):
    patterns: Patterns
    signal: Floats  # the variance of each pattern's amount that rock causes
    noise: float
    likelihood: float  # its logarithm

    @classmethod
    def fitted(cls, patterns: Patterns, readings: Floats, least: float, fixed: bool = False) -> "_Spread":
        """The noise is at least `least`, or if `fixed` exactly that."""
        squares = patterns.amounts_in(readings) ** 2
        others = len(readings) - len(squares)  # patterns too weak to have been found
        rest = max(0.0, readings @ readings - squares.sum()) if others else 0.0
        logs = np.log(patterns.strengths / patterns.strengths[-1])

        def cost(parameters: Floats) -> tuple[float, Floats]:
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
        found = (optimize.minimize(cost, start, jac=True, bounds=bounds) for start in starts)
        best = min(found, key=lambda each: each.fun)
        return cls(patterns, np.exp(best.x[0] + best.x[1] * logs), float(np.exp(best.x[2])), -best.fun)

    @property
    def _explained(self) -> Floats:
        """The share of each pattern's amount that rock causes."""
        return self.signal / (self.signal + self.noise)

    def _pulls(self, readings: Floats) -> Floats:
        """The inverse of the readings' covariance, times them."""
        return (readings - self.patterns.sum_of(self._explained * self.patterns.amounts_in(readings))) / self.noise

    def surprises(self, readings: Floats) -> Floats:
        """How far each lies from what all the others predict, in standard deviations."""
        shapes = self.patterns.shapes
        own_share = np.einsum("rp,rp,p->r", shapes, shapes, self._explained.astype(np.float32))
        return self._pulls(readings) / np.sqrt((1 - own_share).clip(min=1e-5) / self.noise)

    def mended(self, readings: Floats, wild: Mask) -> tuple[Floats, Floats]:
        """With the wild ones replaced by what the others predict. Also the standard deviation of that."""
        shapes = self.patterns.shapes[wild].astype(float)
        precision = ((1 + 1e-5) * np.eye(len(shapes)) - (shapes * self._explained) @ shapes.T) / self.noise
        covariance = np.linalg.inv(precision)
        mended = readings.copy()
        mended[wild] -= covariance @ self._pulls(readings)[wild]
        return mended, np.sqrt(np.abs(np.diag(covariance)))


def _confirmed(
    fit: _Spread, readings: Floats, mended: Floats, weights: Floats, suspects: Mask, neighbours: Ints
) -> Mask:
    """A real anomaly surprises too, but several neighbours show it, or the readings around it are restless or steep."""
    mended, deviations = fit.mended(mended, suspects)
    surprises = fit.surprises(mended)
    restlessness = np.sqrt(np.mean(surprises[neighbours] ** 2, 1)).clip(min=1)
    surprises[suspects] = (readings - mended)[suspects] / deviations
    signs = np.sign(surprises) * (suspects & (np.abs(surprises) > WILD))
    sizes = np.log(np.abs(surprises).clip(min=1))
    is_alike = np.abs(sizes[:, None] - sizes[neighbours]) < np.log(STEEPEST_FALL)
    rows, nth = np.nonzero((signs[:, None] * signs[neighbours] > 0) & is_alike)
    links = sparse.csr_array((np.ones(len(rows)), (rows, neighbours[rows, nth])), (len(readings),) * 2)
    groups = sparse.csgraph.connected_components(links, directed=False)[1]
    is_lone = np.bincount(groups)[groups] < LEAST_IN_AN_ANOMALY
    expected, offsets = mended / weights, (readings - mended) / weights
    overtopping = np.sign(offsets)[:, None] * (expected[neighbours] - expected[:, None]) > 0
    threshold = np.where(overtopping.sum(1) <= 1, WILD_AT_A_PEAK, WILD) * restlessness
    stands_out = np.abs(offsets) > LEAST_OF_THE_RELIEF * np.ptp(expected[neighbours], axis=1)
    return suspects & is_lone & stands_out & (np.abs(surprises) > threshold)
