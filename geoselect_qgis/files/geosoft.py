"""Geosoft's binary grids, which GDAL cannot read, through Harmonica."""

import re
import zlib
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..engine.errors import InputError
from .grid import spatial_reference
from .suffixes import GEOSOFT_SUFFIX


def is_geosoft(path: str) -> bool:
    """Surfer and GMT grids share the suffix, and GDAL knows those."""
    return Path(path).suffix.lower() == GEOSOFT_SUFFIX and Path(path).is_file() and not gdal.IdentifyDriver(path)


def open_geosoft(path: str, name: str) -> gdal.Dataset:
    try:
        from harmonica import load_oasis_montaj_grid
    except ModuleNotFoundError:
        raise InputError(f"'{name}' is a Geosoft grid, so install the package harmonica into QGIS's Python.") from None
    try:
        grid = load_oasis_montaj_grid(path)
    except (ValueError, NotImplementedError, UnboundLocalError, zlib.error) as error:
        raise InputError(f"'{name}' is damaged, or is a kind of Geosoft grid that cannot be read.") from error
    if min(grid.shape) < 2:
        raise InputError(f"'{name}' has a single row or column, and so no cell size.")
    # Nodes run from the south-west, perhaps at an angle, and are the centres of cells.
    nodes = np.stack(
        [grid[axis].broadcast_like(grid).transpose(*grid.dims)[-2:, :2] for axis in ("easting", "northing")]
    )
    along, down = nodes[:, 1, 1] - nodes[:, 1, 0], nodes[:, 0, 0] - nodes[:, 1, 0]
    corner = nodes[:, 1, 0] - (along + down) / 2
    dataset = gdal.GetDriverByName("MEM").Create("", grid.shape[1], grid.shape[0], 1, gdal.GDT_Float64)
    dataset.SetGeoTransform(np.column_stack([corner, along, down]).ravel().tolist())
    dataset.WriteArray(np.ascontiguousarray(grid.values[::-1]))
    sidecar = Path(f"{path}.xml")
    if sidecar.is_file() and (code := re.search(rb'wellknown_epsg="(\d+)"', sidecar.read_bytes())):
        dataset.SetSpatialRef(spatial_reference(f"EPSG:{int(code[1])}"))
    return dataset
