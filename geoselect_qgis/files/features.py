"""A vector layer or table as plain data, and a table's rows as points."""

import math
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from .grid import metres_in, reproject, spatial_reference
from .headings import bare_heading, datum_in, words_of
from .numbers import Readings, UnreadableError, length_ratio, parse_readings

PART = r"(\d+(?:[.,]\d+)?)"
ANGLE = re.compile(
    rf"([nsewo]?) ?([-−]?) ?{PART}(?:(?: ?[°º˚d:] ?| ){PART}(?:(?: ?['′’:m] ?| ){PART})?)?"
    r" ?[°º˚'′’\"″”]{0,2} ?([nsewo]?)"
)
PLAIN = re.compile(r"\s*[-+]?[\d.,]*\s*")
NO_PLACE = (-999, -999.9, -999.99, 99999, 999999)
FAR_FROM_ORIGIN = 10_000  # map units: a local grid may well have a point at 0, 0
NEGATIVE = ("w", "s", "o", "west", "south")  # O for oeste and ouest


def inert(text: str) -> str:
    """For a CSV file, where a spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


@dataclass(frozen=True)
class Features:
    """A layer as it was handed over, after any filter or selection."""

    name: str
    shapes: Sequence[bytes]  # WKB, and empty where a feature has no geometry
    crs: str = ""
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)
    # The rest is known only of tables.
    row_numbers: Sequence[int] = ()
    decimal_mark: str = ""
    faults: Mapping[str, str] = field(default_factory=dict)  # why a column cannot be trusted, should it be asked for
    coordinates: Sequence[str] = ()
    datum: str = ""  # the geographic CRS that their headings name
    xy_unit: float | None = None  # the metres in a unit of the shapes, if their headings state it
    units: Mapping[str, str] = field(default_factory=dict)  # by heading, from a row of them
    passed_over: Mapping[str, Sequence[int]] = field(default_factory=dict)  # the rows that hold no data, by their kind
    meanings: Mapping[str, str] = field(default_factory=dict)  # what the user says that columns are, by heading

    def row(self, index: int) -> str:
        return f"row {self.row_numbers[index]}" if self.row_numbers else f"feature {index + 1}"

    def title(self, name: str) -> str:
        """A column's own heading, from its name in any letter case."""
        alike = [title for title in self.columns if title.strip().casefold() == name.strip().casefold()]
        if name not in self.columns and len(alike) != 1:
            titles = ", ".join(list(self.columns)[:30])
            raise InputError(f"'{self.name}' has no field '{name}', only {titles or 'geometry'}.")
        return name if name in self.columns else alike[0]

    def column(self, name: str) -> Sequence[object]:
        title = self.title(name)
        if title in self.faults:
            raise InputError(f"'{self.name}', {self.faults[title]}.")
        return self.columns[title]

    def texts(self, name: str) -> list[str]:
        return ["" if cell is None else " ".join(str(cell).split()) for cell in self.column(name)]

    def names(self, name: str) -> list[str]:
        """Texts that identify something. A sheet's number 12 is the name 12, not 12.0."""
        return [re.sub(r"^(\d+)\.0$", r"\1", text) for text in self.texts(name)]

    def classes(self, name: str) -> tuple[dict[int, str], Floats]:
        """The name of each code from 1, and each feature's code or NaN. Letter case makes no new class."""
        texts = self.names(name)
        spellings = {text.casefold(): text for text in reversed(texts) if text}
        order = sorted(spellings, key=lambda key: (len(key) if key.isdigit() else np.inf, key))
        codes = {key: code for code, key in enumerate(order, 1)}
        values = np.array([codes.get(text.casefold(), np.nan) for text in texts], float)
        return {code: spellings[key] for key, code in codes.items()}, values

    def numbers(self, name: str) -> Readings:
        try:
            return parse_readings(self.column(name), self.decimal_mark)
        except UnreadableError as error:
            raise InputError(f"'{self.name}', {self.row(error.index)}, field '{name}': {error}.") from None


def is_angle(cell: object) -> bool:
    return bool(ANGLE.fullmatch(_tidy(cell)))


