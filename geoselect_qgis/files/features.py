"""A vector layer or table as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..engine.errors import InputError
from ..engine.readings import Readings, UnreadableError, parse_readings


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

    def row(self, index: int) -> str:
        return f"row {self.row_numbers[index]}" if self.row_numbers else f"feature {index + 1}"

    def column(self, name: str) -> Sequence[object]:
        """By its name, in any letter case."""
        alike = [title for title in self.columns if title.strip().casefold() == name.strip().casefold()]
        if name not in self.columns and len(alike) != 1:
            titles = ", ".join(list(self.columns)[:30])
            raise InputError(f"'{self.name}' has no field '{name}', only {titles or 'geometry'}.")
        title = name if name in self.columns else alike[0]
        if title in self.faults:
            raise InputError(f"'{self.name}', {self.faults[title]}.")
        return self.columns[title]

    def texts(self, name: str) -> list[str]:
        return ["" if cell is None else " ".join(str(cell).split()) for cell in self.column(name)]

    def numbers(self, name: str) -> Readings:
        try:
            return parse_readings(self.column(name), self.decimal_mark)
        except UnreadableError as error:
            raise InputError(f"'{self.name}', {self.row(error.index)}, field '{name}': {error}.") from None
