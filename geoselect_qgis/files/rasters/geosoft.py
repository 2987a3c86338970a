"""Geosoft's binary grids, which GDAL cannot read, through Harmonica."""

import re
from pathlib import Path

from osgeo import gdal, osr

from ..suffixes import GEOSOFT_SUFFIX
from ..text import text_of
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
    if sidecar.is_file() and (crs := _crs_in(text_of(sidecar.read_bytes()))):
        dataset.SetSpatialRef(spatial_reference(crs))
    return dataset


def _crs_in(description: str) -> str:
    """By its code, or by its name, which Geosoft takes from older editions of EPSG's register."""
    element = re.search(r"<projection\b[^>]*>", description)
    items = dict(re.findall(r'(\w+)="([^"]*)"', element[0])) if element else {}
    if items.get("wellknown_epsg", "").isdigit():
        return f"EPSG:{items['wellknown_epsg']}"
    name = items.get("name", "").replace("*", "").replace("Australian Map Grid", "AMG")
    name = name.replace("Map Grid of Australia", "MGA").casefold()
    known = osr.GetCRSInfoListFromDatabase("EPSG") if name else ()
    return next((f"EPSG:{each.code}" for each in known if each.name.casefold() == name and not each.deprecated), "")
