"""UBC-GIF's observation files: those of GRAV3D and MAG3D, and those of DCIP2D and DCIP3D."""

import re
from pathlib import Path

import numpy as np

from ..core.arrays import Floats, Mask
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..files.text import Line, number_lines, plain_text
from .surveys import InducingField, Survey, drop_missing, half_space

_IP_TYPE = re.compile(r"\s*IPTYPE\s*=\s*(\d)", re.IGNORECASE)
_TWO_DIMENSIONS = re.compile(r"^\s*COMMON_CURRENT", re.IGNORECASE | re.MULTILINE)

_Row = tuple[int, list[float]]  # a line's number, and the electrodes, the reading and its error


def read_ubc_anomalies(path: Path, progress: Progress = SILENT) -> tuple[Survey, InducingField | None]:
    """Read a gravity or magnetic file, and the inducing field if it gives one.

    A magnetic file is headed by its inducing field and a count, and a gravity file by a count. Bare rows are read too.
    """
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
    table = drop_missing(np.array([[*values, np.nan][:5] for _, values in rows]).reshape(-1, 5), path.name, progress)
    return Survey(path.name, table[:, :3], table[:, 3], table[:, 4]), field


def _field_in_header(heading: list[list[float]], name: str) -> InducingField | None:
    """Read the inducing field from the first line, and from a second the direction in which the anomaly is measured."""
    if len(heading[0]) != 3 or not abs(heading[0][2]) > 1:
        return None
    if len(heading) == 2 and heading[1][2:] == [0]:
        raise InputError(f"'{name}' gives each reading its own direction, and only one for all is supported.")
    inclination, declination, strength = heading[0]
    along = heading[-1][:2]
    return InducingField(inclination, declination, strength, None if along == heading[0][:2] else (along[0], along[1]))


def read_ubc_electrical(path: Path, progress: Progress = SILENT, text: str | None = None) -> tuple[Survey, Mask]:
    """Read a DC or IP file in the general, surface or simple layout, in 2D or in 3D.

    Also returns a mask of the readings that IPTYPE=2 marks as secondary voltages. A y or a z that the layout lacks is
    NaN. `text` is the file's `plain_text`, if the caller has it already.
    """
    text = plain_text(path) if text is None else text
    lines = list(number_lines(path, keywords="IPTYPE|COMMON_CURRENT", text=text))
    declared = lines.pop(0).values if _starts_with_counts(lines) else []
    try:
        rows, sources = _rows_by_source(lines, path.name)
    except InputError:
        if not _is_simple_layout(lines):
            raise
        _require_no_headings(text.splitlines()[: lines[0].number - 1], len(lines[0].values), path.name)
        width = 4 if len(lines[0].values) < 7 else 12
        rows, sources = [(number, [*values, np.nan][: width + 2]) for number, values in lines], len(lines)
    # A 3D file may also count its readings, where a 2D one has two flags.
    readings = [count for count in declared[2:] if count > 1]
    if declared and (declared[0] != sources or readings not in ([], [len(rows)])):
        counts = f"{declared[0]:g} sources" + "".join(f" and {each:g} readings" for each in readings)
        raise InputError(f"'{path.name}' declares {counts}, and has {sources} and {len(rows)}.")
    marks = [
        (number, int(mark[1])) for number, line in enumerate(text.splitlines(), 1) if (mark := _IP_TYPE.match(line))
    ]
    since, kinds = np.array([(0, 1), *marks]).T  # each holds until the next
    kinds = kinds[np.searchsorted(since, [number for number, _ in rows]) - 1]
    table = drop_missing(np.column_stack([kinds, [values for _, values in rows]]), path.name, progress)
    axes = {4: [0], 8: [0, 2] if _TWO_DIMENSIONS.search(text) else [0, 1], 12: [0, 1, 2]}[table.shape[1] - 3]
    places = np.full((len(table), 4, 3), np.nan)
    places[..., axes] = table[:, 1:-2].reshape(len(table), 4, len(axes))
    values, errors = table[:, -2:].T
    if _are_conductivities(errors, values, places):
        progress.info(f"The last column of '{path.name}' is apparent conductivity, and is not taken for the error.")
        errors = np.full(len(errors), np.nan)
    return Survey(path.name, places, values, errors), table[:, 0] == 2


def _starts_with_counts(lines: list[Line]) -> bool:
    """Whether the first line holds counts. Three numbers do, unless they are a 2D source followed by receivers."""
    if len(lines) < 3 or len(lines[0].values) != 3:
        return len(lines) > 1 and len(lines[0].values) < 3
    following = lines[1].values
    return len(following) in (5, 7) or (
        len(following) == 3 and set(lines[0].values[1:]) <= {0, 1} and not following[2] % 1
    )


def _rows_by_source(lines: list[Line], name: str) -> tuple[list[_Row], int]:
    """Read the layouts in which each source's line ends in the count of the receivers' lines under it.

    Returns a row for each reading, and the number of sources.
    """
    if len(lines) < 2 or len(lines[0].values) not in (3, 5, 7):
        raise InputError(
            f"'{name}' is in none of UBC's layouts or Res2DInv's, and has no headings that name the electrodes, such "
            "as A, B, M and N."
        )
    width = len(lines[0].values) - 1  # the coordinates of two electrodes
    with_errors = len(lines[1].values) == width + 2
    rows: list[_Row] = []
    sources = at = 0
    while at < len(lines):
        number, (*source, count) = lines[at]
        is_source = len(source) == width and count % 1 == 0
        receivers = [line.values for line in lines[at + 1 : at + 1 + max(0, int(count))]] if is_source else []
        if not is_source or len(receivers) != count or any(len(each) != width + 1 + with_errors for each in receivers):
            start = f"line {number}" if is_source else f"before line {number}"
            raise InputError(
                f"'{name}', {start}: a source's count of receivers disagrees with the rows that follow it."
            )
        rows += [(number, [*source, *receiver, np.nan][: 2 * width + 2]) for receiver in receivers]
        sources += 1
        at += 1 + len(receivers)
    if not rows:
        raise InputError(f"'{name}' has no readings.")
    return rows, sources


def _is_simple_layout(lines: list[Line]) -> bool:
    """Whether every line is a whole reading. The lines of a broken 3D surface file are not, and repeat an x or a y."""
    widths = {len(line.values) for line in lines}
    if widths in ({13}, {14}):
        return True
    return widths in ({5}, {6}) and sum(bool({*each[:2]} & {*each[2:4]}) for _, each in lines) < len(lines) / 20


def _require_no_headings(titles: list[str], columns: int, name: str) -> None:
    """Refuse a table whose headings were not recognised, since its columns may be anything."""
    last = next((line for line in reversed(titles) if line.strip()), "")
    if len(re.split(r"[,;\t]", last)) == columns or (len(last.split()) == columns and re.search(r"(?i)rho|res", last)):
        raise InputError(
            f"The headings of '{name}' are not known, so call the electrodes A, B, M and N, and the reading "
            "'resistance' or 'rho'."
        )


def _are_conductivities(column: Floats, volts: Floats, places: Floats) -> bool:
    """Whether the last column is apparent conductivity, which UBC's forward program writes in place of the error."""
    places = np.nan_to_num(places)
    with np.errstate(all="ignore"):
        ratios = [column * volts / half_space(places, ground) for ground in (None, places[..., 2].max(initial=-1e9))]
    return any(len(each) and np.mean(np.abs(np.abs(each) - 1) < 0.1) > 0.8 for each in ratios)
