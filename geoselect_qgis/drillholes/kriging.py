"""Kriging in a moving search neighbourhood, and the simpler estimators that it is compared with.

See Isaaks and Srivastava (1989) for simple and ordinary kriging, cell declustering and inverse distance weighting.
Grades are kriged directly, and rock types as indicators (Journel, 1983).

Places that lie close together are grouped into a box, and share the neighbourhood of its centre. One kriging system is
then solved for each box and not for each place, which is what makes a large volume quick.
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

_MAX_NEIGHBOURS = 64  # samples in a search neighbourhood
_BOX_SHARE = 0.4  # a box's edge, as a share of the distance from its centre to the farthest of its neighbours
_MAX_HALVINGS = 4  # of a box, where samples crowd
_PRIOR_VARIANCE = 0.25  # of the local mean about the declustered one, as a share of the sill
_DECLUSTERING_CELLS = 6  # along the longest side of the drilling
_CHUNK = 250_000  # places that are estimated at once


@dataclass(frozen=True)
class Kriging:
    """Point kriging of `values`, as (sample, target), at `places`, which are rows of (x, y, z) in map units.

    The local mean has a Gaussian prior, as in Bayesian kriging (Omre, 1987). Its `prior_variance` is a share of the
    sill. With zero this is simple kriging about `prior_mean`, and with infinity it is ordinary kriging.
    """

    variogram: Variogram
    places: Floats
    values: Floats
    prior_variance: float = math.inf
    prior_mean: Floats | float = 0.0

    @classmethod
    def fit(
        cls, places: Floats, values: Floats, rng: np.random.Generator, variogram: Variogram | None = None
    ) -> "Kriging":
        """Set up nearly ordinary kriging, with a variogram fitted to the samples unless one is given.

        The mean of the few holes in a neighbourhood is noisy, so it is shrunk towards the declustered mean of all.
        """
        variogram = variogram or fit_variogram(places, values, rng)
        return cls(variogram, places, values, _PRIOR_VARIANCE, _declustered_mean(places, values))

    def predict(self, wanted: Floats, progress: Progress = SILENT) -> tuple[Floats, Floats]:
        """Return the estimate, as (place, target), and the kriging variance at each row of (x, y, z) in `wanted`.

        The variance includes the nugget, so it is that of the error in predicting a sample.
        """
        estimates = np.empty((len(wanted), self.values.shape[1]))
        variances = np.empty(len(wanted))
        for start, part in progress.each(range(0, len(wanted), _CHUNK)):
            reduced = self._reduced(wanted[start : start + _CHUNK])
            done = 0
            for count, (rows, near) in enumerate(self._boxes(reduced)):
                estimates[start + rows], variances[start + rows] = self._solve(reduced[rows], near)
                done += len(rows)
                if count % 200 == 0:
                    part.update(done / len(reduced))
        return estimates, variances

    def _reduced(self, places: Floats) -> Floats:
        """Transform map coordinates to the space in which the variogram is isotropic."""
        return (places - self.places[0]) @ self.variogram.anisotropy

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._reduced(self.places))

    def _nearest(self, reduced: Floats) -> tuple[Floats, Ints]:
        return self._tree.query(reduced, range(1, min(_MAX_NEIGHBOURS, len(self.places)) + 1))

    @cached_property
    def _largest_edge(self) -> float:
        subsample = self._tree.data[:: len(self.places) // 500 + 1]
        return _BOX_SHARE * float(np.median(self._nearest(subsample)[0][:, -1])) or 1.0

    def _boxes(self, reduced: Floats) -> Iterator[tuple[Ints, Ints]]:
        """Yield the rows of the places in each box, and the rows of the samples in its search neighbourhood.

        The boxes are fixed in space, so a place's estimate does not depend on which other places are asked for.
        """
        rows = np.arange(len(reduced))
        if len(self.places) <= _MAX_NEIGHBOURS:
            yield from ((part, np.arange(len(self.places))) for part in np.array_split(rows, len(rows) // 4096 + 1))
            return
        for halving in range(_MAX_HALVINGS + 1):
            edge = self._largest_edge / 2**halving
            corners = np.floor(reduced[rows] / edge)
            order = np.lexsort(corners.T)
            rows, corners = rows[order], corners[order]
            starts = np.flatnonzero(np.r_[True, np.diff(corners, axis=0).any(1)])
            ends = np.r_[starts[1:], len(rows)]
            distances, near = self._nearest((corners[starts] + 0.5) * edge)
            small_enough = (edge <= 1.5 * _BOX_SHARE * distances[:, -1]) | (halving == _MAX_HALVINGS)
            yield from ((rows[starts[box] : ends[box]], near[box]) for box in np.flatnonzero(small_enough))
            rows = rows[np.repeat(~small_enough, ends - starts)]
            if not len(rows):
                return

    def _solve(self, reduced: Floats, near: Ints) -> tuple[Floats, Floats]:
        """Return the estimates and kriging variances at some places that share the neighbourhood `near`."""
        known = self._tree.data[near]
        covariances = self.variogram.covariance(distance.cdist(known, known))
        np.fill_diagonal(covariances, self.variogram.sill)
        # With the covariances whitened by their Cholesky factor, each solve is a plain product.
        whitening = lapack.dtrtri(np.linalg.cholesky(covariances), lower=True)[0]
        cross_covariances = self.variogram.covariance(distance.cdist(reduced, known)) @ whitening.T
        values = whitening @ (self.values[near] - self.prior_mean)
        estimates = cross_covariances @ values
        variances = self.variogram.sill - np.square(cross_covariances).sum(1)
        if self.prior_variance:
            ones = whitening.sum(1)
            mean_weight = 1 - cross_covariances @ ones  # which goes to the local mean
            mean_precision = ones @ ones + 1 / (self.prior_variance * self.variogram.sill)
            estimates += mean_weight[:, None] * (ones @ values) / mean_precision
            variances += mean_weight**2 / mean_precision
        return estimates + self.prior_mean, variances


def _declustered_mean(places: Floats, values: Floats) -> Floats:
    """Return each target's mean by cell declustering, since holes crowd where the grade is high."""
    edge = np.ptp(places, axis=0).max() / _DECLUSTERING_CELLS or 1
    _, cells, counts = np.unique((places - places.min(0)) // edge, axis=0, return_inverse=True, return_counts=True)
    return np.average(values, 0, 1 / counts[cells.ravel()])


def clip_to_data_range(estimates: Floats, observed: Floats) -> Floats:
    """Clip (place, target) estimates to what can be, since negative kriging weights can make them overshoot.

    A grade is held to the range of `observed`. Indicators get the order relation correction: they are made positive,
    and scaled to add up to one.
    """
    if estimates.shape[1] == 1:
        return estimates.clip(observed.min(), observed.max())
    shares = estimates.clip(min=1e-6)
    return shares / shares.sum(1, keepdims=True)


def inverse_distance(kriging: Kriging, wanted: Floats, power: float, neighbours: int) -> Floats:
    """Estimate (place, target) by inverse distance weighting, with the samples and anisotropy of `kriging`.

    Each row of (x, y, z) in `wanted` takes its nearest `neighbours`, with weights of distance to the minus `power`.
    """
    anisotropy = kriging.variogram.anisotropy
    count = min(neighbours, len(kriging.places))
    distances, near = KDTree(kriging.places @ anisotropy).query(wanted @ anisotropy, range(1, count + 1))
    weights = distances.clip(min=1e-6) ** -power
    return (weights[..., None] * kriging.values[near]).sum(1) / weights.sum(1, keepdims=True)


def nearest_neighbour(places: Floats, targets: Floats, wanted: Floats) -> Floats:
    """Return (place, target): the `targets` of the sample nearest to each row of (x, y, z) in `wanted`."""
    return targets[KDTree(places).query(wanted)[1]]
