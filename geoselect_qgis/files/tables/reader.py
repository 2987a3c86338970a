"""Tables, as people save them: delimited text and spreadsheets."""

import csv
import io
import math
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
from osgeo import gdal

from ...engine import SILENT, InputError, Progress
from ...engine.evidence.readings import decimal_mark, is_number
from ..gdal_errors import failing_as
from ..rasters.grid import spatial_reference
from ..suffixes import SHEET_SUFFIXES
from .features import Features
from .headings import Placing, coordinate_columns

Row = tuple[int, list[object]]  # its number as the user sees it, and its cells

HEADER_WITHIN = 100  # rows
SUMMARY = re.compile(r"(grand |sub)?totals?:?|(sum|mean|average|median|minimum|maximum):?", re.IGNORECASE)


def read_table(
    path: Path, name: str, placing: Placing = Placing(), sheet: str | None = None, progress: Progress = SILENT
) -> Features:
    """A point for each row, placed by its coordinate columns. `name` is what messages call the table."""
    with failing_as(f"'{name}' cannot be read as a table"):
        if path.suffix.lower() in SHEET_SUFFIXES:
            found = [table for rows in _sheets(path, sheet) if (table := _with_header(rows, placing))]
        else:
            # The delimiter that shows the coordinates' columns is the file's.
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            tables = (_with_header(_split(text, each, name), placing, each == " ") for each in "\t;,| ")
            found = list(islice(filter(None, tables), 1))
    if len(found) > 1:
        raise InputError(f"'{name}' has several sheets with such columns, so add the one that you want as a layer.")
    return _features(name, found[0] if found else None, placing, progress)


def table_features(name: str, rows: Sequence[Row], placing: Placing) -> Features:
    """From rows that are already split, the header among them."""
    return _features(name, _with_header(iter(rows), placing), placing, SILENT)


def _split(text: str, delimiter: str, name: str) -> Iterator[Row]:
    lines = (line.strip() + "\n" for line in io.StringIO(text)) if delimiter == " " else io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells and "\n" in cells[-1] and text.count('"') % 2:
                raise csv.Error
            yield line, list(cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"'{name}', row {line}: a quotation mark is never closed.") from None


def _sheets(path: Path, wanted: str | None) -> Iterator[Iterator[Row]]:
    options = {f"OGR_{kind}_HEADERS": "DISABLE" for kind in ("XLS", "XLSX", "ODS")}
    flags = gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR
    with gdal.config_options(options, thread_local=True), gdal.OpenEx(str(path), flags) as book:
        for sheet in map(book.GetLayer, range(book.GetLayerCount())):
            if wanted in (None, sheet.GetName()):
                yield iter(_with_numbers([(row.GetFID(), list(row.items().values())) for row in sheet]))


def _with_numbers(rows: list[Row]) -> list[Row]:
    """Under a heading, GDAL gives a sheet's numbers as text, which must not be read by a decimal comma beside them.

    A limit such as <0,5 is text in any column. Only a plain 12,5 shows that 1.250 was typed as text too, for 1250.
    """

    def mark(cells: Iterable[object]) -> str:
        return decimal_mark(cell for cell in cells if not _text(cell).startswith(("<", ">")))

    columns = list(zip_longest(*(cells for _, cells in rows)))
    of_sheet = mark(chain.from_iterable(columns))
    typed = [(mark(column) or of_sheet) == "," for column in columns]

    def read(cell: object, as_text: bool) -> object:
        return float(cell) if not as_text and isinstance(cell, str) and re.fullmatch(r"-?\d+\.\d+", cell) else cell

    return [(number, list(map(read, cells, typed))) for number, cells in rows]


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


@dataclass(frozen=True)
class _Table:
    header: list[str]
    rows: Iterator[Row]
    axes: tuple[int, int]
    in_degrees: bool
    spaced: bool  # split at spaces, where an empty cell leaves no trace

    def is_data(self, cells: Sequence[object]) -> bool:
        """A lone cell is a note, a spreadsheet may end in totals, and joined files repeat their headings."""
        filled = list(islice(filter(None, map(_text, cells)), 2))
        if len(filled) < 2 or SUMMARY.fullmatch(filled[0]):
            return False
        axes = [axis for axis in self.axes if axis < len(cells)]
        return any(_text(cells[axis]).casefold() != self.header[axis].casefold() for axis in axes)


def _with_header(rows: Iterator[Row], placing: Placing, spaced: bool = False) -> _Table | None:
    """The header is the first row that names both coordinates, so titles and notes above it do not matter."""
    for _, cells in islice(rows, HEADER_WITHIN):
        header = [_text(cell) for cell in cells]
        if found := coordinate_columns(header, placing):
            return _Table(header, rows, *found, spaced)
    return None


