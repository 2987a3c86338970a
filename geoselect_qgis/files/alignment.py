"""Bringing rasters of any grid and CRS onto one grid."""

import math
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from osgeo import gdal

from ..core.arrays import Floats, Mask, Window, window_shape
from ..core.errors import InputError
from ..core.layers import Layer
from ..core.progress import Progress
from .gdal_errors import failing_as
from .grid import CELL_TOLERANCE, Grid, near_longitude, reproject, same_crs, spatial_reference
from .rasters import Raster, RasterLike, RasterSource, RasterWriter

MOST_CELLS = 400_000_000
MOST_DEFAULT_CELLS = 25_000_000
REPROJECTION_HANDICAP = 1.05  # on a cell's size, so that of two nearly as fine, the one in the right CRS is kept
NO_PLACE = "'{}' has no place in the output CRS, so check which CRS it is really in."


def footprints(rasters: Sequence[Raster], crs: str) -> list[Floats]:
    """For each, places all over it, as rows of (x, y) in `crs`. Longitudes run on past 180°, to keep them together."""
    found = []
    for raster in rasters:
        points = reproject(raster.grid.to_map(raster.grid.lattice(41)), raster.grid.crs, crs, raster.name)
        points = points[np.isfinite(points).all(1)]
        if not len(points):
            raise InputError(NO_PLACE.format(raster.name))
        is_own = same_crs(raster.grid.crs, crs)
        found.append((not is_own, points if is_own else near_longitude(points, crs, points[len(points) // 2, 0])))
    # The one that the others join is in that CRS already, if any is, and otherwise never simply the first.
    _, centre = min((is_moved, points[:, 0].mean()) for is_moved, points in found)
    middles = [points.mean(0, keepdims=True) for _, points in found]
    turns = [near_longitude(middle, crs, centre) - middle for middle in middles]
    return [points + turn.round() for (_, points), turn in zip(found, turns, strict=True)]


def cell_size_in(grid: Grid, crs: str, name: str) -> float:
    """The side of a square with the area of the grid's central cell, in the units of `crs`."""
    corners = np.array([[0, 0], [1, 0], [0, 1]]) + np.divide(grid.shape, 2)
    points = reproject(grid.to_map(corners), grid.crs, crs, name)
    points = near_longitude(points, crs, points[0, 0])
    with np.errstate(invalid="ignore"):
        size = math.sqrt(abs(np.linalg.det(points[1:] - points[0])))
    if not 0 < size < math.inf:
        raise InputError(NO_PLACE.format(name))
    return size


def covering_grid(points: Floats, cell: tuple[float, float], crs: str, anchor: Sequence[float] = (0, 0)) -> Grid:
    """The smallest north-up grid around `points` that has a cell corner at `anchor`.

    `points` are rows of (x, y), and `cell` is a height and a width, all in the units of `crs`.
    """
    steps = (points - anchor) / (cell[1], -cell[0])
    low = np.floor(steps.min(0) + CELL_TOLERANCE)
    width, height = np.maximum(1, np.ceil(steps.max(0) - CELL_TOLERANCE) - low)
    if width * height > MOST_CELLS:
        raise InputError(
            f"A cell size of {cell[0]:g} gives {width * height:,.0f} cells, over the limit of {MOST_CELLS:,}, "
            "so choose a larger one."
        )
    west = anchor[0] + low[0] * cell[1]
    north = anchor[1] - low[1] * cell[0]
    transform = (float(west), cell[1], 0.0, float(north), 0.0, -cell[0])
    return Grid(transform, (int(height), int(width)), spatial_reference(crs).ExportToWkt())


def common_grid(rasters: Sequence[Raster], crs: str, cell_size: float | None) -> Grid:
    """A grid over all the rasters, on the cells of the finest unless that would make it huge."""
    sizes = [cell_size_in(raster.grid, crs, raster.name) for raster in rasters]
    handicaps = [1 if same_crs(raster.grid.crs, crs) else REPROJECTION_HANDICAP for raster in rasters]
    fineness = np.multiply(sizes, handicaps)
    finest = rasters[int(fineness.argmin())].grid
    native = same_crs(finest.crs, crs) and (cell_size is None or np.allclose(finest.cell_size, cell_size, 1e-9, 0))
    if native and all(finest.matches(raster.grid) for raster in rasters):
        return finest
    # Of equals, the largest lends its corner, and never simply the first.
    equals = [
        raster.grid for raster, size in zip(rasters, fineness, strict=True) if size <= fineness.min() * (1 + 1e-6)
    ]
    finest = min(equals, key=lambda grid: (-grid.cells, grid.transform))
    points = np.concatenate(footprints(rasters, crs))
    side = cell_size or float(f"{min(sizes):.2g}")
    cell = finest.cell_size if native else (side, side)
    if cell_size is None:
        most = max(MOST_DEFAULT_CELLS, 1.5 * max(raster.grid.cells for raster in rasters))
        coarsening = math.ceil(math.sqrt(np.ptp(points, axis=0).prod() / (cell[0] * cell[1]) / most))
        cell = (cell[0] * coarsening, cell[1] * coarsening)
    anchor = (finest.transform[0], finest.transform[3]) if same_crs(finest.crs, crs) else (0, 0)
    return covering_grid(points, cell, crs, anchor)


def overlap(raster: Raster, grid: Grid) -> Window | None:
    """The window of the raster that reaches the grid, with a margin for interpolation."""
    points = reproject(grid.to_map(grid.lattice(41)), grid.crs, raster.grid.crs, raster.name)
    cells = raster.grid.to_cells(
        near_longitude(points[np.isfinite(points).all(1)], raster.grid.crs, raster.grid.centre[0])
    )
    if not len(cells) or (cells.max(0) <= 0).any() or (cells.min(0) >= raster.grid.shape).any():
        return None
    margin = 2 + 0.01 * np.ptp(cells, axis=0)
    low, high = np.maximum(0, cells.min(0) - margin), np.minimum(raster.grid.shape, cells.max(0) + margin)
    return slice(int(low[0]), math.ceil(high[0])), slice(int(low[1]), math.ceil(high[1]))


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


class StudyGrid(Raster):
    def __init__(self, raster: RasterLike, fallback_crs: str = "", is_evidence: bool = False) -> None:
        """If it `is_evidence` too, its zeros are readings."""
        super().__init__(raster, fallback_crs)
        self._may_be_a_mask = len(self.descriptions) == 1 and not is_evidence and not self.groups[0]
        if self.grid.cells > MOST_CELLS:
            raise InputError(
                f"The grid '{self.name}' has {self.grid.cells:,} cells, over the limit of {MOST_CELLS:,}, so use a "
                "coarser or smaller one."
            )

    @cached_property
    def _inside(self) -> float | None:
        """A study area holds one value, or is a mask of that and zeros. Any other raster's gaps are a survey's."""
        found = set[float]()
        for window in self.windows(1):
            values = self.read([0], window)
            found.update(np.unique(values[~np.isnan(values)])[:3].tolist())
            if len(found) > 1 and not (self._may_be_a_mask and found in ({0, 1}, {0, 255})):
                return None
        return max(found, default=None)

    def outside_study_area(self, window: Window) -> Mask | bool:
        return self._inside is not None and self.read([0], window)[0] != self._inside
