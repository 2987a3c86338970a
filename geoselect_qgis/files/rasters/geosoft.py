"""Geosoft's binary grids, which GDAL cannot read, through Harmonica."""

import re
from pathlib import Path

from osgeo import gdal

from ..suffixes import GEOSOFT_SUFFIX
from .geosoft_values import read_geosoft
from .grid import Grid, spatial_reference


def is_geosoft(path: str) -> bool:
    """Surfer and GMT grids share the suffix, and GDAL knows those."""
    return Path(path).suffix.lower() == GEOSOFT_SUFFIX and Path(path).is_file() and not gdal.IdentifyDriver(path)


def open_geosoft(path: str, name: str) -> gdal.Dataset:
    values, transform = read_geosoft(Path(path), name)
    dataset = Grid(tuple(transform), (values.shape[0], values.shape[1]), "").in_memory(gdal.GDT_Float64)
    dataset.WriteArray(values)
    sidecar = Path(f"{path}.xml")
    if sidecar.is_file() and (code := re.search(rb'wellknown_epsg="(\d+)"', sidecar.read_bytes())):
        dataset.SetSpatialRef(spatial_reference(f"EPSG:{int(code[1])}"))
    return dataset
