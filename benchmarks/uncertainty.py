"""Whether errors on held-out ground are larger where the uncertainty raster is higher.

A cell's error is how far its score is from its label, with the positive and the negative ground given equal weight.
The spread is largest at middling scores, where errors are too, so the second figure compares cells of equal score.
"""

import sys
from pathlib import Path

import numpy as np
from regions import DEPOSITS, prepare

from geoselect_qgis.engine.maps.labelling.labels import NEGATIVE, POSITIVE
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.files.rasters.stack import Stack
from geoselect_qgis.workflows.label import label_occurrences
from geoselect_qgis.workflows.search import searched
from geoselect_qgis.workflows.settings import Searching, Training


def parts(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Numbers the cells into `count` parts of equal weight, from the lowest values up."""
    order, numbers = np.argsort(values), np.empty(len(values), int)
    numbers[order] = np.minimum(count - 1, count * weights[order].cumsum() / weights.sum())
    return numbers


for name in sys.argv[2:] or [*DEPOSITS, "shape"]:
    folder = Path(sys.argv[1]) / name
    deposits = prepare(name, folder)
    label_occurrences(folder / "stack.tif", deposits, folder / "labels.tif")
    found, labels = searched(
        Stack(folder / "stack.tif"), folder / "labels.tif", Searching(), Training(), 0, False, SILENT
    )
    cells = np.isin(labels.classes, (POSITIVE, NEGATIVE)) & ~np.isnan(found.held_out[0])
    (scores, spreads, _), positive = found.held_out[:, cells], labels.classes[cells] == POSITIVE
    weights, errors = np.where(positive, 1 / positive.sum(), 1 / (~positive).sum()), np.abs(positive - scores)
    bands, within = parts(scores, weights, 20), np.empty(len(scores), int)
    for band in range(20):
        within[bands == band] = parts(spreads[bands == band], weights[bands == band], 3)
    print(name)
    for title, thirds in (("all cells", parts(spreads, weights, 3)), ("at equal score", within)):
        means = np.bincount(thirds, weights * errors) / np.bincount(thirds, weights)
        print(f"  Mean error by third of uncertainty, {title}: {means.round(3)}", flush=True)
