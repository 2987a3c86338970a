"""DC and IP readings from any source: UBC's layouts, Res2DInv's, a table, a layer or geoh5."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...engine import InputError, Progress
from ...engine.arrays import Mask
from ...engine.inversion.surveys import Survey
from ..staging import FilePath
from ..suffixes import VECTOR_SUFFIXES
from ..tables.features import Features
from ..tables.reader import read_table
from ..vectors import as_features, has_headings
from ..volumes.geotiff import flat_crs
from . import geoh5
from .electrical_tables import Fields, electrode_placing, read_electrical_table
from .res2dinv import is_res2dinv, read_res2dinv
from .ubc_electrical import read_ubc_electrical

ElectricalSource = FilePath | Features


class Readings(NamedTuple):
    """Of one line, or of a whole survey that is on the map."""

    dc: Survey | None
    ip: Survey | None
    secondary: Mask | None = None  # the IP readings that are secondary voltages


def read_electrical(
    source: ElectricalSource, is_ip: bool, crs: str, fields: Fields, meanings: Mapping[str, str], progress: Progress
) -> tuple[list[Readings], str]:
    """Also their CRS, which is `crs` if that is given. A UBC file does not say whether it `is_ip`."""
    placing = electrode_placing(meanings)
    path = Path("" if isinstance(source, Features) else source)
    if isinstance(source, Features) or path.suffix.lower() in VECTOR_SUFFIXES:
        table = as_features(source, placing, progress)
    elif path.suffix.lower() == geoh5.SUFFIX:
        table = _geoh5_table(path, fields.ip if is_ip else fields.dc, meanings)
        fields = Fields(*(each.rpartition("/")[2] for each in fields))
    elif has_headings(path, placing):
        table = read_table(path, path.name, placing, progress=progress)
    elif is_res2dinv(path):
        return [Readings(*read_res2dinv(path, progress))], flat_crs(crs, path.name)
    else:
        survey, secondary = read_ubc_electrical(path, progress)
        return [Readings(None, survey, secondary) if is_ip else Readings(survey, None)], flat_crs(crs, path.name)
    crs = flat_crs(crs or table.crs, table.name)
    lines = read_electrical_table(replace(table, crs=table.crs or crs), crs, fields, progress)
    if not lines:
        raise InputError(f"'{table.name}' has no readings.")
    return [Readings(*line) for line in lines], crs


def _geoh5_table(path: Path, field: str, meanings: Mapping[str, str]) -> Features:
    surveys = geoh5.read_entities(path, ("electrodes",))
    survey = geoh5.chosen(surveys, field, lambda each: bool(each.columns), "DC readings", path.name)
    places = survey.places.reshape(-1, 12).T
    columns = {name + axis: places[3 * "abmn".index(name) + "xyz".index(axis)] for name in "abmn" for axis in "xyz"}
    cells = {title: np.asarray(values).tolist() for title, values in (columns | survey.columns).items()}
    return Features(path.name, [b""] * len(survey.places), survey.crs, cells, meanings=meanings)
