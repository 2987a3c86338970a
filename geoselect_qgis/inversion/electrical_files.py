"""DC and IP readings from any source."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Mask
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..files import headings
from ..files.columns import Columns, require_known
from ..files.features import Features
from ..files.grid import metres_in, reproject
from ..files.headings import ELECTRODE_AXES, ELECTRODES, UNIT, Placing, column_like, words_of
from ..files.sources import VECTOR_SUFFIXES
from ..files.staging import FilePath
from ..files.tables import read_table
from ..files.text import Line, number_lines, plain_text
from ..files.vectors import as_features, has_headings
from ..volumes import geoh5
from ..volumes.geotiff import flat_crs
from .anomaly_files import measured
from .res2dinv import is_res2dinv, read_res2dinv
from .surveys import Survey, half_space

IP_TYPE = re.compile(r"\s*IPTYPE\s*=\s*(\d)", re.IGNORECASE)
TWO_DIMENSIONS = re.compile(r"^\s*COMMON_CURRENT", re.IGNORECASE | re.MULTILINE)

Row = tuple[int, list[float]]  # a line's number, and the electrodes, the reading and its error

IP_UNITS = {"mv/v": "mV/V", "v/v": "V/V", "mrad": "mrad", "msec": "ms", "ms": "ms", "%": "%"}

ElectricalSource = FilePath | Features


def read_ubc_electrical(path: Path, progress: Progress = SILENT) -> tuple[Survey, Mask]:
    """Also which readings it marks as secondary voltages. What a layout lacks, of y and z, is NaN."""
    text = plain_text(path)
    lines = list(number_lines(path, keywords="IPTYPE|COMMON_CURRENT"))
    declared = lines.pop(0).values if _starts_with_counts(lines) else []
    try:
        rows, sources = _by_source(lines, path.name)
    except InputError:
        if not _is_simple(lines):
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
        (number, int(mark[1])) for number, line in enumerate(text.splitlines(), 1) if (mark := IP_TYPE.match(line))
    ]
    since, kinds = np.array([(0, 1), *marks]).T  # each holds until the next
    kinds = kinds[np.searchsorted(since, [number for number, _ in rows]) - 1]
    table = measured(np.column_stack([kinds, [values for _, values in rows]]), path.name, progress)
    axes = {4: [0], 8: [0, 2] if TWO_DIMENSIONS.search(text) else [0, 1], 12: [0, 1, 2]}[table.shape[1] - 3]
    places = np.full((len(table), 4, 3), np.nan)
    places[..., axes] = table[:, 1:-2].reshape(len(table), 4, len(axes))
    values, errors = table[:, -2:].T
    if _are_conductivities(errors, values, places):
        progress.info(f"The last column of '{path.name}' is apparent conductivity, and is not taken for the error.")
        errors = np.full(len(errors), np.nan)
    return Survey(path.name, places, values, errors), table[:, 0] == 2


def _starts_with_counts(lines: list[Line]) -> bool:
    """Three numbers are counts, unless they are a 2D source and its receivers come next."""
    if len(lines) < 3 or len(lines[0].values) != 3:
        return len(lines) > 1 and len(lines[0].values) < 3
    following = lines[1].values
    return len(following) in (5, 7) or (
        len(following) == 3 and set(lines[0].values[1:]) <= {0, 1} and not following[2] % 1
    )


def _by_source(lines: list[Line], name: str) -> tuple[list[Row], int]:
    """Each source's line ends in the count of the receivers' lines under it. Also returns the number of sources."""
    if len(lines) < 2 or len(lines[0].values) not in (3, 5, 7):
        raise InputError(
            f"'{name}' is in none of UBC's layouts or Res2DInv's, and has no headings that name the electrodes, such "
            "as A, B, M and N."
        )
    width = len(lines[0].values) - 1  # the coordinates of two electrodes
    with_errors = len(lines[1].values) == width + 2
    rows: list[Row] = []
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


def _is_simple(lines: list[Line]) -> bool:
    """Whether every line is a whole reading. Those of a broken 3D surface file repeat an x or a y."""
    widths = {len(line.values) for line in lines}
    if widths in ({13}, {14}):
        return True
    return widths in ({5}, {6}) and sum(bool({*each[:2]} & {*each[2:4]}) for _, each in lines) < len(lines) / 20


def _require_no_headings(titles: list[str], columns: int, name: str) -> None:
    """Under headings that are not known, the columns may be anything."""
    last = next((line for line in reversed(titles) if line.strip()), "")
    if len(re.split(r"[,;\t]", last)) == columns or (len(last.split()) == columns and re.search(r"(?i)rho|res", last)):
        raise InputError(
            f"The headings of '{name}' are not known, so call the electrodes A, B, M and N, and the reading "
            "'resistance' or 'rho'."
        )


def _are_conductivities(column: Floats, volts: Floats, places: Floats) -> bool:
    """UBC's forward program ends each row with it, where an observation has its error."""
    places = np.nan_to_num(places)
    with np.errstate(all="ignore"):
        ratios = [column * volts / half_space(places, ground) for ground in (None, places[..., 2].max(initial=-1e9))]
    return any(len(each) and np.mean(np.abs(np.abs(each) - 1) < 0.1) > 0.8 for each in ratios)