def _tidy(cell: object) -> str:
    return " ".join(str(cell).casefold().split())[:60]


def placed(table: Features, in_degrees: bool) -> Features:
    """With a point for each row whose `coordinates` are known."""
    x, y = (_degrees(table, title) if in_degrees else table.numbers(title).values for title in table.coordinates)
    # No position is often written as twice the same code, or as 0, 0 where no other row lies near that.
    others = y[(y != 0) & ~np.isnan(y)]
    is_far = len(others) > 0 and np.abs(others).min() > max(FAR_FROM_ORIGIN, 10 * np.ptp(others))
    x[(x == y) & (np.isin(x, NO_PLACE) | ((x == 0) & is_far))] = np.nan
    if in_degrees and len(wrong := np.flatnonzero(~np.isnan(x) & ((np.abs(x) > 360) | (np.abs(y) > 90)))):
        place = f"{x[wrong[0]]:g}, {y[wrong[0]]:g}"
        raise InputError(f"'{table.name}', {table.row(wrong[0])}: {place} is not a longitude and a latitude.")
    points = zip(x.tolist(), y.tolist(), strict=True)
    shapes = [struct.pack("<BIdd", 1, 1, *point) if math.isfinite(sum(point)) else b"" for point in points]  # as WKB
    datum = datum_in(table.coordinates[0]) or datum_in(table.coordinates[1])
    crs = table.crs
    if in_degrees and not (crs and spatial_reference(crs).IsGeographic()):
        crs = datum or "EPSG:4326"
    return replace(table, shapes=shapes, crs=crs, datum=datum)


def brought_into(crs: str, points: Floats, table: Features) -> Floats:
    """Rows of (x, y) from a layer's own unit and CRS. One that has no CRS is taken to be in `crs`."""
    own = table.crs or crs
    if own and table.xy_unit and not spatial_reference(own).IsGeographic():
        points = points * length_ratio(table.xy_unit, metres_in(own))
    if crs and table.datum and not table.crs:
        named, assumed = spatial_reference(table.datum), spatial_reference(crs)
        if abs(named.GetSemiMajor() - assumed.GetSemiMajor()) > 1:
            raise InputError(
                f"'{table.name}' has no CRS, and its field '{table.coordinates[0]}' is on {named.GetName()}, unlike "
                f"{assumed.GetName()}, so give it its CRS."
            )
    return reproject(points, own, crs or own, table.name)


def _degrees(table: Features, title: str) -> Floats:
    """From decimal degrees, degrees with minutes and seconds in one cell or in several, and letters for signs."""
    cells = [_angle(cell, table, title, row) for row, cell in enumerate(table.column(title))]
    degrees = replace(table, columns={title: cells}).numbers(title).values
    stem = bare_heading(title).removesuffix("deg")
    beside = {bare[len(stem) :]: other for other in table.columns if (bare := bare_heading(other)).startswith(stem)}
    if "min" in beside and not (np.nan_to_num(degrees) % 1).any():
        for end, parts in (("min", 60), ("sec", 3600)):
            if end in beside:
                degrees += np.copysign(np.nan_to_num(table.numbers(beside[end]).values) / parts, degrees)
    negative = np.full(len(degrees), any(word in NEGATIVE for word in words_of(title)[1:]))
    for end in set(beside) & {"hem", "hemisphere", "dir", "ns", "ew"}:
        negative = np.isin([text.casefold() for text in table.texts(beside[end])], NEGATIVE)
    return np.where(negative, -np.abs(degrees), degrees)


def _angle(cell: object, table: Features, title: str, row: int) -> object:
    """A plain number is left for the table's decimal mark to settle."""
    match = ANGLE.fullmatch(_tidy(cell)) if isinstance(cell, str) and not PLAIN.fullmatch(cell) else None
    if not match:
        return cell
    before, minus, *parts, after = match.groups("")
    degrees, minutes, seconds = (float(part.replace(",", ".") or 0) for part in parts)
    if max(minutes, seconds) > 60:
        raise InputError(f"'{table.name}', {table.row(row)}, field '{title}': '{cell}' has over 60 minutes or seconds.")
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if minus or (before or after) in NEGATIVE else 1)
