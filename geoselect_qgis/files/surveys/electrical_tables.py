"""DC and IP readings in a table or a layer: a row for each, with a column for each electrode's place."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...engine import InputError, Progress
from ...engine.arrays import Floats, Mask
from ...engine.inversion.electrodes import half_space
from ...engine.inversion.surveys import Survey
from ..rasters.grid import metres_in, reproject
from ..tables import headings
from ..tables.columns import Columns, require_known
from ..tables.features import Features
from ..tables.headings import ELECTRODE_AXES, ELECTRODES, UNIT, Placing, column_like, words_of

IP_UNITS = {"mv/v": "mV/V", "v/v": "V/V", "mrad": "mrad", "msec": "ms", "ms": "ms", "%": "%"}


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
