"""UBC-GIF observation files of gravity and magnetic readings."""

from pathlib import Path

import numpy as np

from ...engine import SILENT, InputError, Progress
from ...engine.arrays import Floats
from ...engine.inversion.surveys import InducingField, Survey
from ..tables.number_lines import number_lines

NO_READING = 99999  # or its negative, and beyond


def read_ubc_anomalies(path: Path, progress: Progress = SILENT) -> tuple[Survey, InducingField | None]:
    """A magnetic file is headed by its inducing field and a count, and a gravity file by a count. Bare rows do too."""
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
    table = measured(np.array([[*values, np.nan][:5] for _, values in rows]).reshape(-1, 5), path.name, progress)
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
