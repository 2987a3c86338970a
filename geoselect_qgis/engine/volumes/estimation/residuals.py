"""What makes a model honour the holes: its residuals, kriged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats, Ints, generator
from ...progress import Progress
from ..kriging.local import Kriging, possible
from ..kriging.variogram import fit_variogram
from .composites import Composites
from .procedure import Learnt, Procedure

FAMILIAR_SHARE = 0.95  # of hidden composites, whose distance from the drilled properties sets what is familiar


@dataclass(frozen=True)
class Drilled:
    """The properties along the holes."""

    columns: Ints  # of the table of features
    properties: Floats  # (composite, property)
    familiar: float  # the farthest from those that the holdout vouches for, in standard deviations

    @cached_property
    def _spreads(self) -> Floats:
        return self.properties.std(0).clip(min=1e-9)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.properties / self._spreads)

    def distances(self, properties: Floats) -> Floats:
        return self._tree.query(properties / self._spreads)[0]

    def strangeness(self, properties: Floats) -> Floats:
        """From 0 for rock like some that was drilled, towards 1 for rock that is far from any."""
        return 1 - np.exp(-np.square((self.distances(properties) - self.familiar).clip(min=0) / (self.familiar + 0.5)))


@dataclass(frozen=True)
class Residuals:
    trust: float  # from 0 to 1: how much of the model's departure from the mean is kept
    observed: Floats  # (composite, target)
    kriging: Kriging
    drilled: Drilled

    def __call__(
        self, places: Floats | None, properties: Floats, mean: Floats, disagreement: Floats
    ) -> tuple[Floats, Floats]:
        """From the ensemble's `mean` and `disagreement` to the estimate (place, target), and each place's variance.

        Without `places`, the ground is taken to be far from every hole.
        """
        variogram = self.kriging.variogram
        residuals, variances = (0, np.full(len(mean), variogram.sill)) if places is None else self.kriging(places)
        unknown = ((variances - variogram.nugget) / (variogram.sill - variogram.nugget)).clip(0, 1)  # 0 at a hole
        strange = self.trust * self.drilled.strangeness(properties) * unknown
        estimates = possible(_trend(mean, self.observed, self.trust) + residuals, self.observed)
        if mean.shape[1] > 1:  # a rock type's doubt is in its probabilities
            estimates += strange[:, None] * (self.observed.mean(0) - estimates) / 2
        return estimates, variances + unknown * self.trust**2 * disagreement.mean(1) + strange * self.observed.var()


def _trend(mean: Floats, observed: Floats, trust: float) -> Floats:
    return trust * mean + (1 - trust) * observed.mean(0)


def learn_residuals(
    procedure: Procedure, learnt: Learnt, composites: Composites, progress: Progress
) -> Residuals | None:
    """From the procedure's holes alone. None for a recipe that leaves its residuals as they are."""
    if learnt.guesses is None:
        return None
    rng = generator(procedure.table.seed, "residuals", procedure.fold)
    checked, guesses = procedure.checked, learnt.guesses
    places, targets = composites.places[checked], composites.targets[checked]
    trust = _slope(guesses - guesses.mean(0), targets - targets.mean(0))
    for _ in progress.each(range(2)):  # the variogram depends on the trust, and the trust on the variogram
        variogram = fit_variogram(places, targets - trust * guesses, rng)
        if len(procedure.splits) > 1:
            both = Kriging(variogram, places, np.hstack([guesses, targets]) - np.tile(targets.mean(0), 2), 0)
            trust = _slope(*np.hsplit(_missed_by_kriging(both, procedure), 2))
    features = procedure.table.features[procedure.rows]
    observed = composites.targets[procedure.rows]
    # The variogram is of errors on hidden holes. What is kriged is what the final model misses, so that the sum fits.
    fitted = learnt.ensemble(features[:, learnt.ensemble.columns])[0]
    kriging = Kriging(variogram, composites.places[procedure.rows], observed - _trend(fitted, observed, trust), 0)
    return Residuals(trust, observed, kriging, _drilled(procedure))


def _slope(model: Floats, observed: Floats) -> float:
    return float(np.clip((model * observed).sum() / (np.square(model).sum() + 1e-300), 0, 1))


def _missed_by_kriging(kriging: Kriging, procedure: Procedure) -> Floats:
    """At each checked composite, from the holes of the other folds. The geophysics is trusted for what it adds to "
    "those."""
    missed = []
    for split in procedure.splits:
        hidden = np.isin(procedure.checked, split.test)
        others = replace(kriging, places=kriging.places[~hidden], values=kriging.values[~hidden])
        missed.append(kriging.values[hidden] - others(kriging.places[hidden])[0])
    return np.concatenate(missed)


def _drilled(procedure: Procedure) -> Drilled:
    columns = np.array(procedure.of_kind("property"))
    properties = procedure.table.features[:, columns].astype(float)
    apart = [Drilled(columns, properties[each.train], 0).distances(properties[each.test]) for each in procedure.splits]
    return Drilled(columns, properties[procedure.rows], float(np.quantile(np.concatenate(apart), FAMILIAR_SHARE)))
