"""Magnetic readings from any source: a UBC file, points, a table or a grid."""

import re
from pathlib import Path

import numpy as np

from ...engine import InputError, Progress
from ...engine.inversion.surveys import InducingField, Survey
from ..rasters.raster import Raster, RasterSource
from ..staging import FilePath
from ..suffixes import RASTER_SUFFIXES, VECTOR_SUFFIXES
from ..tables.features import Features
from ..tables.headings import ELEVATION, Placing, column_like, names_a_coordinate
from ..vectors import has_headings, places_of, read_features, read_xyz
from ..volumes.geotiff import flat_crs
from .observations import read_magnetic
from .topography import raster_points

Observations = FilePath | Features | RasterSource
ANOMALY = re.compile(
    r"(res(idual)?)?(tmi|tfa|rmi|mag(netics?)?|anom(aly)?|tma)(anom(aly)?|res(idual)?)?(nt)?|dobs|value"
)
ERROR = re.compile(r"(err(or)?|std(dev)?|sd|sigma|unc(ert(ainty)?)?)(nt)?")
BOOKKEEPING = re.compile(r"f?id|line|fiducial|flight|date|time")


def read_anomalies(
    source: Observations, crs: str, field: str, error_field: str, progress: Progress
) -> tuple[Survey, InducingField | None, str]:
    """The readings, the inducing field if the source gives one, and their CRS. Missing elevations are NaN."""
    if not isinstance(source, Features | RasterSource):
        path = Path(source)
        if path.suffix.lower() in RASTER_SUFFIXES:
            source = RasterSource.of(path)
        elif path.suffix.lower() in VECTOR_SUFFIXES:
            source = read_features(path, placing=Placing(metric=True))
        elif has_headings(path):
            source = read_xyz(path)
        else:
            return *read_magnetic(path), flat_crs(crs, path.name)
    if isinstance(source, RasterSource):
        raster = Raster(source, needs_crs=False)
        crs = flat_crs(crs or raster.grid.crs, raster.name)
        points = raster_points(raster, crs)
        unknown = np.full(len(points), np.nan)
        return Survey(raster.name, np.column_stack([points[:, :2], unknown]), points[:, 2], unknown), None, crs
    crs = flat_crs(crs or source.crs, source.name)
    places = places_of(source, crs, needs_z=False)
    error_field = error_field or column_like(source.columns, ERROR)
    values = source.numbers(field or _anomaly_column(source, error_field, progress)).values
    errors = source.numbers(error_field).values if error_field else np.full(len(values), np.nan)
    needed_axes = 2 if np.isnan(places[:, 2]).all() else 3
    kept = ~np.isnan(values) & ~np.isnan(places[:, :needed_axes]).any(1)
    if not kept.all():
        progress.warn(f"{np.sum(~kept):,} readings of '{source.name}' lack a place or a value, and are left out.")
    return Survey(source.name, places[kept], values[kept], errors[kept]), None, crs


def _anomaly_column(table: Features, error_field: str, progress: Progress) -> str:
    others = [name for name in table.columns if name != error_field and not names_a_coordinate(name, table.columns)]
    others = [name for name in others if not (column_like([name], ELEVATION) or column_like([name], BOOKKEEPING))]
    names = [name for name in others if column_like([name], ANOMALY)] or list(filter(table.holds_numbers, others))
    if len(names) != 1:
        found = ", ".join(names) or "none"
        raise InputError(f"Set FIELD to the anomaly's column in '{table.name}', which has {found}.")
    progress.info(f"The anomaly is taken from '{names[0]}'.")
    return names[0]
