"""Tables, as people save them: delimited text and spreadsheets."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal

from ...engine import SILENT, InputError, Progress
from ...engine.evidence.readings import decimal_mark
from ...engine.evidence.units import without_unit
from ..gdal_errors import failing_as
from ..rasters.grid import spatial_reference
from ..suffixes import SHEET_SUFFIXES
from ..text import text_of
from .columns import Columns
from .coordinates import placed
from .features import Features
from .headings import Placing, coordinate_columns
from .rows import Row, Rows, text_in

HEADER_WITHIN = 100  # rows


def read_table(
    path: Path, name: str, placing: Placing = Placing(), sheet: str | None = None, progress: Progress = SILENT
) -> Features:
    """A point for each row, placed by its coordinate columns. `name` is what messages call the table."""
    with failing_as(f"'{name}' cannot be read as a table"):
        if path.suffix.lower() in SHEET_SUFFIXES:
            found = [table for rows in _sheets(path, sheet) if (table := _with_header(rows, placing))]
        else:
            # The delimiter that shows the coordinates' columns is the file's.
            text = text_of(path.read_bytes(), placing.encoding)
            tables = (_with_header(_split(text, each, name), placing, each == " ") for each in "\t;,| ")
            found = list(islice(filter(None, tables), 1))
    if len(found) > 1:
        raise InputError(f"'{name}' has several sheets with such columns, so add the one that you want as a layer.")
    return _features(name, found[0] if found else None, placing, progress)


def table_features(name: str, rows: Sequence[Row], placing: Placing, progress: Progress) -> Features:
    """From rows that are already split, the header among them."""
    return _features(name, _with_header(iter(rows), placing), placing, progress)


def _split(text: str, delimiter: str, name: str) -> Iterator[Row]:
    lines: Iterable[str] = io.StringIO(text, newline=None)
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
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
        return decimal_mark(cell for cell in cells if not text_in(cell).startswith(("<", ">")))

    columns = list(zip_longest(*(cells for _, cells in rows)))
    of_sheet = mark(chain.from_iterable(columns))
    typed = [(mark(column) or of_sheet) == "," for column in columns]

    def read(cell: object, as_text: bool) -> object:
        return float(cell) if not as_text and isinstance(cell, str) and re.fullmatch(r"-?\d+\.\d+", cell) else cell

    return [(number, list(map(read, cells, typed))) for number, cells in rows]


class _Table(NamedTuple):
    header: list[str]
    rows: Iterator[Row]
    axes: tuple[int, int]
    in_degrees: bool
    spaced: bool


def _with_header(rows: Iterator[Row], placing: Placing, spaced: bool = False) -> _Table | None:
    """The header is the first row that names both coordinates, so titles and notes above it do not matter."""
    for _, cells in islice(rows, HEADER_WITHIN):
        header = [text_in(cell) for cell in cells]
        if spaced and header and not header[0].strip("/#"):  # a comment's mark
            del header[0]
        if found := coordinate_columns(header, placing):
            return _Table(header, rows, *found, spaced)
    return None


def _features(name: str, table: _Table | None, placing: Placing, progress: Progress) -> Features:
    if table is None:
        lacks = "no" if placing.keys else "no geometry, and no"
        raise InputError(f"'{name}' has {lacks} row of headings that names {placing.sought()}.")
    rows = Rows(name, table.header, table.axes, bool(placing.keys), table.spaced)
    rows.read(table.rows, progress)
    doubts = rows.even_out()
    columns = list(zip(*(cells for _, cells in rows.data), strict=True)) or [()] * len(table.header)
    titles = [title or f"column {index + 1}" for index, title in enumerate(table.header)]
    for index in table.axes:
        if titles.count(titles[index]) > 1:
            titles[index] += " coordinate"
    split_too_often = "it has more cells than there are headings, so quote any that holds the separator"
    faults = {titles[index]: f"row {number}: {split_too_often}" for index, number in doubts.items()}
    faults |= {title: f"two columns are headed '{title}'" for title, count in Counter(titles).items() if count > 1}
    headed = zip(titles, table.header, columns, strict=True)
    # A separator at the end of each line makes a column with neither heading nor cells.
    by_title = {title: cells for title, heading, cells in headed if heading or any(map(text_in, cells))}
    sample = rows.data[:: len(rows.data) // 500 + 1]
    features = Features(
        name,
        [b""] * len(rows.data),
        placing.crs,
        ({"Line": rows.lines} if any(rows.lines) else {}) | by_title,
        [number for number, _ in rows.data],
        decimal_mark(without_unit(cell)[0] for _, cells in sample for cell in cells),
        faults,
        units={titles[index]: unit for index, unit in rows.units.items() if index < len(titles)},
        passed_over={kind: numbers for kind, numbers in rows.passed_over.items() if numbers},
        meanings=placing.meanings,
    )
    if not placing.keys:
        features = placed(replace(features, coordinates=[titles[axis] for axis in table.axes]), table.in_degrees)
        unit = Columns(features).stated_unit(features.coordinates[0])
        features = replace(features, xy_unit=unit.size if unit and unit.is_length and not table.in_degrees else None)
    progress.info(_in_words(features))
    return features


def _in_words(table: Features) -> str:
    words = f"'{table.name}' has {len(table.shapes):,} rows of data"
    if table.coordinates:
        words += f", placed by '{table.coordinates[0]}' and '{table.coordinates[1]}'"
        words += f" in {spatial_reference(table.crs).GetName()}" if table.crs else ""
    for kind, numbers in table.passed_over.items():
        words += f". {len(numbers):,} passed over as {kind}, from row {numbers[0]}"
    return words + "."
