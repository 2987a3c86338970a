"""A model's maps over a stack, in one dense, tiled pass."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np

from ..engine.arrays import Mask, Window
from ..engine.errors import InputError
from ..engine.evidence.layers import Layer, group_members
from ..engine.evidence.resampling import Resampler, Scale, scaled_shape
from ..engine.maps.jobs import mapper
from ..engine.maps.model import Model
from ..engine.maps.tiles import Tile, mirrored, spanned, with_mirrors
from ..engine.progress import SILENT, Progress
from ..files.formats.labels import scale_of
from ..files.formats.model import read_model
from ..files.rasters.raster import RasterLike, RasterWriter, require_geotiff
from ..files.rasters.stack import Stack
from ..files.staging import FilePath, staged_where_given
from .companions import companion_metadata
from .new_ground import Extrapolation, check_ranges, note_absent_classes
from .settings import Assembly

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
    extrapolate: bool = False,
) -> None:
    """Map a stack of any size with a model, on the stack's grid.

    Parameters
    ----------
    stack : a raster that has the model's layers as named bands, in any order and in the units that it was trained on.
    model : a file from `train_model` or `map_prospectivity`.
    prospectivity : the GeoTIFF to write: a score from 0 to 1. It is a ranking, and no probability.
    uncertainty : the GeoTIFF to write: the score's standard deviation, with other deposits and the missing surveys.
    progress : takes the log and the progress, and can cancel.
    applicability : a GeoTIFF to write: 1 where the evidence is whole and like the training ground's, and less if not.
    attribution : a GeoTIFF to write, with a band for each group: how far it raises the score's logit.
    extrapolate : whether to go on where a layer lies almost wholly outside its training range.

    Returns
    -------
    Nothing. The files appear together, once all are whole.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> workflows.predict("stack.tif", "model.gsmodel", "prospectivity.tif", "uncertainty.tif")
    """
    outputs = (prospectivity, uncertainty, applicability, attribution)
    require_geotiff(*filter(None, outputs))
    opened = Stack(stack)
    with staged_where_given(*outputs, inputs=[opened.source.path, model]) as paths:
        stage = progress.stages(check=1, map=19)
        trained = read_model(model)
        check_ranges(opened, trained, _scale(opened, trained), extrapolate, stage["check"])
        note_absent_classes(opened, trained, progress)
        sisters = {"uncertainty": uncertainty, "applicability": applicability, "attribution": attribution}
        metadata = companion_metadata(prospectivity, sisters, [stack], Assembly())
        write_maps(opened, trained, [paths[each] if each else None for each in outputs], metadata, stage["map"])


def write_maps(
    stack: Stack, model: Model, paths: Sequence[Path | None], metadata: Mapping[str, str], progress: Progress
) -> None:
    """`paths` are for prospectivity, uncertainty, applicability and attribution, and the last two may be None."""
    bands = stack.bands(model.layers)
    scale = _scale(stack, model)
    maps_of = mapper(model, bool(paths[2]), bool(paths[3]), progress)
    groups = list(group_members(model.layers))
    # What each file gets from the mapper, and the order of its bands.
    names = (["prospectivity"], ["uncertainty"], ["applicability"], groups)
    listed = (*names[:3], model.listing or groups)
    shape = scaled_shape(stack.grid.shape, scale)
    extrapolation = Extrapolation(model, shape)
    with ExitStack() as files:
        targets: list[tuple[RasterWriter, int]] = []
        for path, own, shown in zip(paths, names, listed, strict=True):
            if path:
                writer = RasterWriter(path, stack.grid, [Layer(name, "") for name in shown], metadata=metadata)
                targets += product([files.enter_context(writer)], map(shown.index, own))
        # A finer working grid multiplies the values in a window.
        for window, part in progress.each(stack.windows(int(len(bands) / min(1, scale[0] * scale[1])))):
            stage = part.stages(read=4, predict=15, blank=1)
            to_stack = Resampler.onto(window, (1 / scale[0], 1 / scale[1]), shape)
            tile = _tile(stack, model, to_stack.source, scale, stage["read"])
            extrapolation.add(tile.centre, to_stack.source)
            maps = to_stack(maps_of(tile, stage["predict"]))
            maps[:, _unsurveyed(stack, bands, window, stage["blank"])] = np.nan
            for (writer, band), each in zip(targets, maps, strict=True):
                writer.write(band, window, each)
    progress.info(extrapolation.in_words())


def _scale(stack: Stack, model: Model) -> Scale:
    scale = scale_of(model.patch_metres, stack)
    if min(scale) < 1 / MOST_REFINEMENT:
        raise InputError(
            f"The cells of '{stack.name}' are too coarse for a model whose patches are {model.patch_metres[0]:,.0f} m."
        )
    return scale


def _tile(stack: Stack, model: Model, window: Window, scale: Scale, progress: Progress) -> Tile:
    """A window of the working grid, with the model's halo."""
    shape = scaled_shape(stack.grid.shape, scale)
    (rows, rows_on), (columns, columns_on) = (mirrored(window[n], shape[n], model.reach) for n in range(2))
    values = stack.read_working(model.layers, (spanned(rows), spanned(columns)), scale, progress)
    return Tile(with_mirrors(values, rows, columns), np.outer(rows_on, columns_on), model.reach)


def _unsurveyed(stack: Stack, first: list[int], window: Window, progress: Progress) -> Mask:
    """Cells where no layer has a value, in the model or not. One band usually settles it."""
    blank = np.isnan(stack.read(first[:1], window)[0])
    others = [band for band in stack.bands(stack.layers) if band != first[0]]
    for start, _ in progress.each(range(0, len(others), 16)):
        if blank.any():
            blank &= np.isnan(stack.read(others[start : start + 16], window)).all(0)
    return blank
