"""A raster's bands, on another grid."""

import math
from collections.abc import Sequence
from contextlib import closing
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from osgeo import gdal

from ...engine import Progress
from ...engine.arrays import Floats, Window, window_shape
from ...engine.evidence.layers import Layer
from ..gdal_errors import failing_as
from .common_grid import cell_size_in, overlap
from .grid import Grid, spatial_reference
from .raster import Raster, RasterSource, RasterWriter


def _meet(first: slice, second: slice) -> bool:
    return first.start < second.stop and second.start < first.stop


def _turns(raster: Raster, grid: Grid) -> list[list[float]]:
    """The raster's transform. Where both are in degrees, one for each turn of the globe that brings it to the grid."""
    west, *rest = raster.grid.transform
    if not all(spatial_reference(each.crs).IsGeographic() for each in (raster.grid, grid)):
        return [[west, *rest]]
    own, wanted = (each.to_map(each.lattice(2))[:, 0] for each in (raster.grid, grid))
    turns = [turn for turn in (0, -360, 360) if own.min() + turn < wanted.max() and own.max() + turn > wanted.min()]
    return [[west + turn, *rest] for turn in turns or [0]]


def first_band_on(raster: Raster, grid: Grid, progress: Progress) -> Floats:
    """The whole of it, on a grid that fits in memory."""
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        closing(Aligned(raster, [0], grid, False, Path(scratch, "band"), progress)) as aligned,
    ):
        return aligned.read(grid.whole)[0]


class Aligned:
    """Values are copied where the cells coincide, and warped otherwise.

    Bands are read together, since most files interleave them and would be decoded afresh for each.
    """

    def __init__(
        self, raster: Raster, bands: Sequence[int], grid: Grid, categorical: bool, scratch: Path, progress: Progress
    ) -> None:
        self._dtype: type[np.floating] = np.float64 if categorical else np.float32  # codes can outgrow a float32
        offset = grid.offset_of(raster.grid)
        self._is_warped = offset is None
        if offset is None:
            raster = self._warp(raster, bands, grid, categorical, scratch, progress)
            bands = range(len(bands))
            offset = (0, 0)
        self._raster = raster
        self._bands = bands
        self._offset = offset

    def close(self) -> None:
        """Of the warped copy, if there is one."""
        if self._is_warped:
            self._raster.close()

    def read(self, window: Window) -> Floats:
        """(band, row, column) for a window of the new grid, and NaN beyond the raster."""
        values = np.full((len(self._bands), *window_shape(window)), np.nan, self._dtype)
        sources, targets = [], []
        for part, offset, size in zip(window, self._offset, self._raster.grid.shape, strict=True):
            start, stop = max(part.start, offset), min(part.stop, offset + size)
            if start >= stop:
                return values
            sources.append(slice(start - offset, stop - offset))
            targets.append(slice(start - part.start, stop - part.start))
        values[:, targets[0], targets[1]] = self._raster.read(self._bands, (sources[0], sources[1]), self._dtype)
        return values

    def _warp(
        self, raster: Raster, bands: Sequence[int], grid: Grid, categorical: bool, scratch: Path, progress: Progress
    ) -> Raster:
        """Blank the missing values first, since GDAL would blend all but the declared one into its neighbours."""
        stage = progress.stages(clean=4, warp=6)
        data_type = gdal.GDT_Float64 if categorical else gdal.GDT_Float32
        unnamed = [Layer("", "")] * len(bands)
        cleaned = scratch.with_suffix(".source.tif")
        warped = scratch.with_suffix(".tif")
        needed = overlap(raster, grid) or (slice(0, 0), slice(0, 0))
        indicator = np.ones(len(bands), bool)
        reaching = [window for window in raster.windows(len(bands)) if all(map(_meet, window, needed))]
        with RasterWriter(cleaned, raster.grid, unnamed, data_type, compressed=False) as writer:
            for window, _ in stage["clean"].each(reaching):
                for index, values in enumerate(raster.read(bands, window, self._dtype)):
                    indicator[index] &= ((values == 0) | (values == 1) | np.isnan(values)).all()
                    writer.write(index, window, values)
        coarser = math.sqrt(math.prod(grid.cell_size)) > 1.4 * cell_size_in(raster.grid, grid.crs, raster.name)
        for_values, for_classes = ("average", "mode") if coarser else ("bilinear", "near")
        with RasterWriter(warped, grid, unnamed, data_type, compressed=False) as writer:
            # One band at a time, or GDAL would give each the gaps of the others.
            for (index, transform), part in stage["warp"].each(list(product(range(len(bands)), _turns(raster, grid)))):
                try:
                    with (
                        failing_as(f"'{raster.name}' cannot be brought onto the grid"),
                        gdal.Open(cleaned, gdal.GA_Update) as source,
                    ):
                        source.SetGeoTransform(transform)
                        gdal.Warp(
                            writer.dataset,
                            source,
                            srcBands=[index + 1],
                            dstBands=[index + 1],
                            resampleAlg=for_classes if categorical or indicator[index] else for_values,
                            errorThreshold=0.01,
                            callback=lambda done, *_, part=part: part.goes_on(done),
                        )
                        writer.dataset.FlushCache()
                finally:
                    part.update(1)  # GDAL reports a cancel as a failure, and this raises it as what it is
        cleaned.unlink()
        return Raster(RasterSource(str(warped), raster.name))
