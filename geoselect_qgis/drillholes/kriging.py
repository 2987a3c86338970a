"""Kriging from the nearest samples, with top cuts and calibrated intervals.

Kriging from the nearest samples. Places that lie close together share them, and so share one solution.

Kriging's variance knows only where the samples are. Errors on hidden holes show how it grows with the grade.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree, distance

from ..core.arrays import Floats, Ints
from ..core.progress import SILENT, Progress
from .variogram import Variogram, fit_variogram

NEIGHBOURS = 64
BOX_SHARE = 0.4  # a box's edge, against the distance from its centre to the farthest of its neighbours
HALVINGS = 4
DRIFT = 0.25
DECLUSTERING_BOXES = 6  # along the drilling's longest side
CHUNK = 250_000

SAMPLES_IN_A_BIN = 60

TAIL = 0.02  # of the samples
BREAK = 1.15  # one grade against the next below it
LEAST_SAMPLES = 50


@dataclass(frozen=True)
class Kriging:
    """Of (sample, target) `values` at rows of (x, y, z).

    `drift` is the variance of a neighbourhood's mean about `mean`, as a share of the sill. With none this is simple
    kriging, and with an infinite one it is ordinary kriging.
    """

    variogram: Variogram
    places: Floats
    values: Floats
    drift: float = math.inf
    mean: Floats | float = 0.0

    @classmethod
    def fit(cls, places: Floats, values: Floats, rng: np.random.Generator) -> "Kriging":
        """Nearly ordinary kriging. The mean of a few holes is noisy, so it leans on the declustered mean of all."""
        return cls(fit_variogram(places, values, rng), places, values, DRIFT, declustered_mean(places, values))

    def __call__(self, wanted: Floats, progress: Progress = SILENT) -> tuple[Floats, Floats]:
        """The estimate (place, target), and each place's variance about it, which includes the nugget."""
        estimates = np.empty((len(wanted), self.values.shape[1]))
        variances = np.empty(len(wanted))
        for start, part in progress.each(range(0, len(wanted), CHUNK)):
            stretched = self._stretched(wanted[start : start + CHUNK])
            done = 0
            for count, (rows, near) in enumerate(self._boxes(stretched)):
                estimates[start + rows], variances[start + rows] = self._solve(stretched[rows], near)
                done += len(rows)
                if count % 200 == 0:
                    part.update(done / len(stretched))
        return estimates, variances

    def _stretched(self, places: Floats) -> Floats:
        return (places - self.places[0]) @ self.variogram.stretch

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._stretched(self.places))

    def _nearest(self, stretched: Floats) -> tuple[Floats, Ints]:
        return self._tree.query(stretched, range(1, min(NEIGHBOURS, len(self.places)) + 1))

    @cached_property
    def _largest_edge(self) -> float:
        some = self._tree.data[:: len(self.places) // 500 + 1]
        return BOX_SHARE * float(np.median(self._nearest(some)[0][:, -1])) or 1.0

    def _boxes(self, stretched: Floats) -> Iterator[tuple[Ints, Ints]]:
        """The rows in each box, and its neighbours. The boxes are fixed in space, and halved where samples crowd."""
        rows = np.arange(len(stretched))
        if len(self.places) <= NEIGHBOURS:
            yield from ((part, np.arange(len(self.places))) for part in np.array_split(rows, len(rows) // 4096 + 1))
            return
        for halving in range(HALVINGS + 1):
            edge = self._largest_edge / 2**halving
            corners = np.floor(stretched[rows] / edge)
            order = np.lexsort(corners.T)
            rows, corners = rows[order], corners[order]
            starts = np.flatnonzero(np.r_[True, np.diff(corners, axis=0).any(1)])
            ends = np.r_[starts[1:], len(rows)]
            distances, near = self._nearest((corners[starts] + 0.5) * edge)
            small_enough = (edge <= 1.5 * BOX_SHARE * distances[:, -1]) | (halving == HALVINGS)
            yield from ((rows[starts[box] : ends[box]], near[box]) for box in np.flatnonzero(small_enough))
            rows = rows[np.repeat(~small_enough, ends - starts)]
            if not len(rows):
                return

    def _solve(self, stretched: Floats, near: Ints) -> tuple[Floats, Floats]:
        known = self._tree.data[near]
        among = self.variogram.covariance(distance.cdist(known, known))
        np.fill_diagonal(among, self.variogram.sill)
        whitening = lapack.dtrtri(np.linalg.cholesky(among), lower=True)[0]
        towards = self.variogram.covariance(distance.cdist(stretched, known)) @ whitening.T
        values = whitening @ (self.values[near] - self.mean)
        estimates = towards @ values
        variances = self.variogram.sill - np.square(towards).sum(1)
        if self.drift:
            ones = whitening.sum(1)
            weight_left = 1 - towards @ ones  # which goes to the neighbourhood's mean
            certainty = ones @ ones + 1 / (self.drift * self.variogram.sill)
            estimates += weight_left[:, None] * (ones @ values) / certainty
            variances += weight_left**2 / certainty
        return estimates + self.mean, variances


def declustered_mean(places: Floats, values: Floats) -> Floats:
    """Each drilled box of ground counts once, since holes crowd where the grade is high."""
    edge = np.ptp(places, axis=0).max() / DECLUSTERING_BOXES or 1
    _, boxes, counts = np.unique((places - places.min(0)) // edge, axis=0, return_inverse=True, return_counts=True)
    return np.average(values, 0, 1 / counts[boxes.ravel()])


def inverse_distance(kriging: Kriging, wanted: Floats, power: float, neighbours: int) -> Floats:
    """From the same samples, with the same anisotropy."""
    stretch = kriging.variogram.stretch
    count = min(neighbours, len(kriging.places))
    distances, near = KDTree(kriging.places @ stretch).query(wanted @ stretch, range(1, count + 1))
    weights = distances.clip(min=1e-6) ** -power
    return (weights[..., None] * kriging.values[near]).sum(1) / weights.sum(1, keepdims=True)


def possible(estimates: Floats, observed: Floats) -> Floats:
    """Kriging's negative weights can overshoot: a grade is held to the range seen, and shares to a sum of one."""
    if estimates.shape[1] == 1:
        return estimates.clip(observed.min(), observed.max())
    shares = estimates.clip(min=1e-6)
    return shares / shares.sum(1, keepdims=True)


def bins_by_grade(predicted: Floats) -> list[np.ndarray]:
    return np.array_split(np.argsort(predicted), int(np.clip(len(predicted) // SAMPLES_IN_A_BIN, 1, 8)))


@dataclass(frozen=True)
class ErrorScale:
    """The squared error on hidden holes as a multiple of the variance that was claimed, by predicted grade."""

    grades: Floats
    factors: Floats

    @classmethod
    def learn(cls, predicted: Floats, claimed: Floats, observed: Floats) -> "ErrorScale":
        """From one value for each hidden composite."""
        bins = bins_by_grade(predicted)
        errors = np.square(predicted - observed)
        factors = np.array([errors[rows].sum() / claimed[rows].sum() for rows in bins])
        overall = errors.sum() / claimed.sum()
        return cls(np.array([predicted[rows].mean() for rows in bins]), np.maximum(factors, overall / 50))

    def deviation(self, predicted: Floats, claimed: Floats) -> Floats:
        return np.sqrt(np.interp(predicted, self.grades, self.factors) * claimed)


def suggested_top_cut(grades: Floats) -> float | None:
    """The grade at which the upper tail first breaks up, or None if it holds together."""
    tail = np.sort(grades)[-max(2, round(TAIL * len(grades))) :]
    if len(grades) < LEAST_SAMPLES or grades.min() < 0:
        return None
    breaks = np.flatnonzero((tail[1:] > BREAK * tail[:-1]) & (tail[:-1] > 0))
    return float(tail[breaks[0]]) if len(breaks) else None


def nearest_neighbour(places: Floats, targets: Floats, wanted: Floats) -> Floats:
    """From (sample, target) at rows of (x, y, z) to the same at the `wanted` rows."""
    return targets[KDTree(places).query(wanted)[1]]


def kriging(places: Floats, targets: Floats, wanted: Floats, rng: np.random.Generator) -> Floats:
    """As 'Krige samples' does it."""
    return possible(Kriging.fit(places, targets, rng)(wanted)[0], targets)
