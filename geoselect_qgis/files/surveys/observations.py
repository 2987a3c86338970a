"""UBC-GIF observation files: magnetic readings, and DC or IP readings in the 3D layouts."""

import re
from pathlib import Path

import numpy as np

from ...engine import SILENT, InputError, Progress
from ...engine.arrays import Floats, Mask
from ...engine.inversion.dcip import half_space
from ...engine.inversion.surveys import InducingField, Survey
from ..tables.number_lines import number_lines, plain_text

NO_READING = 99999  # or its negative, and beyond
IP_TYPE = re.compile(r"\s*IPTYPE\s*=\s*(\d)", re.IGNORECASE)


def read_magnetic(path: Path, progress: Progress = SILENT) -> tuple[Survey, InducingField | None]:
    """Without the three lines that head a UBC file, it is taken as bare rows, and has no inducing field."""
    lines = list(number_lines(path))
    count_at = next((index for index, line in enumerate(lines[:3]) if len(line.values) == 1), -1)
    rows = lines[count_at + 1 :]
    if count_at >= 0 and (count := lines[count_at].values[0]) != len(rows):
        raise InputError(f"'{path.name}' declares {count:g} readings, and has {len(rows)}.")
    field = _inducing_field([line.values for line in lines[:count_at]], path.name) if count_at > 0 else None
    for number, values in rows:
        if len(values) not in (4, 5):
            raise InputError(
                f"'{path.name}', line {number}: a reading is east, north, elevation, anomaly and perhaps an error."
            )
    table = _measured(np.array([[*values, np.nan][:5] for _, values in rows]).reshape(-1, 5), path.name, progress)
    return Survey(path.name, table[:, :3], table[:, 3], table[:, 4]), field


def _inducing_field(heading: list[list[float]], name: str) -> InducingField | None:
    """The first line gives the field, and a second the direction in which the anomaly is measured."""
    if len(heading[0]) != 3 or not abs(heading[0][2]) > 1:
        return None
    if len(heading) == 2 and heading[1][2:] == [0]:
        raise InputError(f"'{name}' gives each reading its own direction, and only one for all is supported.")
    inclination, declination, strength = heading[0]
    along = heading[-1][:2]
    return InducingField(inclination, declination, strength, None if along == heading[0][:2] else (along[0], along[1]))


def _measured(table: Floats, name: str, progress: Progress) -> Floats:
    """The rows that have a place and a reading. The last two columns are the reading and its error."""
    readings = table[:, -2]
    kept = np.isfinite(table[:, :-1]).all(1) & (np.abs(readings) < NO_READING) & (readings != -9999)
    if not kept.all():
        progress.warn(f"{np.sum(~kept):,} readings of '{name}' lack a place or a value, and are left out.")
    return table[kept]


def read_electrical(path: Path, progress: Progress = SILENT) -> tuple[Survey, Mask]:
    """Also which readings it marks as secondary voltages. The surface layout leaves elevations NaN."""
    lines = list(number_lines(path, keywords="IPTYPE"))
    # An old line of counts: sources, and perhaps a marker and readings.
    declared = lines.pop(0).values if len(lines) > 1 and len(lines[0].values) <= 3 else None
    if not lines or len(lines[0].values) not in (5, 7):
        raise InputError(f"'{path.name}' is not a UBC 3D file, whose source lines give two electrodes and a count.")
    width = len(lines[0].values) - 1  # the coordinates of two electrodes
    with_errors = len(lines) > 1 and len(lines[1].values) == width + 2
    marks = (IP_TYPE.match(line) for line in plain_text(path).splitlines())
    kinds = [(number, int(mark[1])) for number, mark in enumerate(marks, 1) if mark]  # each holds until the next
    rows: list[list[float]] = []
    sources = at = 0
    while at < len(lines):
        number, (*source, count) = lines[at]
        is_source = len(source) == width and count % 1 == 0
        receivers = [line.values for line in lines[at + 1 : at + 1 + max(0, int(count))]] if is_source else []
        if not is_source or len(receivers) != count or any(len(each) != width + 1 + with_errors for each in receivers):
            start = f"line {number}" if is_source else f"before line {number}"
            raise InputError(
                f"'{path.name}', {start}: a source's count of receivers disagrees with the rows that follow it."
            )
        kind = next((kind for since, kind in reversed(kinds) if since < number), 1)
        rows += [[kind, *source, *receiver, np.nan][: 2 * width + 3] for receiver in receivers]
        sources += 1
        at += 1 + len(receivers)
    if declared and (declared[0] != sources or declared[2:] not in ([], [len(rows)])):
        counts = f"{declared[0]:g} sources" + "".join(f" and {each:g} readings" for each in declared[2:])
        raise InputError(f"'{path.name}' declares {counts}, and has {sources} and {len(rows)}.")
    table = _measured(np.array(rows).reshape(-1, 2 * width + 3), path.name, progress)
    places = np.full((len(table), 4, 3), np.nan)
    places[..., : width // 2] = table[:, 1:-2].reshape(len(table), 4, width // 2)
    values, errors = table[:, -2:].T
    if _are_conductivities(errors, values, places):
        progress.info(f"The last column of '{path.name}' is apparent conductivity, and is not taken for the error.")
        errors = np.full(len(errors), np.nan)
    return Survey(path.name, places, values, errors), table[:, 0] == 2


def _are_conductivities(column: Floats, volts: Floats, places: Floats) -> bool:
    """UBC's forward program ends each row with it, where an observation has its error."""
    places = np.nan_to_num(places)
    with np.errstate(all="ignore"):
        ratios = [column * volts / half_space(places, ground) for ground in (None, places[..., 2].max(initial=-1e9))]
    return any(len(each) and np.mean(np.abs(np.abs(each) - 1) < 0.1) > 0.8 for each in ratios)
