"""Gravity and magnetic readings from any source."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..files.columns import Columns, require_known
from ..files.features import Features
from ..files.grid import metres_in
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
from ..files.text import number_lines
from ..files.vectors import has_headings, places_of, point_z, read_features, read_xyz
from ..volumes import geoh5
from ..volumes.geotiff import flat_crs
from ..volumes.topography import MOST_POINTS, raster_points
from .surveys import InducingField, Survey

NO_READING = 99999  # or its negative, and beyond

Observations = FilePath | Features | RasterSource
INDUCING = ("inclination", "declination", "strength")
# The mGal in other units of gravity, as a heading may end.
MILLIGALS = {r"([μu]|micro)gals?": 1e-3, r"gu|[μu]m/?s\^?-?[2²]": 0.1}


def read_ubc_anomalies(path: Path, progress: Progress = SILENT) -> tuple[Survey, InducingField | None]:
    """A magnetic file is headed by its inducing field and a count, and a gravity file by a count. Bare rows do too."""
    lines = list(number_lines(path))
    count_at = next((index for index, line in enumerate(lines[:3]) if len(line.values) == 1), -1)
    rows = lines[count_at + 1 :]
    if count_at >= 0 and (count := lines[count_at].values[0]) != len(rows):
        raise InputError(f"'{path.name}' declares {count:g} readings, and has {len(rows)}.")
    field = _field_in_header([line.values for line in lines[:count_at]], path.name) if count_at > 0 else None
    for number, values in rows:
        if len(values) not in (4, 5):
            raise InputError(
                f"'{path.name}', line {number}: a reading is east, north, elevation, anomaly and perhaps an error."
            )
    table = measured(np.array([[*values, np.nan][:5] for _, values in rows]).reshape(-1, 5), path.name, progress)
    return Survey(path.name, table[:, :3], table[:, 3], table[:, 4]), field


def _field_in_header(heading: list[list[float]], name: str) -> InducingField | None:
    """The first line gives the field, and a second the direction in which the anomaly is measured."""
    if len(heading[0]) != 3 or not abs(heading[0][2]) > 1:
        return None
    if len(heading) == 2 and heading[1][2:] == [0]:
        raise InputError(f"'{name}' gives each reading its own direction, and only one for all is supported.")
    inclination, declination, strength = heading[0]
    along = heading[-1][:2]
    return InducingField(inclination, declination, strength, None if along == heading[0][:2] else (along[0], along[1]))


def measured(table: Floats, name: str, progress: Progress, bounded: bool = True) -> Floats:
    """The rows that have a place and a reading. The last two columns are the reading and its error.

    Unless the readings are `bounded`, as resistivities are not, a large one is real.
    """
    readings = table[:, -2]
    kept = np.isfinite(table[:, :-1]).all(1) & (readings > -NO_READING) & (readings != -9999)
    kept &= readings < (NO_READING if bounded and (readings < NO_READING).any() else 1e30)
    if not kept.all():
        progress.warn(f"{np.sum(~kept):,} readings of '{name}' lack a place or a value, and are left out.")
    return table[kept]


class Anomalies(NamedTuple):
    survey: Survey  # where elevations are missing, they are NaN
    crs: str
    inducing: InducingField | None = None
    ground: Floats | None = None  # rows of (x, y, z), from an altimeter


def read_anomalies(
    source: Observations,
    usual: re.Pattern[str],
    crs: str,
    field: str,
    error_field: str,
    meanings: Mapping[str, str],
    progress: Progress,
) -> Anomalies:
    """`usual` matches the headings that the readings' column may have, unless `field` names it."""
    if not isinstance(source, Features | RasterSource):
        path = Path(source)
        placing = Placing(metric=True, meanings=meanings)
        if path.suffix.lower() in RASTER_SUFFIXES:
            source = RasterSource.of(path)
        elif path.suffix.lower() in VECTOR_SUFFIXES:
            source = read_features(path, placing=placing)
        elif path.suffix.lower() == geoh5.SUFFIX:
            source, field = _geoh5_points(path, field, usual), field.rpartition("/")[2]
        elif has_headings(path, placing):
            source = read_xyz(path, placing, progress)
        else:
            survey, inducing = read_ubc_anomalies(path, progress)
            return Anomalies(survey, flat_crs(crs, path.name), inducing)
    if isinstance(source, RasterSource):
        raster = Raster(source, needs_crs=False)
        crs = flat_crs(crs or raster.grid.crs, raster.name)
        points = raster_points(raster, crs)
        values = points[:, 2] * _scale(raster.band(0).GetUnitType() or raster.name, usual, progress)
        unknown = np.full(len(points), np.nan)
        return Anomalies(Survey(raster.name, np.column_stack([points[:, :2], unknown]), values, unknown), crs)
    require_known(meanings, [source])
    columns = Columns(replace(source, meanings={**source.meanings, **meanings}))
    return _of_points(columns, usual, flat_crs(crs or source.crs, source.name), field, error_field, progress)


def _of_points(
    columns: Columns, usual: re.Pattern[str], crs: str, field: str, error_field: str, progress: Progress
) -> Anomalies:
    table = columns.table
    sensor = "" if columns.axis("z") else column_like(table.columns, SENSOR_ELEVATION)
    places = places_of(table, crs, sensor, needs_z=False, columns=columns)
    error_field = error_field or column_like(table.columns, ERROR)
    field = field or _anomaly_column(columns, usual, error_field, progress)
    scale = _scale(f"{field} {table.units.get(field, '')}".strip(), usual, progress)
    values = scale * columns.readings(field)
    errors = table.numbers(error_field).values if error_field else np.full(len(values), np.nan)
    errors = errors * (np.abs(values) / 100 if is_in_per_cent(error_field) else scale)
    ground = None
    if altimeter := column_like(table.columns, CLEARANCE):
        ground = places.copy()
        ground[:, 2] -= columns.lengths(altimeter, metres_in(table.crs or crs), metres_in(crs))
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
    """As a layer of predicted readings carries it. A shapefile cuts its headings short."""
    titles = [column_like(table.columns, re.compile(f"{name}|{name[:10]}")) for name in INDUCING]
    if not all(titles):
        return None
    inclination, declination, strength = (float(np.nanmedian(table.numbers(title).values)) for title in titles)
    return InducingField(inclination, declination, strength)


def _scale(heading: str, usual: re.Pattern[str], progress: Progress) -> float:
    for unit, milligals in MILLIGALS.items() if usual is GRAVITY else ():
        if re.search(rf"(^|[\W_])({unit})\W*$", heading.casefold()):
            progress.info(f"Each unit of '{heading}' is {milligals:g} mGal.")
            return milligals
    return 1.0


def _anomaly_column(columns: Columns, usual: re.Pattern[str], error_field: str, progress: Progress) -> str:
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


def _geoh5_points(path: Path, field: str, usual: re.Pattern[str]) -> Features:
    entities = [each for each in geoh5.read_entities(path, ("grid", "points")) if each.columns]
    entity = geoh5.choose_entity(
        entities, field, lambda each: bool(column_like(each.columns, usual)), "readings", path.name
    )
    rows = np.flatnonzero(np.isfinite(list(entity.columns.values())).any(0))
    rows = rows[:: len(rows) // MOST_POINTS + 1]
    columns = {title: values[rows].tolist() for title, values in entity.columns.items()}
    return Features(entity.name, [point_z(*place) for place in entity.places[rows]], entity.crs, columns)
