"""How far a stack lies outside what a model was trained on."""

from itertools import product

import numpy as np

from ..engine.arrays import Floats, Window
from ..engine.errors import InputError
from ..engine.evidence.resampling import Scale, scaled_shape
from ..engine.maps.model import Model
from ..engine.progress import Progress
from ..files.rasters.stack import Stack

BLOCKS_ACROSS = 6  # that are read beforehand, to judge the layers' ranges
BLOCK = 64  # working cells
SAMPLE_CELLS = 20_000  # of the whole map, for the share that is extrapolated
FAMILIAR = 0.9  # applicability: it is 1 for all but a thousandth of each group's training cells


def note_absent_classes(stack: Stack, model: Model, progress: Progress) -> None:
    if absent := [layer.name for layer in model.layers if stack.lacks(layer)]:
        progress.warn(f"These classes do not occur here, and are zero: {', '.join(absent)}.")


def check_ranges(stack: Stack, model: Model, scale: Scale, extrapolate: bool, progress: Progress) -> None:
    """Refuse a layer that lies almost wholly outside its training range, or with `extrapolate`, only warn of it."""
    if model.applicability is None:
        return
    height, width = scaled_shape(stack.grid.shape, scale)
    blocks = list(product(_spaced(height), _spaced(width)))
    pieces = [stack.read_working(model.layers, block, scale, part) for block, part in progress.each(blocks)]
    sample = np.concatenate([piece.reshape(len(piece), -1) for piece in pieces], 1)
    problems = [
        f"'{model.layers[index].name}' runs from {met[0]:,.6g} to {met[1]:,.6g}, and ran from {trained[0]:,.6g} to "
        f"{trained[1]:,.6g} in training."
        for index, (trained, met) in model.applicability.foreign_layers(sample).items()
        if index not in model.muted
    ]
    if problems and not extrapolate:
        more = f" So do {len(problems) - 5} more." if len(problems) > 5 else ""
        raise InputError(
            f"{' '.join(problems[:5])}{more} Check the unit and the datum, or set EXTRAPOLATE to map it as it is."
        )
    for problem in problems:
        progress.warn(problem)


def _spaced(size: int) -> list[slice]:
    if size <= BLOCKS_ACROSS * BLOCK:
        return [slice(0, size)]
    return [slice(start, start + BLOCK) for start in np.linspace(0, size - BLOCK, BLOCKS_ACROSS).astype(int).tolist()]


class Extrapolation:
    """Gathers an even sample of the cells as they are mapped."""

    def __init__(self, model: Model, shape: tuple[int, int]) -> None:
        self._model = model
        self._step = int(np.sqrt(shape[0] * shape[1] / SAMPLE_CELLS)) + 1
        self._pieces = list[Floats]()

    def add(self, values: Floats, window: Window) -> None:
        """(layer, row, column), for a window of the working grid."""
        rows, columns = (slice(-part.start % self._step, None, self._step) for part in window)
        self._pieces.append(values[:, rows, columns].reshape(len(values), -1).copy())

    def in_words(self) -> str:
        sample = np.concatenate(self._pieces, 1)
        sample = sample[:, ~np.isnan(sample).all(0)]
        if self._model.applicability is None or not sample.size:
            return "None of the model's layers has a value here, so all of the map is a guess."
        unfamiliar = np.mean(self._model.applicability(sample, self._model.layers) < FAMILIAR)
        lacking = np.mean(self._model.surveyed_share(sample) < FAMILIAR)
        gaps = f" Evidence that the model leans on is missing over {lacking:.1%}." if lacking else ""
        return f"{unfamiliar:.1%} of the map is extrapolated, to evidence unlike any training ground.{gaps}"
