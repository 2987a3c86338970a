"""A model's maps over a stack, in one dense, tiled pass."""

from pathlib import Path

import numpy as np

from ..engine.arrays import Mask, Window
from ..engine.cnn.device import choose_device, describe_device
from ..engine.errors import InputError
from ..engine.evidence import Layer, mirrored
from ..engine.model import Model, Predictor
from ..engine.progress import SILENT, Progress
from ..engine.resampling import Resampler, scaled_shape
from ..files.labels import scale_of
from ..files.model import read_model
from ..files.rasters import RasterLike, RasterWriter, require_geotiff
from ..files.stack import Stack
from ..files.staging import FilePath, staged

MOST_REFINEMENT = 8  # working cells to a stack cell, along each axis


def predict(
    stack: RasterLike, model: FilePath, prospectivity: FilePath, uncertainty: FilePath, progress: Progress = SILENT
) -> None:
    """Write the ensemble's mean score and its standard deviation, on the stack's grid. Bands are matched by name."""
    require_geotiff(prospectivity, uncertainty)
    opened, loaded = Stack(stack), read_model(model)
    with staged(prospectivity, uncertainty, inputs=[opened.source.path, model]) as (mean_path, spread_path):
        write_maps(opened, loaded, mean_path, spread_path, progress)


def write_maps(stack: Stack, model: Model, prospectivity: Path, uncertainty: Path, progress: Progress) -> None:
    bands, scale, device = stack.bands(model.layers), scale_of(model.patch_metres, stack), choose_device()
    if min(scale) < 1 / MOST_REFINEMENT:
        raise InputError(
            f"The cells of '{stack.name}' are too coarse for a model whose patches are {model.patch_metres[0]:,.0f} m."
        )
    progress.info(f"Predicting on {describe_device(device)}.")
    predictor, working_shape = Predictor(model, device), scaled_shape(stack.grid.shape, scale)
    with (
        RasterWriter(prospectivity, stack.grid, [Layer("prospectivity", "")]) as means,
        RasterWriter(uncertainty, stack.grid, [Layer("uncertainty", "")]) as spreads,
    ):
        # A finer working grid multiplies the values in a window.
        for window, part in progress.each(stack.windows(int(len(bands) / min(1, scale[0] * scale[1])))):
            to_stack = Resampler.onto(window, (1 / scale[0], 1 / scale[1]), working_shape)
            rows, columns = (mirrored(span, size) for span, size in zip(to_stack.source, working_shape, strict=True))
            needed = (slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1))
            values = stack.read_working(model.layers, needed, scale, part.part(0, 0.2))
            if values.shape[1:] != (len(rows), len(columns)):
                values = values[:, (rows - rows.min())[:, None], columns - columns.min()]
            maps = to_stack(predictor(values, part.part(0.2, 0.95)))
            maps[:, _unsurveyed(stack, bands, window, part.part(0.95, 1))] = np.nan
            means.write(0, window, maps[0])
            spreads.write(0, window, maps[1])


def _unsurveyed(stack: Stack, first: list[int], window: Window, progress: Progress) -> Mask:
    """Cells where no layer has a value, in the model or not. One band usually settles it."""
    blank = np.isnan(stack.read(first[:1], window)[0])
    others = [band for band in stack.bands(stack.layers) if band != first[0]]
    for start, _ in progress.each(range(0, len(others), 16)):
        if blank.any():
            blank &= np.isnan(stack.read(others[start : start + 16], window)).all(0)
    return blank
