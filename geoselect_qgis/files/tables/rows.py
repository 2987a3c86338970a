"""Which of the rows under a header are data, and how their cells line up with it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ...engine import InputError, Progress
from ...engine.evidence.readings import UnreadableError, is_number, parse_readings
from ...engine.evidence.units import unit_named, without_unit
from .coordinates import is_angle

Row = tuple[int, list[object]]  # its number as the user sees it, and its cells

STATISTICS: dict[str, Callable[[np.ndarray], float]] = {
    "total": np.sum, "totals": np.sum, "sum": np.sum, "mean": np.mean, "average": np.mean, "median": np.median,
    "minimum": np.min, "min": np.min, "maximum": np.max, "max": np.max,
}  # fmt: skip
SUBTOTAL = re.compile(r"(grand|sub)[ -]?totals?")
LABORATORY = re.compile(
    r"units?|uom|(analysis |lab )?methods?( code)?|(\w+ )?(detection|limits?)( \w+)?|l?[ol]?dl|lo[rdq]|mdl"
)
FLIGHT_LINE = re.compile(r"(line|tie|trend|base|test|random) ?(\d\S*)", re.IGNORECASE)  # as Geosoft heads each


def text_in(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


@dataclass
class Rows:
    """Every row that is not empty is either in `data` or in `passed_over`."""

    name: str
    header: list[str]
    axes: tuple[int, int]  # the columns of X and Y, or of a hole's name and a number that each of its rows has
    keyed: bool  # the latter
    spaced: bool  # split at spaces, where an empty cell leaves no trace
    data: list[Row] = field(default_factory=list)
    passed_over: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    units: dict[int, str] = field(default_factory=dict)  # by column
    lines: list[str] = field(default_factory=list)  # the flight line of each row of data

    def read(self, rows: Iterable[Row], progress: Progress) -> None:
        line = ""
        labelled = {}  # the places in `data` of rows that start with a word such as Total
        for count, (number, cells) in enumerate(rows):
            if count % 5000 == 0:
                progress.update(0)
            filled = list(islice(filter(None, map(text_in, cells)), 3))
            if not filled:
                continue
            label = filled[0].casefold().removesuffix(":")
            if len(filled) < 3 and self.spaced and (heading := FLIGHT_LINE.fullmatch(" ".join(filled))):
                line = heading[2]
                self.passed_over["lines' headings"].append(number)
            elif kind := self._other_kind(number, cells, label, len(filled)):
                self.passed_over[kind].append(number)
            else:
                if label in STATISTICS or SUBTOTAL.fullmatch(label):
                    labelled[len(self.data)] = label
                self.data.append((number, cells))
                self.lines.append(line)
        self._without_totals(labelled)

    def _other_kind(self, number: int, cells: list[object], label: str, filled: int) -> str:
        """Nothing for a row of data."""
        first, second = (text_in(cells[axis]) if axis < len(cells) else "" for axis in self.axes)
        if _is_place(second) or (not self.keyed and _is_place(first)):
            return "" if filled > 1 and not label.startswith("/") else "notes"
        if filled < 2 or label.startswith("/") or (len(cells) <= min(self.axes)):
            return "notes"
        if [first.casefold(), second.casefold()] == [self.header[axis].casefold() for axis in self.axes]:
            return "repeated headings"
        units = {index: text_in(cell) for index, cell in enumerate(cells) if unit_named(cell)}
        is_unnamed = not self.keyed or not first
        of_units = units and not any(map(is_number, cells)) and (is_unnamed or self.axes[1] in units)
        if not (of_units or LABORATORY.fullmatch(label) or (is_unnamed and not self.data and (first or second))):
            return ""
        for index, unit in units.items():
            if unit_named(self.units.setdefault(index, unit)) != unit_named(unit):
                raise InputError(f"'{self.name}', row {number}: the unit changes to {unit}, so split the table there.")
        return "units, methods or limits"

    def _without_totals(self, labelled: dict[int, str]) -> None:
        """A digest can be called Total too, so a row is a total only if its place is none, or is that of the others."""
        if not labelled:
            return
        axis = self.axes[1]
        cells = [without_unit(row[axis])[0] if axis < len(row) else None for _, row in self.data]
        try:
            places = parse_readings(cells).values
        except UnreadableError:
            places = np.array([float(_is_place(text_in(cell))) or np.nan for cell in cells])
        ordinary = np.delete(places, list(labelled))
        ordinary = ordinary[~np.isnan(ordinary)]
        whole = np.nansum(places)

        def is_total(index: int, label: str) -> bool:
            row, place = self.data[index][1], places[index]
            hole = text_in(row[self.axes[0]]) if self.axes[0] < len(row) else ""
            if np.isnan(place) or label not in STATISTICS:
                return True
            if self.keyed:
                return hole.casefold().removesuffix(":") in ("", label)
            if STATISTICS[label] is np.sum:
                sums = [whole - place, ordinary.sum()]
                return len(places) > 2 and bool(np.isclose(place, sums, 1e-6, 0).any())
            return len(ordinary) > 1 and abs(place - STATISTICS[label](ordinary)) <= 0.01 * np.ptp(ordinary)

        totals = {index for index, label in labelled.items() if is_total(index, label)}
        self.passed_over["totals"] += [self.data[index][0] for index in sorted(totals)]
        self.data = [row for index, row in enumerate(self.data) if index not in totals]
        self.lines = [line for index, line in enumerate(self.lines) if index not in totals]

    def even_out(self) -> dict[int, int]:
        """Give each row a cell for every heading. Returns the columns left in doubt, with the first row to blame."""
        width = len(self.header)
        numeric = _numeric_columns([cells for _, cells in self.data if len(cells) == width], width)
        doubts: dict[int, int] = {}
        for number, cells in self.data:
            if len(cells) > width:
                cells[:], doubtful = _realigned(cells, width, numeric)
                doubts |= dict.fromkeys(doubtful - set(doubts), number)
            if self.spaced and len(cells) < width and any(map(is_number, cells)):
                raise InputError(f"'{self.name}', row {number}: it lacks a cell, and spaces do not show which.")
            cells.extend([None] * (width - len(cells)))
        return doubts


def _is_place(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).isdigit() or is_number(without_unit(text)[0]) or is_angle(text)


def _numeric_columns(rows: Sequence[Sequence[object]], width: int) -> list[int]:
    sample = rows[:: len(rows) // 200 + 1]
    filled = [[row[index] for row in sample if text_in(row[index])] for index in range(width)]
    return [index for index, cells in enumerate(filled) if sum(map(is_number, cells)) > 0.9 * len(cells)]


def _realigned(cells: list[object], width: int, numeric: Sequence[int]) -> tuple[list[object], set[int]]:
    """A row that an unquoted separator has split too often, and the columns whose values that leaves in doubt.

    Any cell may be the split one, provided that the columns of numbers then hold numbers.
    """

    def plausible(row: Sequence[object]) -> bool:
        return all(is_number(row[index]) or not text_in(row[index]) for index in numeric)

    extra = len(cells) - width
    if not any(map(text_in, cells[width:])) and plausible(cells):
        return cells[:width], set()
    joined = [
        [*cells[:at], ",".join(map(text_in, cells[at : at + extra + 1])), *cells[at + extra + 1 :]]
        for at in range(width)
    ]
    rows = [row for row in joined if plausible(row)] or joined
    return rows[0], {index for index in range(width) if len({row[index] for row in rows}) > 1}
