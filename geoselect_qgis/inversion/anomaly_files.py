"""Reading gravity and magnetic surveys: from UBC files, tables, Geosoft XYZ, point layers, grids and geoh5."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.progress import Progress
from ..files.columns import Columns, require_known
from ..files.features import Features
from ..files.grid import metres_per_unit
from ..files.headings import (
    CLEARANCE,
    ELEVATION,
    ERROR,
    GRAVITY,
    MEASURED,
    SENSOR_ELEVATION,
    Placing,
    column_like,
    is_in_per_cent,
)
from ..files.rasters import Raster, RasterSource
from ..files.sources import RASTER_SUFFIXES, VECTOR_SUFFIXES
from ..files.staging import FilePath
from ..files.vectors import has_headings, point_coordinates, point_z, read_features, read_xyz
from ..volumes import geoh5
from ..volumes.geotiff import projected_crs
from ..volumes.topography import MOST_POINTS, raster_points
from .surveys import InducingField, Survey
from .ubc_files import read_ubc_anomalies

Observations = FilePath | Features | RasterSource
INDUCING = ("inclination", "declination", "strength")
# Other units of gravity in which a heading may end, and their sizes in mGal.
_MILLIGALS = {r"([μu]|micro)gals?": 1e-3, r"gu|[μu]m/?s\^?-?[2²]": 0.1}


class Anomalies(NamedTuple):
    """A survey as it was read, with whatever else its file tells. `crs` is WKT, or empty for a local grid."""

    survey: Survey  # where elevations are missing, they are NaN
    crs: str
    inducing: InducingField | None = None
    ground: Floats | None = None  # rows of (x, y, z), from an altimeter


class _Request(NamedTuple):
    """The arguments of `read_anomalies`, as every reader takes them."""

    usual: re.Pattern[str]
    crs: str
    field: str
    error_field: str
    meanings: Mapping[str, str]
    progress: Progress

    @property
    def placing(self) -> Placing:
        return Placing(metric=True, meanings=self.meanings)


def read_anomalies(
    source: Observations,
    usual: re.Pattern[str],
    crs: str,
    field: str,
    error_field: str,
    meanings: Mapping[str, str],
    progress: Progress,
) -> Anomalies:
    """Read gravity in mGal or magnetic anomalies in nT, at places in `crs`, or without one in the source's own CRS.

    `field` and `error_field` name the columns of the readings and of their errors. Without a `field`, the column is the
    one whose heading matches `usual`, which is `GRAVITY` or `MAGNETIC`. `meanings` is the parameter COLUMNS.
    """
    request = _Request(usual, crs, field, error_field, meanings, progress)
    if isinstance(source, Features):
        return _from_points(source, request)
    if isinstance(source, RasterSource):
        return _from_grid(source, request)
    path = Path(source)
    return _READERS.get(path.suffix.lower(), _read_text)(path, request)


def _read_grid(path: Path, request: _Request) -> Anomalies:
    return _from_grid(RasterSource.of(path), request)


def _read_layer(path: Path, request: _Request) -> Anomalies:
    return _from_points(read_features(path, placing=request.placing), request)


def _read_geoh5(path: Path, request: _Request) -> Anomalies:
    """Read the one grid or set of points that has the readings. A large one is sampled evenly."""
    entities = [each for each in geoh5.read_entities(path, ("grid", "points")) if each.columns]
    entity = geoh5.choose_entity(
        entities, request.field, lambda each: bool(column_like(each.columns, request.usual)), "readings", path.name
    )
    rows = np.flatnonzero(np.isfinite(list(entity.columns.values())).any(0))
    rows = rows[:: len(rows) // MOST_POINTS + 1]
    columns = {title: values[rows].tolist() for title, values in entity.columns.items()}
    points = Features(entity.name, [point_z(*place) for place in entity.places[rows]], entity.crs, columns)
    return _from_points(points, request._replace(field=request.field.rpartition("/")[2]))


def _read_text(path: Path, request: _Request) -> Anomalies:
    """Read a table or Geosoft XYZ if the file has headings, and otherwise a UBC observation file."""
    if has_headings(path, request.placing):
        return _from_points(read_xyz(path, request.placing, request.progress), request)
    survey, inducing = read_ubc_anomalies(path, request.progress)
    return Anomalies(survey, projected_crs(request.crs, path.name), inducing)


# The reader for each suffix. Any other file goes to `_read_text`.
_READERS: dict[str, Callable[[Path, _Request], Anomalies]] = {
    **dict.fromkeys(RASTER_SUFFIXES, _read_grid),
    **dict.fromkeys(VECTOR_SUFFIXES, _read_layer),
    geoh5.SUFFIX: _read_geoh5,
}


def _from_grid(source: RasterSource, request: _Request) -> Anomalies:
    """Take a reading from each cell of a grid's first band. A grid has neither elevations nor errors."""
    raster = Raster(source, needs_crs=False)
    crs = projected_crs(request.crs or raster.grid.crs, raster.name)
    points = raster_points(raster, crs)
    values = points[:, 2] * _unit_factor(raster.band(0).GetUnitType() or raster.name, request.usual, request.progress)
    unknown = np.full(len(points), np.nan)
    return Anomalies(Survey(raster.name, np.column_stack([points[:, :2], unknown]), values, unknown), crs)