class Fields(NamedTuple):
    """The headings that the user names. An empty one is found by its usual names."""

    dc: str = ""
    error: str = ""
    ip: str = ""


def electrode_placing(meanings: Mapping[str, str]) -> Placing:
    """Finds the row of headings by its first current electrode and its first measuring one."""
    keys = [
        (
            role,
            re.compile(
                "|".join(form.format(names[index]) + UNIT for names in ELECTRODES for form in ELECTRODE_AXES[0])
            ),
        )
        for role, index in (("A", 0), ("M", 2))
    ]
    return Placing(keys=tuple(keys), meanings=meanings)


def read_electrical_table(
    table: Features, crs: str, fields: Fields, progress: Progress
) -> list[tuple[Survey | None, Survey | None]]:
    """The DC and IP readings of each line. Electrodes that have a y are in `crs`, and stations are in metres."""
    if not table.shapes:
        raise InputError(f"'{table.name}' has no rows of readings.")
    require_known(table.meanings, [table])
    columns = Columns(table)
    titles = _electrode_titles(table)
    places = _places(columns, titles, crs)
    free = [title for title in table.columns if not any(title in each for each in titles)]
    dc = _voltages(columns, free, places, fields)
    ip_field = fields.ip or column_like(free, headings.CHARGEABILITY)
    ip = _with_errors(columns, ip_field, column_like(free, headings.IP_ERROR)) if ip_field else None
    if dc is None and ip is None:
        raise InputError(
            f"'{table.name}' has no column headed 'resistance', 'rho' or 'chargeability', only {', '.join(free)}. "
            "Rename it, or set FIELD to a column of volts per ampere."
        )
    columns.log(progress)
    given = np.asarray(np.isfinite(places).any((0, 1)))
    placed = np.asarray(np.isfinite(places[..., given]).all((1, 2)))
    if lacking := np.sum(~placed | np.isnan([each[0] for each in (dc, ip) if each is not None]).all(0)):
        progress.warn(f"{lacking:,} readings of '{table.name}' lack a place or a value, and are left out.")
    line_field = "" if given[1] else column_like(free, headings.SURVEY_LINE)
    names = np.array(table.names(line_field) if line_field else [table.name] * len(places))
    ip_unit = next((unit for word, unit in IP_UNITS.items() if re.search(rf"[\W_]{word}\W*$", ip_field.casefold())), "")
    if "ip_unit" in table.columns:
        ip_unit = max(table.texts("ip_unit"))

    def survey(readings: Floats | None, rows: Mask, name: str, unit: str) -> Survey | None:
        if readings is None or len(np.unique(readings[0, rows := rows & ~np.isnan(readings[0])])) < 2:
            return None
        return Survey(name, places[rows], readings[0, rows], readings[1, rows], unit)

    lines = [(name or table.name, placed & (names == name)) for name in dict.fromkeys(names[placed].tolist())]
    return [(survey(dc, rows, name, "V/A"), survey(ip, rows, name, ip_unit)) for name, rows in lines]


def _electrode_titles(table: Features) -> list[list[str]]:
    """For x, y and z, the headings of A, B, M and N. Those that it lacks are empty."""

    def titles(names: tuple[str, ...], forms: tuple[str, ...]) -> list[str]:
        found = ([column_like(table.columns, re.compile(form.format(name) + UNIT)) for name in names] for form in forms)
        return next((each for each in found if each[0] and each[2]), [""] * 4)

    for names in ELECTRODES:
        if any((axes := [titles(names, forms) for forms in ELECTRODE_AXES])[0]):
            return axes
    raise InputError(f"'{table.name}' has no columns that name the electrodes, such as A, B, M and N, or C1 and P1.")


