"""Magnetic readings from any source: a UBC file, points, a table or a grid."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...engine import InputError, Progress
from ...engine.inversion.surveys import InducingField, Survey
from ..rasters.raster import Raster, RasterSource
from ..staging import FilePath
from ..suffixes import RASTER_SUFFIXES, VECTOR_SUFFIXES
from ..tables.columns import Columns, require_known
from ..tables.features import Features
from ..tables.headings import ANOMALY, ELEVATION, ERROR, SENSOR_ELEVATION, Placing, column_like
from ..tables.roles import MEASURED
from ..vectors import has_headings, places_of, read_features, read_xyz
from ..volumes.geotiff import flat_crs
from .observations import read_magnetic
from .topography import raster_points

Observations = FilePath | Features | RasterSource


def read_anomalies(
    source: Observations, crs: str, field: str, error_field: str, meanings: Mapping[str, str], progress: Progress
) -> tuple[Survey, InducingField | None, str]:
    """The readings, the inducing field if the source gives one, and their CRS. Missing elevations are NaN."""
    if not isinstance(source, Features | RasterSource):
        path = Path(source)
        placing = Placing(metric=True, meanings=meanings)
        if path.suffix.lower() in RASTER_SUFFIXES:
            source = RasterSource.of(path)
        elif path.suffix.lower() in VECTOR_SUFFIXES:
            source = read_features(path, placing=placing)
        elif has_headings(path, placing):
            source = read_xyz(path, placing, progress)
        else:
            return *read_magnetic(path, progress), flat_crs(crs, path.name)
    if isinstance(source, RasterSource):
        raster = Raster(source, needs_crs=False)
        crs = flat_crs(crs or raster.grid.crs, raster.name)
        points = raster_points(raster, crs)
        unknown = np.full(len(points), np.nan)
        return Survey(raster.name, np.column_stack([points[:, :2], unknown]), points[:, 2], unknown), None, crs
    crs = flat_crs(crs or source.crs, source.name)
    require_known(meanings, [source])
    columns = Columns(replace(source, meanings={**source.meanings, **meanings}))
    sensor = "" if columns.axis("z") else column_like(source.columns, SENSOR_ELEVATION)
    places = places_of(source, crs, sensor, needs_z=False, columns=columns)
    error_field = error_field or column_like(source.columns, ERROR)
    values = columns.readings(field or _anomaly_column(columns, error_field, progress))
    columns.log(progress)
    errors = source.numbers(error_field).values if error_field else np.full(len(values), np.nan)
    needed_axes = 2 if np.isnan(places[:, 2]).all() else 3
    kept = ~np.isnan(values) & ~np.isnan(places[:, :needed_axes]).any(1)
    if not kept.all():
        progress.warn(f"{np.sum(~kept):,} readings of '{source.name}' lack a place or a value, and are left out.")
    return Survey(source.name, places[kept], values[kept], errors[kept]), None, crs


def _anomaly_column(columns: Columns, error_field: str, progress: Progress) -> str:
    table = columns.table
    heights = (ELEVATION, SENSOR_ELEVATION)
    others = [
        name for name in table.columns if name != error_field and not any(column_like([name], each) for each in heights)
    ]
    names = [name for name in others if column_like([name], ANOMALY)]
    names = names or [name for name in others if columns.role(name) in MEASURED]
    if len(names) != 1:
        found = ", ".join(names) or "none"
        raise InputError(f"Set FIELD to the anomaly's column in '{table.name}', which has {found}.")
    progress.info(f"The anomaly is taken from '{names[0]}'.")
    return names[0]
