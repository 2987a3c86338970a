"""What a raster file holds without saying so plainly: several variables, or class codes."""

import re
from dataclasses import replace

import numpy as np
from osgeo import gdal

from ...engine import InputError
from ..gdal_errors import failing_as
from .raster import Raster, RasterLike, RasterSource

FEW_CODES = 32  # a coloured picture of a survey has more
PATCHY = 0.5  # the least share of neighbouring cells that are of one class
IN_ORDER = 0.8  # the share of steps between neighbours that are to the next value, in a rounded measurement


def variables_of(source: RasterSource) -> list[RasterSource]:
    """Each gridded variable of a NetCDF file or the like. For any other raster, itself."""
    try:
        with failing_as(""), gdal.OpenEx(source.path, gdal.OF_RASTER) as dataset:
            addresses = [] if dataset.RasterCount else [address for address, _ in dataset.GetSubDatasets()]
    except InputError:  # opening it as a Raster will say why, or will know the format
        return [source]
    placed = filter(_is_placed, addresses)
    return [replace(source, path=each, name=f"{source.name}_{re.split('[:/]', each)[-1]}") for each in placed] or [
        source
    ]


def _is_placed(address: str) -> bool:
    with failing_as(f"'{address}' cannot be read"), gdal.Open(address) as dataset:
        return dataset.GetGeoTransform(can_return_null=True) is not None


def holds_classes(raster: Raster, index: int) -> bool:
    """Whether a band's tables name or colour its codes.

    ArcGIS gives every raster of whole numbers a table of counts, and colour ramps come as palettes, so unless the
    codes have names their pattern must agree.
    """
    band = raster.band(index)
    with failing_as(f"'{raster.name}' cannot be read as a raster"):
        table = band.GetDefaultRAT()
        columns = range(table.GetColumnCount()) if table else ()
        is_named = any(band.GetCategoryNames() or ()) or any(table.GetTypeOfCol(n) == gdal.GFT_String for n in columns)
        is_named = is_named or "CLASSES" in raster.metadata
        is_coloured = band.GetColorTable() is not None
    if not (is_named or is_coloured or table):
        return False
    height, width = raster.grid.shape
    rows = np.unique(np.linspace(0, height - 1, 40).astype(int)).tolist()
    values = np.array([raster.read([index], (slice(row, row + 1), slice(0, width)), np.float64)[0, 0] for row in rows])
    codes = np.unique(values[~np.isnan(values)])
    if (codes % 1).any() or not len(codes) or set(codes.tolist()) <= {0, 1}:
        return False
    if is_named or (is_coloured and len(codes) <= FEW_CODES):
        return True
    steps = np.abs(np.diff(values, axis=1))
    steps = steps[~np.isnan(steps)]
    if len(codes) < 3 or not steps.any() or np.mean(steps == 0) < PATCHY:
        return False
    return bool(np.mean(steps[steps > 0] == np.diff(codes).min()) < IN_ORDER)


def single_band(source: RasterLike, advice: str, fallback_crs: str = "", needs_crs: bool = True) -> Raster:
    """A raster of several bands must have had one chosen. `advice` is what else its user might do."""
    raster = Raster(source, fallback_crs, needs_crs)
    if (count := raster.alpha.count(False)) > 1:
        if "Z_TOP" in raster.band_metadata[0]:
            raise InputError(
                f"'{raster.name}' is a volume, so give a level's BAND, or write it out with 'Export volume'."
            )
        raise InputError(f"'{raster.name}' has {count} bands, so choose one as BAND, {advice}.")
    return raster


def single_map(source: RasterLike, fallback_crs: str = "", needs_crs: bool = True) -> Raster:
    return single_band(source, "or make a map from them with 'Map prospectivity'", fallback_crs, needs_crs)
