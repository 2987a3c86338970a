"""Rasters, read and written a window at a time, with NaN for every kind of missing value."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from osgeo import gdal

from ...engine import InputError, Progress
from ...engine.arrays import Floats, Ints, Mask, Window, window_shape, windows
from ...engine.evidence.dummies import ALWAYS, DUMMY, SOMETIMES, dummies_among, is_code
from ...engine.evidence.layers import Layer
from ...engine.evidence.resampling import Scale, scaled_shape
from ..gdal_errors import failing_as
from ..staging import FilePath
from .geosoft import is_geosoft, open_geosoft
from .grid import Grid, spatial_reference

WINDOW_VALUES = 24_000_000
WINDOW_CELLS = 1024**2
BLOCK = 256
SAMPLE_SIDE = 256
OF_BYTES = {gdal.GDT_Byte: (255,), gdal.GDT_Int8: (-128,)}  # further codes for no value


@dataclass(frozen=True)
class RasterSource:
    """A raster file, with what a QGIS project may know about it beyond the file."""

    path: str
    name: str
    crs: str = ""
    nodata_ranges: tuple[tuple[int, float, float], ...] = ()  # band index, lowest, highest
    band: int | None = None  # the only one to read, counted from 1

    @classmethod
    def of(cls, raster: "RasterLike") -> "RasterSource":
        return raster if isinstance(raster, RasterSource) else cls(str(raster), Path(raster).stem)


RasterLike = RasterSource | FilePath


class Raster:
    def __init__(self, raster: RasterLike, fallback_crs: str = "", needs_crs: bool = True) -> None:
        self.source = RasterSource.of(raster)
        self.name = self.source.name
        self.undeclared_nodata = set[float]()  # the codes that reading has met so far
        self._dummies: dict[int, list[float]] = {}
        with self._reading():
            if is_geosoft(self.source.path):
                self._dataset = open_geosoft(self.source.path, self.name)
            else:
                self._dataset = gdal.OpenEx(self.source.path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)
            self._bands = [self._dataset.GetRasterBand(i + 1) for i in range(self._dataset.RasterCount)]
            if not self._bands:
                raise InputError(f"'{self.name}' has no bands of its own, so add one of its variables instead.")
            if self.source.band is not None:
                if not 1 <= self.source.band <= len(self._bands):
                    raise InputError(f"'{self.name}' has {len(self._bands)} bands, and no band {self.source.band}.")
                self._bands = [self._bands[self.source.band - 1]]
            if self._dataset.GetGeoTransform(can_return_null=True) is None:
                raise InputError(f"'{self.name}' is not georeferenced, so its cells have no place on the map.")
            grid = Grid.of(self._dataset)
            self.metadata: dict[str, str] = self._dataset.GetMetadata()
            self.descriptions = [band.GetDescription().strip() for band in self._bands]
            self.groups = [(band.GetMetadataItem("GROUP") or "").strip() for band in self._bands]
            self.band_metadata: list[dict[str, str]] = [band.GetMetadata() for band in self._bands]
            self.alpha = [band.GetColorInterpretation() == gdal.GCI_AlphaBand for band in self._bands]
        crs = self.source.crs or grid.crs or fallback_crs
        if needs_crs and not crs:
            raise InputError(f"'{self.name}' has no CRS, so set one on the layer or give CRS to assign it.")
        self.grid = replace(grid, crs=crs if crs == grid.crs else spatial_reference(crs).ExportToWkt())

    def close(self) -> None:
        """Windows removes no open file, and a traceback keeps this object alive."""
        self._dataset.Close()

    def _reading(self) -> AbstractContextManager[None]:
        return failing_as(f"'{self.name}' cannot be read as a raster")

    def windows(self, band_count: int, scale: Scale = (1, 1)) -> list[Window]:
        """Tiles of bounded size over this raster's grid coarsened by `scale`, shaped like the file's own blocks."""
        cells = min(WINDOW_CELLS, WINDOW_VALUES // band_count) / max(1, scale[0] * scale[1])
        shape = scaled_shape(self.grid.shape, scale)
        if self._bands[0].GetBlockSize()[0] >= self.grid.shape[1]:
            return windows(shape, max(1, int(cells / shape[1])), shape[1])
        side = max(1, math.isqrt(int(cells)))
        side = side // BLOCK * BLOCK or side
        return windows(shape, side, side)

    def read(self, bands: Sequence[int], window: Window, dtype: type[np.floating] = np.float32) -> Floats:
        """(band, row, column), with bands counted from zero, and any scale and offset applied."""
        height, width = window_shape(window)
        box = (window[1].start, window[0].start, width, height)
        values = np.empty((len(bands), height, width), dtype)
        with self._reading():
            self._dataset.ReadAsArray(*box, buf_obj=values, band_list=[self._bands[n].GetBand() for n in bands])
            for index, layer in zip(bands, values, strict=True):
                self._blank_missing(index, layer, box)
            # GDAL would keep blocks up to a share of the machine's memory, and that limit is QGIS's to set.
            self._dataset.FlushCache()
        return values

    def thinned(self, window: Window, step: int) -> Floats:
        """Every `step`th row and column of the first band, read a row at a time so that any size will do."""
        rows = range(window[0].start, window[0].stop, step)
        return np.array([self.read([0], (slice(row, row + 1), window[1]))[0, 0, ::step] for row in rows])

    def values_at(self, rows: Ints, columns: Ints, progress: Progress) -> Floats:
        """Of the first band, in full precision."""
        values = np.full(len(rows), np.nan)
        for (down, across), _ in progress.each(self.windows(1)):
            here = (rows >= down.start) & (rows < down.stop) & (columns >= across.start) & (columns < across.stop)
            if here.any():
                block = self.read([0], (down, across), np.float64)[0]
                values[here] = block[rows[here] - down.start, columns[here] - across.start]
        return values

    def quantiles(self, shares: Sequence[float], all_bands: bool = False) -> list[float]:
        """Of the first band or of all, from an even sample of their cells."""
        bands = self._bands if all_bands else self._bands[:1]
        height, width = (min(size, 700 // math.isqrt(len(bands))) for size in self.grid.shape)
        shrunk = {"buf_xsize": width, "buf_ysize": height, "buf_type": gdal.GDT_Float32}
        with self._reading():
            sample = np.array([band.ReadAsArray(**shrunk) for band in bands])
        known = sample[~np.isnan(sample)]
        return np.quantile(known if len(known) else [0.0], shares).tolist()

    def band(self, index: int) -> gdal.Band:
        return self._bands[index]

    @cached_property
    def _sample(self) -> Floats:
        """(band, row, column): an even few of the cells, as the file has them."""
        height, width = (min(size, SAMPLE_SIDE) for size in self.grid.shape)
        sample = np.empty((len(self._bands), height, width), np.float32)
        self._dataset.ReadAsArray(buf_obj=sample, band_list=[band.GetBand() for band in self._bands])
        return sample

    def _undeclared(self, index: int, layer: Floats) -> Mask | bool:
        """Cells that hold a code for no value. Only a band that has such a number is looked at as a whole."""
        band = self._bands[index]
        nodata = band.GetNoDataValue()
        codes = (*SOMETIMES, *(OF_BYTES.get(band.DataType, ()) if nodata is None else ()))
        low, high = (np.float32(each.reduce(layer, None)) for each in (np.fmin, np.fmax))
        found: Mask | bool = False
        for code in (*ALWAYS, *codes):
            if not low <= np.float32(code) <= high or not (cells := is_code(layer, code)).any():
                continue
            if code not in ALWAYS and index not in self._dummies:
                sample = self._sample[index]
                self._dummies[index] = dummies_among(
                    sample[~is_code(sample, math.nan if nodata is None else nodata)], codes
                )
            if code in ALWAYS or code in self._dummies[index]:
                found |= cells
                self.undeclared_nodata.add(code)
        return found

    def _blank_missing(self, index: int, layer: Floats, box: tuple[int, ...]) -> None:
        band = self._bands[index]
        flags = band.GetMaskFlags()
        missing = ~(np.abs(layer) < DUMMY)
        if flags != gdal.GMF_ALL_VALID and not (flags == gdal.GMF_NODATA and math.isnan(band.GetNoDataValue())):
            missing |= band.GetMaskBand().ReadAsArray(*box) == 0
        layer[missing] = np.nan
        layer[self._undeclared(index, layer)] = np.nan
        if (band.GetScale() or 1) != 1 or band.GetOffset():
            layer[:] = layer * (band.GetScale() or 1) + (band.GetOffset() or 0)
        for marked, lowest, highest in self.source.nodata_ranges:
            if marked == band.GetBand() - 1:
                layer[(layer >= lowest) & (layer <= highest)] = np.nan


class RasterWriter:
    """A tiled GeoTIFF: floats with NaN as nodata, or bytes with 255. Use it as a context manager."""

    def __init__(
        self,
        path: FilePath,
        grid: Grid,
        layers: Sequence[Layer],
        data_type: int = gdal.GDT_Float32,
        metadata: Mapping[str, str] | None = None,
        compressed: bool = True,
        units: Sequence[str] = (),
    ) -> None:
        self._path = str(path)
        self._problem = f"'{Path(path).name}' cannot be written"
        options = ["TILED=YES", "INTERLEAVE=BAND", "PHOTOMETRIC=MINISBLACK", "BIGTIFF=IF_SAFER"]
        options += ["COMPRESS=DEFLATE", "ZLEVEL=1"] if compressed else ["SPARSE_OK=YES"]
        with failing_as(self._problem):
            height, width = grid.shape
            self.dataset = gdal.GetDriverByName("GTiff").Create(
                str(path), width, height, len(layers), data_type, options
            )
            self.dataset.SetGeoTransform(grid.transform)
            self.dataset.SetProjection(grid.crs)
            self.dataset.SetMetadata(dict(metadata or {}))
            for index, layer in enumerate(layers):
                band = self.dataset.GetRasterBand(index + 1)
                band.SetNoDataValue(255 if data_type == gdal.GDT_Byte else math.nan)
                band.SetDescription(layer.name)
                if layer.group:
                    band.SetMetadataItem("GROUP", layer.group)
                if units:
                    band.SetUnitType(units[index])

    def write(self, index: int, window: Window, values: np.ndarray) -> None:
        with failing_as(self._problem):
            band = self.dataset.GetRasterBand(index + 1)
            band.WriteArray(values, window[1].start, window[0].start)
            band.FlushCache()

    def __enter__(self) -> "RasterWriter":
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        # A second failure would hide the first.
        with suppress(InputError) if failure else nullcontext(), failing_as(self._problem):
            self.dataset.Close()
            gdal.Open(self._path).Close()  # its directory is written last


def require_geotiff(*paths: FilePath) -> None:
    for path in paths:
        if Path(path).suffix.lower() not in (".tif", ".tiff"):
            raise InputError(f"'{Path(path).name}' must end in .tif, because GeoSelect writes rasters as GeoTIFF.")
