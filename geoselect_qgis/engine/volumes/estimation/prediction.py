"""A trained model, and the volumes that it predicts, a level at a time."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...execution.portable import portable
from ...progress import Progress
from ..spectral.features import FeatureSet, Transform, summarise
from .ensemble import Ensemble

CHUNK = 32768
SAMPLES_IN_A_BIN = 60


@dataclass(frozen=True)
class ErrorCurve:
    """The part of the squared error on unseen holes that the members' disagreement misses, by predicted grade."""

    grades: Floats
    variances: Floats

    @classmethod
    def learn(cls, predicted: Floats, disagreement: Floats, observed: Floats) -> "ErrorCurve":
        """From one value for each hidden composite. `disagreement` is the variance among the members."""
        bins = np.array_split(np.argsort(predicted), int(np.clip(len(predicted) // SAMPLES_IN_A_BIN, 1, 8)))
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
    errors: ErrorCurve
    seed: int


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
    codes = np.array(list(model.classes))
    volumes = np.full((2 + probabilities * len(codes), *source.mesh.shape), np.nan, np.float32)
    for level, part in progress.each(range(source.mesh.shape[0])):
        layers = source.values[level, order]
        rows, columns = np.nonzero(~np.isnan(layers).any(0))
        summaries = summarise(layers, transform.scaling, transform.wavelets, model.cell_size)
        for start, _ in part.each(range(0, len(rows), CHUNK)):
            cells = rows[start : start + CHUNK], columns[start : start + CHUNK]
            mean, variance = model.ensemble(transform(summaries[cells], model.ensemble.columns))
            if model.classes:
                results = [codes[mean.argmax(1)], 1 - mean.max(1), *mean.T]
            else:
                results = [mean[:, 0], model.errors.deviation(mean[:, 0], variance[:, 0])]
            for volume, values in zip(volumes, results, strict=False):
                volume[level][cells] = values
    return volumes
