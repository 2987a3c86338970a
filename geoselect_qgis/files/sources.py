"""The kinds of input file, and the files that an input really reads."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".psv", ".xyz")
SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = TEXT_SUFFIXES + SHEET_SUFFIXES
GEOSOFT_SUFFIX = ".grd"
VARIABLES_SUFFIXES = (".nc", ".nc4", ".h5", ".hdf", ".hdf5")  # may hold several grids
# For a parameter that takes a file of any kind.
GDAL_SUFFIXES = (".tif", ".tiff", ".vrt", ".asc", ".ers", ".img", ".nc", ".gxf", ".bil", ".hgt", ".dem")
RASTER_SUFFIXES = (*GDAL_SUFFIXES, GEOSOFT_SUFFIX)
VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".tab", ".sqlite")
COMPOSITE_SUFFIXES = (".vrt", ".shp", ".tab", ".mif", ".ers", ".bil", ".img", ".gdb")  # read with other files

# GDAL's names for a part of a file: NETCDF:"file":variable, GPKG:file:table and /vsizip/file.zip/member.
PART_OF_A_FILE = re.compile(r'\w{2,}:"([^"]+)".*|\w{2,}:(.+):[^:]*|/vsi\w+/(.+?\.(?:zip|gz|tar|7z))\b.*', re.I)


def files_read(sources: Iterable[object]) -> set[Path]:
    """Of paths, layers' sources, and anything that has a `path`. Other inputs are no files, and are passed over."""
    found: set[Path] = set()
    waiting = [getattr(source, "path", source) for source in sources]
    while waiting:
        source = waiting.pop()
        if not source or not isinstance(source, str | os.PathLike):
            continue
        name = os.fspath(source).partition("|")[0]
        if part := PART_OF_A_FILE.fullmatch(name):
            name = next(filter(None, part.groups()))
        if os.path.exists(name) and (path := Path(name).resolve()) not in found:  # noqa: PTH110 - Path's can raise
            found.add(path)
            waiting += _parts_of(path)
    return found


def _parts_of(path: Path) -> list[str]:
    """Such as a VRT's sources, and a shapefile's table."""
    if path.suffix.lower() not in COMPOSITE_SUFFIXES:
        return []
    from osgeo import gdal

    from .gdal_errors import gdal_exceptions

    with suppress(RuntimeError), gdal_exceptions(), gdal.OpenEx(str(path)) as dataset:
        return dataset.GetFileList() or []
    return []


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Under any name: through a link, or in another letter case."""
    return any(path == other or (path.exists() and other.exists() and path.samefile(other)) for other in others)
