"""A trained model with its kriged residuals, and the volumes that it predicts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ...core.arrays import Floats, Ints, generator
from ...core.errors import InputError
from ...core.portable import portable
from ...core.progress import Progress
from ..composites import Composites
from ..kriging import ErrorScale, Kriging, bins_by_grade, possible
from ..variogram import fit_variogram
from .features import FeatureSet, Transform, summarise
from .learners import Ensemble
from .procedure import Learnt, Procedure

FAMILIAR_SHARE = 0.95  # of hidden composites, whose distance from the drilled properties sets what is familiar

CHUNK = 32768
SAME_GROUND = 0.4  # the least rank correlation of the properties along the holes with those that were learnt from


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


@dataclass(frozen=True)
class ErrorCurve:
    """The part of the squared error on unseen holes that the members' disagreement misses, by predicted grade."""

    grades: Floats
    variances: Floats

    @classmethod
    def learn(cls, predicted: Floats, disagreement: Floats, observed: Floats) -> "ErrorCurve":
        """From one value for each hidden composite. `disagreement` is the variance among the members."""
        bins = bins_by_grade(predicted)
        columns = (predicted, np.square(predicted - observed), disagreement)
        grades, errors, seen = (np.array([values[rows].mean() for rows in bins]) for values in columns)
        return cls(grades, np.maximum(errors - seen, errors / 4))

    def deviation(self, predicted: Floats, disagreement: Floats) -> Floats:
        return np.sqrt(np.interp(predicted, self.grades, self.variances) + disagreement)


@dataclass(frozen=True)
class VolumeModel:
    field: str
    classes: dict[int, str]  # empty for a grade
    transform: Transform
    cell_size: tuple[float, float]
    ensemble: Ensemble
    errors: ErrorCurve | ErrorScale  # the latter where residuals are kriged
    seed: int
    residuals: Residuals | None = None


@portable("pywt")
def predict_cells(model: VolumeModel, source: FeatureSet, probabilities: bool, progress: Progress) -> Floats:
    """(volume, level, row, column): the prediction, its uncertainty, and then if wanted each rock type's probability.

    The model's own transform is used, so any features file with the same properties and cell size will do.
    """
    transform = model.transform
    available = source.transform.scaling.names
    if missing := [name for name in transform.scaling.names if name not in available]:
        raise InputError(f"The model needs the property '{missing[0]}', and the features have {', '.join(available)}.")
    if not np.allclose(source.mesh.cell_size, model.cell_size, rtol=0.02):
        sizes = (" × ".join(f"{side:g}" for side in each[::-1]) for each in (model.cell_size, source.mesh.cell_size))
        raise InputError("The model was trained on cells of {}, and the features have cells of {}.".format(*sizes))
    order = [available.index(name) for name in transform.scaling.names]
    residuals = model.residuals
    elsewhere = bool(residuals and _is_other_ground(residuals, source, order))
    if elsewhere:
        progress.warn("The properties along the model's holes are not those that it learnt, so the holes are not used.")
    wanted = np.union1d(model.ensemble.columns, residuals.drilled.columns) if residuals else model.ensemble.columns
    codes = np.array(list(model.classes))
    volumes = np.full((2 + probabilities * len(codes), *source.mesh.shape), np.nan, np.float32)
    for level, part in progress.each(range(source.mesh.shape[0])):
        layers = source.values[level, order]
        rows, columns = np.nonzero(~np.isnan(layers).any(0))
        summaries = summarise(layers, transform.scaling, transform.wavelets, model.cell_size)
        for start, _ in part.each(range(0, len(rows), CHUNK)):
            cells = rows[start : start + CHUNK], columns[start : start + CHUNK]
            features = transform(summaries[cells], wanted)
            mean, variance = model.ensemble(features[:, np.isin(wanted, model.ensemble.columns)])
            if residuals:
                flat = np.ravel_multi_index((np.full(len(mean), level), *cells), source.mesh.shape)
                places = None if elsewhere else source.mesh.centres(flat)
                mean, claimed = residuals(
                    places, features[:, np.isin(wanted, residuals.drilled.columns)], mean, variance
                )
                variance = claimed[:, None]
            if model.classes:
                results = [codes[mean.argmax(1)], 1 - mean.max(1), *mean.T]
            else:
                results = [mean[:, 0], model.errors.deviation(mean[:, 0], variance[:, 0])]
            for volume, values in zip(volumes, results, strict=False):
                volume[level][cells] = values
    return volumes


def _is_other_ground(residuals: Residuals, source: FeatureSet, order: list[int]) -> bool:
    """Two local grids can share coordinates, and one's holes say nothing of the other."""
    from scipy import stats  # slow to load

    cells = source.mesh.cells_at(residuals.kriging.places)
    levels, rows, columns = np.unravel_index(cells.clip(min=0), source.mesh.shape)
    here = source.values[levels, :, rows, columns][:, order]
    inside = (cells >= 0) & ~np.isnan(here).any(1)
    if inside.sum() < 10:
        return False
    ranks = [
        stats.rankdata(each[inside], axis=0) - (inside.sum() + 1) / 2 for each in (here, residuals.drilled.properties)
    ]
    return bool((ranks[0] * ranks[1]).sum() < SAME_GROUND * np.linalg.norm(ranks[0]) * np.linalg.norm(ranks[1]))
