"""Reading vector layers and points in three dimensions, and replacing a layer of a database."""

import math
import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from .columns import Columns
from .features import Features, brought_into
from .gdal_errors import failing_as
from .grid import metres_in
from .headings import ELEVATION, Placing, column_like, coordinate_columns
from .numbers import length_ratio
from .sources import SHEET_SUFFIXES, TABLE_SUFFIXES
from .staging import FilePath
from .tables import HEADER_WITHIN, read_table
from .text import number_lines, plain_text, text_of

SQLITE_MARK = b"SQLite format 3"

FeaturesLike = Features | FilePath
SEPARATOR = b"\t\n\t"

POINT_Z = (b"\x01\xe9\x03\x00\x00", b"\x01\x01\x00\x00\x80")  # how its WKB starts, by ISO and by OGR


def is_database(path: Path) -> bool:
    """Whether something is there that may hold other layers."""
    if path.is_dir():
        return path.suffix.lower() == ".gdb"
    if not path.is_file():
        return False
    with failing_as(f"'{path}' cannot be read"), path.open("rb") as file:
        return file.read(len(SQLITE_MARK)) == SQLITE_MARK


def layer_names(path: Path, to_change: bool = False) -> list[str]:
    flags = gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR | (gdal.OF_RASTER | gdal.OF_UPDATE) * to_change
    with failing_as(f"'{path}' cannot be {'written' if to_change else 'read'}"), gdal.OpenEx(str(path), flags) as book:
        return [book.GetLayer(index).GetName() for index in range(book.GetLayerCount())]


def require_whole(path: Path, features: int) -> None:
    """Reads back what was written. Some formats split a feature into its parts."""
    problem = f"'{path.name}' was not written whole"
    with failing_as(problem), gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR) as book:
        found = sum(book.GetLayer(index).GetFeatureCount() for index in range(book.GetLayerCount()))
    if found < features:
        raise InputError(f"{problem}: it holds {found:,} of {features:,} features. Nothing was changed.")


def copy_layer(source: Path, database: Path) -> None:
    """The one layer of `source`, in place of any of its name."""
    with (
        failing_as(f"'{database}' cannot be written, and is as it was"),
        gdal.OpenEx(str(source), gdal.OF_VECTOR) as finished,
        gdal.OpenEx(str(database), gdal.OF_VECTOR | gdal.OF_RASTER | gdal.OF_UPDATE | gdal.OF_VERBOSE_ERROR) as book,
    ):
        layer = finished.GetLayer(0)
        book.StartTransaction(force=True)
        try:
            names = [book.GetLayer(index).GetName().casefold() for index in range(book.GetLayerCount())]
            if layer.GetName().casefold() in names:
                book.DeleteLayer(names.index(layer.GetName().casefold()))
            copy = book.CreateLayer(layer.GetName(), layer.GetSpatialRef(), layer.GetGeomType())
            copy.CreateFields(layer.schema)
            positions = list(range(len(layer.schema)))
            for feature in layer:
                added = ogr.Feature(copy.GetLayerDefn())
                added.SetFromWithMap(feature, True, positions)
                copy.CreateFeature(added)
            copy.SyncToDisk()  # the spatial index, which would otherwise be built after the commit
        except BaseException:
            book.RollbackTransaction()
            raise
        book.CommitTransaction()


def as_features(layer: FeaturesLike, placing: Placing = Placing(), progress: Progress = SILENT) -> Features:
    """With any meanings that `placing` gives its columns."""
    if isinstance(layer, Features):
        return replace(layer, meanings={**layer.meanings, **placing.meanings})
    return read_features(layer, None, placing, progress)


def read_features(
    path: FilePath, layer_name: str | None = None, placing: Placing = Placing(), progress: Progress = SILENT
) -> Features:
    name = layer_name or Path(path).stem
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        return read_table(Path(path), name, placing, layer_name, progress)
    with failing_as(f"'{name}' cannot be read as a vector layer"):
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        names = [dataset.GetLayer(index).GetName() for index in range(dataset.GetLayerCount())]
        if layer_name not in names and (layer_name or len(names) != 1):
            raise InputError(f"'{Path(path).name}' holds the layers {', '.join(names)}, so name one of them.")
        layer = dataset.GetLayerByName(layer_name or names[0])
        # Whole columns at once: field by field, the bindings would take far longer than the gridding.
        geometry = layer.GetGeometryColumn() or "wkb_geometry"
        shapes: list[bytes] = []
        columns: dict[str, list[object]] = {column.name: [] for column in layer.schema}
        for batch in layer.GetArrowStreamAsNumPy(["INCLUDE_FID=NO"]):
            count = len(next(iter(batch.values())))
            shapes += [b"" if shape is None else bytes(shape) for shape in batch.get(geometry, [None] * count)]
            for title, column in columns.items():
                column += batch[title].tolist()
        crs = layer.GetSpatialRef().ExportToWkt() if layer.GetSpatialRef() else ""
    return Features(
        name, shapes, crs, {title: _decoded(cells) for title, cells in columns.items()}, meanings=placing.meanings
    )


def _decoded(cells: list[object]) -> list[object]:
    """A column's texts together, since a shapefile need not say how they are encoded."""
    if not (raw := list(dict.fromkeys(cell for cell in cells if isinstance(cell, bytes)))):
        return cells
    texts: dict[object, str] = dict(zip(raw, text_of(SEPARATOR.join(raw)).split(SEPARATOR.decode()), strict=False))
    return [texts.get(cell, "") if isinstance(cell, bytes) else cell for cell in cells]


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
