"""UBC-GIF observation files: magnetic readings, and DC or IP readings in the 3D layouts."""

import re
from pathlib import Path

import numpy as np

from ...engine.errors import InputError
from ...engine.inversion.surveys import InducingField, Survey
from ..tables.number_lines import Line, number_lines, plain_text

NO_READING = 99999  # or its negative, and beyond


def read_magnetic(path: Path) -> tuple[Survey, InducingField | None]:
    """Without the three lines that head a UBC file, it is taken as bare rows, and has no inducing field."""
    lines, field = list(number_lines(path)), None
    counted = next((index for index, (_, values) in enumerate(lines[:3]) if len(values) == 1), -1)
    heading, rows = [values for _, values in lines[: max(0, counted)]], lines[counted + 1 :]
    if counted >= 0 and lines[counted][1][0] != len(rows):
        raise InputError(f"'{path.name}' declares {lines[counted][1][0]:g} readings, and has {len(rows)}.")
    if heading and len(heading[0]) == 3 and abs(heading[0][2]) > 1:
        (inclination, declination, strength), along = heading[0], heading[-1][:2]
        if len(heading) == 2 and heading[1][2:] == [0]:
            raise InputError(f"'{path.name}' gives each reading its own direction, and only one for all is supported.")
        field = InducingField(
            inclination, declination, strength, None if along == heading[0][:2] else (along[0], along[1])
        )
    for number, values in rows:
        if len(values) not in (4, 5):
            raise InputError(
                f"'{path.name}', line {number}: a reading is east, north, elevation, anomaly and perhaps an error."
            )
    table = np.array([[*values, np.nan][:5] for _, values in rows]).reshape(-1, 5)
    table = table[np.isfinite(table[:, :4]).all(1) & (np.abs(table[:, 3]) < NO_READING) & (table[:, 3] != -9999)]
    return Survey(path.name, table[:, :3], table[:, 3], table[:, 4]), field


def read_electrical(path: Path) -> tuple[Survey, bool]:
    """Also whether it says that its IP readings are secondary voltages. The surface layout leaves elevations NaN."""
    lines, declared = list(number_lines(path, keywords="IPTYPE")), None
    if len(lines) > 1 and len(lines[0][1]) <= 3:
        declared = lines.pop(0)[1]  # an old line of counts: sources, and perhaps a marker and readings
    if not lines or len(lines[0][1]) not in (5, 7):
        raise InputError(f"'{path.name}' is not a UBC 3D file, whose source lines give two electrodes and a count.")
    width, rows, sources, at = len(lines[0][1]) - 1, list[list[float]](), 0, 0
    with_errors = len(lines[min(1, len(lines) - 1)][1]) == width + 2
    while at < len(lines):
        number, (*source, count) = lines[at]
        receivers = lines[at + 1 : at + 1 + max(0, int(count))] if count % 1 == 0 else []
        if (
            len(source) != width
            or len(receivers) != count
            or not all(_is_receiver(each, width, with_errors) for each in receivers)
        ):
            start = f"line {number}" if len(source) == width and count % 1 == 0 else f"before line {number}"
            raise InputError(
                f"'{path.name}', {start}: a source's count of receivers disagrees with the rows that follow it."
            )
        rows += [[*source, *values, np.nan][: 2 * width + 2] for _, values in receivers]
        sources, at = sources + 1, at + 1 + len(receivers)
    if declared and (declared[0] != sources or declared[2:] not in ([], [len(rows)])):
        counts = f"{declared[0]:g} sources" + "".join(f" and {each:g} readings" for each in declared[2:])
        raise InputError(f"'{path.name}' declares {counts}, and has {sources} and {len(rows)}.")
    table = np.array(rows).reshape(-1, 2 * width + 2)
    table = table[np.isfinite(table[:, :-1]).all(1) & (np.abs(table[:, -2]) < NO_READING) & (table[:, -2] != -9999)]
    places = np.full((len(table), 4, 3), np.nan)
    places[..., : width // 2] = table[:, :-2].reshape(len(table), 4, width // 2)
    secondary = bool(re.search(r"(?im)^\s*IPTYPE\s*=\s*2", plain_text(path)))
    return Survey(path.name, places, table[:, -2], table[:, -1]), secondary


def _is_receiver(line: Line, width: int, with_errors: bool) -> bool:
    return len(line[1]) == width + 1 + with_errors