def _places(columns: Columns, titles: list[list[str]], crs: str) -> Floats:
    """(reading, ABMN, xyz). A B or an N that is left empty is remote."""
    table = columns.table
    own = table.crs or crs
    on_map = any(np.nan_to_num(table.numbers(title).values).any() for title in titles[1] if title)
    unit = metres_in(own) if on_map else 1.0
    places = np.full((len(table.shapes), 4, 3), np.nan)
    for axis, electrode in np.ndindex(3, 4):
        if (title := titles[axis][electrode]) and (on_map or axis != 1):
            places[:, electrode, axis] = columns.lengths(title, unit, unit)
    remote = np.isnan(places[:, 1::2, 0])
    places[:, 1::2][remote] = places[:, 0::2][remote]
    stations = np.unique(places[..., 0][np.isfinite(places[..., 0])])
    if not (on_map or columns.length_unit(titles[0][0])) and np.array_equal(stations, np.arange(len(stations)) + 1):
        raise InputError(
            f"The electrodes of '{table.name}' run 1, 2, 3, and may be numbers and not places. Give their distances "
            f"along the line, or if these are metres, call '{titles[0][0]}' m in COLUMNS."
        )
    if on_map and own and crs:
        known = np.isfinite(places[..., :2]).all(2)
        places[known, :2] = reproject(places[known, :2], own, crs, table.name)
        places[..., 2] *= unit / metres_in(crs)
    return places


def _with_errors(columns: Columns, field: str, error_field: str) -> Floats:
    """Rows of the readings and of their errors, which a heading may give in per cent."""
    values = columns.readings(field)
    if not error_field:
        return np.array([values, np.full(len(values), np.nan)])
    errors = columns.readings(error_field)
    is_share = headings.is_in_per_cent(error_field) and "%" not in field
    return np.array([values, errors * np.abs(values) / 100 if is_share else errors])


def _voltages(columns: Columns, free: list[str], places: Floats, fields: Fields) -> Floats | None:
    """And their errors, in volts per ampere: from resistances, apparent resistivities, or volts and currents."""
    usual = (headings.RESISTANCE, headings.RESISTIVITY, headings.VOLTAGE)
    field = fields.dc or next(filter(None, (column_like(free, pattern) for pattern in usual)), "")
    if not field:
        return None
    readings = _with_errors(columns, field, fields.error or column_like(free, headings.ERROR))
    scales: Floats = np.ones(len(places))
    current = column_like(free, headings.CURRENT)
    if column_like([field], headings.RESISTIVITY) or re.search(r"(ohm|ω)\W?m", field.casefold()):
        columns.note(field, "apparent resistivity, in ohm-m")
        scales = half_space(places) / (metres_in(columns.table.crs) if np.isfinite(places[..., 1]).any() else 1)
    elif column_like([field], headings.VOLTAGE) and (current or "mv" in words_of(field)):
        volts, amperes = (_in_base_units(columns.table, title, unit) for title, unit in ((field, "v"), (current, "a")))
        currents = columns.readings(current)
        scales = volts / amperes / np.where(currents == 0, np.nan, currents)
    else:
        columns.note(field, "volts per ampere")
    return np.array([readings[0] * scales, readings[1] * np.abs(scales)])


def _in_base_units(table: Features, title: str, unit: str) -> float:
    """Volts or amperes for one of the column's own."""
    words = re.findall(r"[a-z]+", f"{title} {table.units.get(title, '')}".casefold())[1:]
    if unit not in words and f"m{unit}" not in words:
        raise InputError(
            f"The voltages of '{table.name}' need their currents, and both their units, so head them as in 'V (mV)' "
            "and 'I (A)'."
        )
    return 1.0 if unit in words else 1e-3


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
    survey = geoh5.choose_entity(surveys, field, lambda each: bool(each.columns), "DC readings", path.name)
    places = survey.places.reshape(-1, 12).T
    columns = {name + axis: places[3 * "abmn".index(name) + "xyz".index(axis)] for name in "abmn" for axis in "xyz"}
    cells = {title: np.asarray(values).tolist() for title, values in (columns | survey.columns).items()}
    return Features(path.name, [b""] * len(survey.places), survey.crs, cells, meanings=meanings)
