"""Writes new evidence onto a grid, leaving nodata outside its study area."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ...engine import InputError, Progress
from ...engine.arrays import Floats, Window, windows
from ...engine.evidence.layers import Layer
from ..staging import FilePath, staged
from .raster import BLOCK, Raster, RasterWriter
from .stack import group_name, made_unique
from .study_grid import StudyGrid


def no_overlap(source: str, grid: Raster) -> InputError:
    return InputError(f"'{source}' does not overlap the grid '{grid.name}', so check the CRS of both.")


def write_evidence(
    output: FilePath,
    grid: StudyGrid,
    source: str,
    layers: Sequence[Layer],
    values_in: Callable[[Window], Iterable[Floats]],
    progress: Progress,
    compressed: bool = True,
    units: Sequence[str] = (),
) -> None:
    """`values_in` gives a (row, column) array for each layer in a window. `source` names the input in a message."""
    names = made_unique(layer.name for layer in layers)
    named = [Layer(name, group_name(layer.group)) for name, layer in zip(names, layers, strict=True)]
    filled = False
    with staged(output, inputs=[grid.source.path]) as (path,):
        with RasterWriter(path, grid.grid, named, compressed=compressed, units=units) as writer:
            for window, part in progress.each(windows(grid.grid.shape, BLOCK, BLOCK)):
                outside = grid.outside_study_area(window)
                for band, values in enumerate(values_in(window)):
                    part.update(band / len(layers))
                    masked = np.where(outside, np.float32("nan"), values)
                    filled = filled or not np.isnan(masked).all()
                    writer.write(band, window, masked)
        if not filled:
            raise no_overlap(source, grid)
