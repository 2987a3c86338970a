"""Places in three dimensions: point layers, tables with X, Y and Z, and files of bare numbers."""

import math
import re
import struct
from pathlib import Path

import numpy as np
from osgeo import ogr

from ...engine import SILENT, InputError, Progress
from ...engine.arrays import Floats
from ...engine.evidence.units import length_ratio
from ..gdal_errors import failing_as
from ..rasters.grid import metres_in
from ..suffixes import SHEET_SUFFIXES
from ..tables.columns import Columns
from ..tables.coordinates import brought_into
from ..tables.features import Features
from ..tables.headings import ELEVATION, Placing, column_like, coordinate_columns
from ..tables.number_lines import number_lines, plain_text
from ..tables.reader import HEADER_WITHIN, read_table

POINT_Z = (b"\x01\xe9\x03\x00\x00", b"\x01\x01\x00\x00\x80")  # how its WKB starts, by ISO and by OGR


def point_z(x: float, y: float, z: float) -> bytes:
    return POINT_Z[0] + struct.pack("<ddd", x, y, z)


def line_z(corners: Floats) -> bytes:
    """WKB, from rows of (x, y, z)."""
    return struct.pack("<BII", 1, 1002, len(corners)) + corners.astype("<f8").tobytes()


def places_of(
    features: Features, crs: str = "", z_field: str = "", needs_z: bool = True, columns: Columns | None = None
) -> Floats:
    """A row of (x, y, z) for each feature, NaN where it has none. All three are in the unit of the CRS.

    Z is the named field, the geometry's, or a column's. `columns` notes how it was read.
    """
    with failing_as(f"'{features.name}' has a geometry that cannot be read"):
        places = np.array([_place(shape, features.name) for shape in features.shapes], float).reshape(-1, 3)
    columns = columns or Columns(features)
    own_unit = features.xy_unit or metres_in(features.crs or crs)
    unit = metres_in(crs or features.crs) if crs or features.crs else own_unit
    named = z_field or columns.axis("z")
    column = named or column_like(features.columns, ELEVATION)
    # A layer that was given a Z it never had holds zeros.
    if column and (named or not np.nan_to_num(places[:, 2]).any()):
        places[:, 2] = columns.lengths(column, own_unit, unit)
    else:
        places[:, 2] *= length_ratio(own_unit, unit)
    if needs_z and len(places) and np.isnan(places[:, 2]).all():
        raise InputError(
            f"'{features.name}' has no elevations: its points have no Z, and no field is named Z or RL, so name one as "
            "Z_FIELD, or as z in COLUMNS."
        )
    known = ~np.isnan(places[:, 0])
    places[known, :2] = brought_into(crs, places[known, :2], features)
    return np.where(np.isfinite(places), places, np.nan)


def _place(shape: bytes, name: str) -> tuple[float, ...]:
    if shape.startswith(POINT_Z):
        return struct.unpack_from("<ddd", shape, 5)
    if len(shape) == 21 and shape[0] == 1:
        return *struct.unpack_from("<dd", shape, 5), math.nan
    geometry = ogr.CreateGeometryFromWkb(shape) if shape else None
    if geometry is None or geometry.IsEmpty():
        return (math.nan,) * 3
    point = geometry.GetGeometryRef(0) if geometry.GetGeometryCount() == 1 else geometry
    if ogr.GT_Flatten(point.GetGeometryType()) != ogr.wkbPoint:
        raise InputError(f"'{name}' must hold single points, and has a {geometry.GetGeometryName().lower()}.")
    return point.GetX(), point.GetY(), point.GetZ() if point.Is3D() else math.nan


def has_headings(path: Path, placing: Placing = Placing()) -> bool:
    """Whether a row near the top names X and Y."""
    if path.suffix.lower() in SHEET_SUFFIXES:
        return True
    lines = plain_text(path).split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    rows = (re.split(separator, line.replace('"', "")) for line in lines for separator in (r"[,;|\t]", r"\s+"))
    return any(coordinate_columns(row, placing) for row in rows)


def read_xyz(path: Path, placing: Placing = Placing(metric=True), progress: Progress = SILENT) -> Features:
    """A table with headings, or else rows of X, Y, Z and any values, which may follow their count."""
    if has_headings(path, placing):
        return read_table(path, path.stem, placing, progress=progress)
    lines = list(number_lines(path))
    if lines and len(lines[0].values) == 1 and (count := lines.pop(0).values[0]) != len(lines):
        raise InputError(f"'{path.name}' declares {count:g} points, and has {len(lines)}.")
    if not lines or len(lines[0].values) < 3:
        raise InputError(f"'{path.name}' has no rows of X, Y and Z.")
    width = len(lines[0].values)
    for number, values in lines:
        if len(values) != width:
            raise InputError(f"'{path.name}', line {number}: it has {len(values)} numbers, not {width}.")
    shapes = [point_z(*line.values[:3]) for line in lines]
    columns = {f"column {index + 1}": tuple(line.values[index] for line in lines) for index in range(3, width)}
    return Features(
        path.stem, shapes, columns=columns, row_numbers=[line.number for line in lines], meanings=placing.meanings
    )
