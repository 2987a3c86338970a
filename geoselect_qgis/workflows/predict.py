"""A model's maps over a stack, in one dense, tiled pass."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ..engine.arrays import Mask, Window
from ..engine.errors import InputError
from ..engine.evidence.layers import Layer, group_members, mirrored
from ..engine.evidence.resampling import Resampler, scaled_shape
from ..engine.progress import SILENT, Progress
from ..files.formats.labels import scale_of
from ..files.rasters.raster import RasterLike, RasterWriter, require_geotiff
from ..files.rasters.stack import Stack
from ..files.staging import FilePath, staged_where_given
from .learning import open_model

HOLDOUT_ITEM = "HOLDOUT_AUC"  # in the metadata of a map whose procedure was scored
MOST_REFINEMENT = 8  # working cells to a stack cell, along each axis


def predict(
    stack: RasterLike,
    model: FilePath,
    prospectivity: FilePath,
    uncertainty: FilePath,
    progress: Progress = SILENT,
    *,
    applicability: FilePath | None = None,
    attribution: FilePath | None = None,
) -> None:
    """Write the ensemble's mean score and its standard deviation, on the stack's grid. Bands are matched by name."""
    outputs = (prospectivity, uncertainty, applicability, attribution)
    require_geotiff(*filter(None, outputs))
    opened = Stack(stack)
    with staged_where_given(*outputs, inputs=[opened.source.path, model]) as paths:
        write_maps(opened, Path(model), [paths[each] if each else None for each in outputs], {}, progress)


def write_maps(
    stack: Stack, model_path: Path, paths: Sequence[Path | None], metadata: Mapping[str, str], progress: Progress
) -> None:
    """`paths` are for prospectivity, uncertainty, applicability and attribution, and the last two may be None."""
    model = open_model(model_path, bool(paths[2]), bool(paths[3]), progress)
    bands, scale = stack.bands(model.layers), scale_of(model.patch_metres, stack)
    if min(scale) < 1 / MOST_REFINEMENT:
        raise InputError(
            f"The cells of '{stack.name}' are too coarse for a model whose patches are {model.patch_metres[0]:,.0f} m."
        )
    names = (["prospectivity"], ["uncertainty"], ["applicability"], list(group_members(model.layers)))
    working_shape = scaled_shape(stack.grid.shape, scale)
    with ExitStack() as files:
        targets = [
            (writer, band)
            for path, own in zip(paths, names, strict=True)
            if path
            for writer in [
                files.enter_context(RasterWriter(path, stack.grid, [Layer(n, "") for n in own], metadata=metadata))
            ]
            for band in range(len(own))
        ]
        # A finer working grid multiplies the values in a window.
        for window, part in progress.each(stack.windows(int(len(bands) / min(1, scale[0] * scale[1])))):
            to_stack = Resampler.onto(window, (1 / scale[0], 1 / scale[1]), working_shape)
            rows, columns = (mirrored(span, size) for span, size in zip(to_stack.source, working_shape, strict=True))
            needed = (slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1))
            values = stack.read_working(model.layers, needed, scale, part.part(0, 0.2))
            if values.shape[1:] != (len(rows), len(columns)):
                values = values[:, (rows - rows.min())[:, None], columns - columns.min()]
            maps = to_stack(model.predict(values, part.part(0.2, 0.95)))
            maps[:, _unsurveyed(stack, bands, window, part.part(0.95, 1))] = np.nan
            for (writer, band), each in zip(targets, maps, strict=True):
                writer.write(band, window, each)


def _unsurveyed(stack: Stack, first: list[int], window: Window, progress: Progress) -> Mask:
    """Cells where no layer has a value, in the model or not. One band usually settles it."""
    blank = np.isnan(stack.read(first[:1], window)[0])
    others = [band for band in stack.bands(stack.layers) if band != first[0]]
    for start, _ in progress.each(range(0, len(others), 16)):
        if blank.any():
            blank &= np.isnan(stack.read(others[start : start + 16], window)).all(0)
    return blank