def _from_points(points: Features, request: _Request) -> Anomalies:
    """Take a reading from each point, with its error, and with the ground under it if there is an altimeter."""
    usual, crs, field, error_field, meanings, progress = request
    require_known(meanings, [points])
    columns = Columns(replace(points, meanings={**points.meanings, **meanings}))
    crs = projected_crs(crs or points.crs, points.name)
    table = columns.table
    sensor = "" if columns.axis("z") else column_like(table.columns, SENSOR_ELEVATION)
    places = point_coordinates(table, crs, sensor, needs_z=False, columns=columns)
    error_field = error_field or column_like(table.columns, ERROR)
    field = field or _anomaly_column(columns, usual, error_field, progress)
    scale = _unit_factor(f"{field} {table.units.get(field, '')}".strip(), usual, progress)
    values = scale * columns.readings(field)
    errors = table.numbers(error_field).values if error_field else np.full(len(values), np.nan)
    errors = errors * (np.abs(values) / 100 if is_in_per_cent(error_field) else scale)
    ground = None
    if altimeter := column_like(table.columns, CLEARANCE):
        ground = places.copy()
        ground[:, 2] -= columns.lengths(altimeter, metres_per_unit(table.crs or crs), metres_per_unit(crs))
        columns.note(altimeter, "the sensor's height, which gives the ground unless TOPOGRAPHY or HEIGHT does")
        ground = ground[np.isfinite(ground).all(1)]
    columns.log(progress)
    needed_axes = 2 if np.isnan(places[:, 2]).all() else 3
    kept = ~np.isnan(values) & ~np.isnan(places[:, :needed_axes]).any(1)
    if not kept.all():
        progress.warn(f"{np.sum(~kept):,} readings of '{table.name}' lack a place or a value, and are left out.")
    survey = Survey(table.name, places[kept], values[kept], errors[kept])
    return Anomalies(survey, crs, _inducing_field(table), ground if ground is not None and len(ground) else None)


def _inducing_field(table: Features) -> InducingField | None:
    """Read the inducing field from the columns that a layer of predicted readings has. A shapefile cuts them short."""
    titles = [column_like(table.columns, re.compile(f"{name}|{name[:10]}")) for name in INDUCING]
    if not all(titles):
        return None
    inclination, declination, strength = (float(np.nanmedian(table.numbers(title).values)) for title in titles)
    return InducingField(inclination, declination, strength)


def _unit_factor(heading: str, usual: re.Pattern[str], progress: Progress) -> float:
    """Return the factor to mGal, if the heading of a column of gravity ends in another unit, and otherwise 1."""
    for unit, milligals in _MILLIGALS.items() if usual is GRAVITY else ():
        if re.search(rf"(^|[\W_])({unit})\W*$", heading.casefold()):
            progress.info(f"Each unit of '{heading}' is {milligals:g} mGal.")
            return milligals
    return 1.0


def _anomaly_column(columns: Columns, usual: re.Pattern[str], error_field: str, progress: Progress) -> str:
    """Find the column of readings: the one with a usual heading, or else the only one of measurements."""
    table = columns.table
    heights = (ELEVATION, SENSOR_ELEVATION, CLEARANCE)
    others = [
        name for name in table.columns if name != error_field and not any(column_like([name], each) for each in heights)
    ]
    names = [name for name in others if column_like([name], usual)]
    names = names or [name for name in others if columns.role(name) in MEASURED]
    if len(names) != 1:
        found = ", ".join(names) or "none"
        raise InputError(f"Set FIELD to the anomaly's column in '{table.name}', which has {found}.")
    progress.info(f"The anomaly is taken from '{names[0]}'.")
    return names[0]
