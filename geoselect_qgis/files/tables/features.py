"""A vector layer or table as plain data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...engine import InputError
from ...engine.arrays import Floats
from ...engine.evidence.readings import Readings, UnreadableError, parse_readings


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