def _features(name: str, table: _Table | None, placing: Placing, progress: Progress) -> Features:
    if table is None:
        lacks = "no" if placing.keys else "no geometry, and no"
        raise InputError(f"'{name}' has {lacks} row of UTF-8 headings that names {placing.sought()}.")
    width = len(table.header)
    rows = [(number, cells) for number, cells in _watched(table.rows, progress) if table.is_data(cells)]
    doubts = _even_out(rows, table, name)
    columns = list(zip(*(cells for _, cells in rows), strict=True)) or [()] * width
    titles = [title or f"column {index + 1}" for index, title in enumerate(table.header)]
    for index, title in enumerate(titles):
        if titles.count(title) > 1 and index in table.axes:
            titles[index] = f"{title} coordinate"
    crs = placing.crs
    if table.in_degrees and not (crs and spatial_reference(crs).IsGeographic()):
        crs = "EPSG:4326"
    split_too_often = "it has more cells than there are headings, so quote any that holds the separator"
    faults = {titles[index]: f"row {number}: {split_too_often}" for index, number in doubts.items()}
    faults |= {title: f"two columns are headed '{title}'" for title in titles if titles.count(title) > 1}
    mark = decimal_mark(chain.from_iterable(cells for _, cells in rows[:: len(rows) // 500 + 1]))
    by_title = dict(zip(titles, columns, strict=True))
    features = Features(name, [b""] * len(rows), crs, by_title, [number for number, _ in rows], mark, faults)
    if placing.keys:
        return features
    return _placed(replace(features, coordinates=(titles[table.axes[0]], titles[table.axes[1]])), table.in_degrees)


def _even_out(rows: Sequence[Row], table: _Table, name: str) -> dict[int, int]:
    """Give every row a cell for each heading. Returns the columns left in doubt, each with the first row to blame."""
    width = len(table.header)
    numeric = _numeric_columns([cells for _, cells in rows if len(cells) == width], width)
    doubts: dict[int, int] = {}
    for number, cells in rows:
        if len(cells) > width:
            cells[:], doubtful = _realigned(cells, width, numeric)
            doubts |= dict.fromkeys(doubtful - set(doubts), number)
        if table.spaced and len(cells) < width and any(map(is_number, cells)):
            raise InputError(f"'{name}', row {number}: it lacks a cell, and spaces do not show which.")
        cells.extend([None] * (width - len(cells)))
    return doubts


def _watched(rows: Iterable[Row], progress: Progress) -> Iterator[Row]:
    for count, row in enumerate(rows):
        if count % 5000 == 0:
            progress.update(0)
        yield row


def _placed(features: Features, in_degrees: bool) -> Features:
    x, y = (features.numbers(title).values for title in features.coordinates)
    if in_degrees and len(wrong := np.flatnonzero((np.abs(x) > 360) | (np.abs(y) > 90))):
        place = f"{x[wrong[0]]:g}, {y[wrong[0]]:g}"
        raise InputError(f"'{features.name}', {features.row(wrong[0])}: {place} is not a longitude and a latitude.")
    points = zip(x.tolist(), y.tolist(), strict=True)
    shapes = [struct.pack("<BIdd", 1, 1, *point) if math.isfinite(sum(point)) else b"" for point in points]  # as WKB
    return replace(features, shapes=shapes)


def _numeric_columns(rows: Sequence[Sequence[object]], width: int) -> list[int]:
    sample = rows[:: len(rows) // 200 + 1]
    filled = [[row[index] for row in sample if _text(row[index])] for index in range(width)]
    return [index for index, cells in enumerate(filled) if sum(map(is_number, cells)) > 0.9 * len(cells)]


def _realigned(cells: list[object], width: int, numeric: Sequence[int]) -> tuple[list[object], set[int]]:
    """A row that an unquoted separator has split too often, and the columns whose values that leaves in doubt.

    Any cell may be the split one, provided that the columns of numbers then hold numbers.
    """

    def plausible(row: Sequence[object]) -> bool:
        return all(is_number(row[index]) or not _text(row[index]) for index in numeric)

    extra = len(cells) - width
    if not any(map(_text, cells[width:])) and plausible(cells):
        return cells[:width], set()
    joined = [
        [*cells[:at], ",".join(map(_text, cells[at : at + extra + 1])), *cells[at + extra + 1 :]] for at in range(width)
    ]
    rows = [row for row in joined if plausible(row)] or joined
    return rows[0], {index for index in range(width) if len({row[index] for row in rows}) > 1}
