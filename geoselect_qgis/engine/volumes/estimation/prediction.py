"""A trained model, and the volumes that it predicts, a level at a time."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...execution.portable import portable
from ...progress import Progress
from ..kriging.calibration import ErrorScale, bins_by_grade
from ..spectral.features import FeatureSet, Transform, summarise
from .ensemble import Ensemble
from .residuals import Residuals

CHUNK = 32768
SAME_GROUND = 0.4  # the least rank correlation of the properties along the holes with those that were learnt from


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
