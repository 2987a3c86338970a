"""The one reading of a table's columns: what each is, its unit, and what each of its cells means."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..core.progress import Progress
from .assays import Assay, Negatives, resolve_limits
from .features import Features
from .headings import (
    CLASS,
    FLAGS,
    MEASURED,
    NAME,
    Role,
    ends_in,
    has_word,
    names_a_coordinate,
    names_a_substance,
    role_of,
    stem_of,
    unit_in,
)
from .numbers import METRE, PPM, Readings, Unit, length_name, length_ratio, unit_named, without_unit

MOST_PPM = 1.02e6  # analyses of a pure mineral can add up to a little over the whole
AXES = ("x", "y", "z")


class Meaning(NamedTuple):
    """What the user says of a column, as in 'concentration ppb', 'ft', 'z' or 'flag of Cu'."""

    role: Role | None = None
    unit: Unit | None = None
    axis: str = ""
    owner: str = ""  # of a flag or a unit

    @classmethod
    def of(cls, title: str, text: str) -> "Meaning":
        own, _, owner = text.partition(" of ")
        meaning = cls(owner=owner.strip())
        for word in own.casefold().replace(",", " ").split():
            if word in AXES:
                meaning = meaning._replace(role=Role.COORDINATE, axis=word)
            elif word in list(Role):
                meaning = meaning._replace(role=Role(word))
            elif unit := unit_named(word):
                meaning = meaning._replace(unit=unit)
            elif word != "in":
                raise InputError(
                    f"COLUMNS calls '{title}' '{text}'. It can be x, y, z, identifier, concentration, reading, class, "
                    "'flag of' or 'unit of' another column, or a unit such as ppm or ft."
                )
        return meaning


def require_known(meanings: Iterable[str], tables: Sequence[Features]) -> None:
    """Each heading that COLUMNS names must be in one of the tables."""
    titles = {title.strip().casefold() for table in tables for title in table.columns}
    for name in meanings:
        if name.strip().casefold() not in titles:
            raise InputError(f"COLUMNS names '{name}', which is no column of '{tables[0].name}'.")


class Columns:
    """It remembers what it was asked for, and `log` tells that. `negatives` is as `resolve_limits` takes it."""

    def __init__(self, table: Features, negatives: Negatives = None) -> None:
        self.table = table
        self._negatives = negatives
        said = {title.strip().casefold(): Meaning.of(title, text) for title, text in table.meanings.items()}
        self._meanings = {title: said.get(title.strip().casefold(), Meaning()) for title in table.columns}
        self._roles: dict[str, Role] = {}
        self._notes: dict[str, str] = {}
        self.units: dict[str, str] = {}  # of the measurements that were read, by the name that was asked for

    def role(self, name: str) -> Role:
        title = self.table.title(name)
        if title not in self._roles:
            self._roles[title] = self._meanings[title].role or self._judged(title)
        return self._roles[title]

    def _judged(self, title: str) -> Role:
        table = self.table
        unit = self.stated_unit(title)
        others = () if table.coordinates else table.columns
        if title in table.coordinates or (names_a_coordinate(title, others) and (not unit or unit.is_length)):
            return Role.COORDINATE
        return role_of(title, table.columns[title], unit, self._places, table.decimal_mark)

    @cached_property
    def _places(self) -> Floats | None:
        """The (x, y) of points that stand apart in plan, as those down a hole do not."""
        if not all(len(shape) in (0, 21) for shape in self.table.shapes) or not any(self.table.shapes):
            return None
        nowhere = struct.pack("<dd", np.nan, np.nan)
        return np.frombuffer(b"".join(shape[5:] or nowhere for shape in self.table.shapes), "<f8").reshape(-1, 2)

    def with_role(self, *roles: Role) -> list[str]:
        return [title for title in self.table.columns if self.role(title) in roles]

    def of_names(self) -> str:
        """The column that names each row, if any: one that is headed so, or else any identifier but a row's number."""
        counts = {title: len(set(self.table.texts(title))) for title in self.with_role(Role.CLASS, Role.IDENTIFIER)}
        telling = [title for title, count in counts.items() if count >= len(self.table.shapes) / 2 and title != "fid"]
        named = [title for title in telling if has_word(title, NAME) and self.role(title) is Role.CLASS]
        numbered = [title for title in telling if self.role(title) is Role.IDENTIFIER]
        return next(iter([*named, *numbered, *telling]), "")

    def named_as_classes(self, name: str) -> bool:
        """By the user, or by a heading such as GEO_CODE over whole numbers."""
        title = self.table.title(name)
        return self.role(title) is Role.CLASS and bool(self._meanings[title].role or ends_in(title, CLASS))

    def axis(self, axis: str) -> str:
        """The column that the user calls x, y or z, if any."""
        return next((title for title, meaning in self._meanings.items() if meaning.axis == axis), "")

    def stated_unit(self, name: str) -> Unit | None:
        """For the whole column: by the user, by its heading, or by a row of units."""
        title = self.table.title(name)
        of_heading, of_row = unit_in(title), unit_named(self.table.units.get(title, ""))
        if of_heading and of_row and of_heading != of_row and not self._meanings[title].unit:
            raise InputError(
                f"'{self.table.name}' has '{title}' over the unit {of_row.name}, so give its unit in COLUMNS."
            )
        return self._meanings[title].unit or of_heading or of_row

    def readings(self, name: str) -> Floats:
        """Of a column that must be a signed reading, whatever its heading."""
        self._roles[self.table.title(name)] = Role.READING
        return self.measurements(name).values

    def measurements(self, name: str, rows: Ints | None = None) -> Assay:
        """Of those rows, in one unit, with limits and codes resolved."""
        title = self.table.title(name)
        readings, unit = self._in_one_unit(title, lengths=False)
        readings = self._flagged(title, readings)
        role = self.role(title)
        if unit and role is Role.NUMBER:
            role = Role.CONCENTRATION
        concentration = {Role.CONCENTRATION: True, Role.READING: False, Role.COORDINATE: False}.get(role)
        if concentration and unit and names_a_substance(title):
            self._require_possible(title, readings.values, unit)
        negatives = False if self._meanings[title].role is Role.READING else self._negatives
        assay = resolve_limits(name, readings if rows is None else readings.of(rows), concentration, negatives)
        self.units[name] = unit.name if unit else ""
        kind = Role.CONCENTRATION if assay.concentration else Role.READING
        self._notes[title] = f"{kind}{f' in {unit.name}' if unit else ''}; {_shares(assay, readings)}"
        return assay

    def lengths(self, name: str, otherwise: float, per: float) -> Floats:
        """In units of `per` metres. A column that states no unit has one of `otherwise` metres."""
        title = self.table.title(name)
        readings, unit = self._in_one_unit(title, lengths=True)
        self._notes[title] = f"length in {unit.name}" if unit else f"length, taken to be in {length_name(otherwise)}"
        return readings.values * length_ratio(unit.size if unit else otherwise, per)

    def length_unit(self, name: str) -> Unit | None:
        """However it is stated."""
        return self._in_one_unit(self.table.title(name), lengths=True)[1]

    def note(self, name: str, words: str) -> None:
        """Adds to a column's line of the log."""
        title = self.table.title(name)
        self._notes[title] = "; ".join(filter(None, [self._notes.get(title), words]))

    def log(self, progress: Progress) -> None:
        """A line for each column that was read, and one for each kind of the others."""
        others = defaultdict[Role, list[str]](list)
        for title in self.table.columns:
            if title not in self._notes:
                others[self.role(title)].append(title)
        lines = [f"'{title}': {note}." for title, note in self._notes.items()]
        lines += [f"{role.capitalize()}: {', '.join(titles)}." for role, titles in others.items()]
        progress.info("\n  ".join([f"The columns of '{self.table.name}', as COLUMNS can overrule:", *lines]))

    def _in_one_unit(self, title: str, lengths: bool) -> tuple[Readings, Unit | None]:
        """A unit in the cell outranks one beside it, and that the column's own."""
        table = self.table
        stated = self.stated_unit(title)
        stated = stated if stated and stated.is_length == lengths else None
        units: Sequence[Unit | None] = ()
        if beside := self._companion(title, Role.UNIT, lengths):
            known = {cell: unit_named(cell) for cell in set(table.column(beside))}
            units = [known[cell] for cell in table.column(beside)]
        try:
            readings = table.numbers(title)
        except InputError:
            cells, own = zip(*map(without_unit, table.column(title)), strict=True)
            readings = replace(table, columns={title: cells}).numbers(title)
            units = [first or second for first, second in zip(own, units or own, strict=True)]
        used = {unit for unit, value in zip(units, readings.values.tolist(), strict=False) if value == value}
        if not used - {None}:
            return readings, stated
        if len({unit.is_length for unit in (*used, stated) if unit}) > 1:
            raise InputError(f"'{table.name}', field '{title}': it mixes lengths and concentrations.")
        named = [unit for unit in used if unit]
        if None in used and not stated and len(named) > 1:
            row = next(
                row for row, unit in enumerate(units) if not unit and readings.values[row] == readings.values[row]
            )
            raise InputError(
                f"'{table.name}', {table.row(row)}, field '{title}': it has no unit, and other rows have several, so "
                "give the unit of such rows in COLUMNS."
            )
        common = stated or (named[0] if len(named) == 1 else METRE if named[0].is_length else PPM)
        factors = np.array([(unit or common).size / common.size for unit in units])
        # A code such as -999 is the same in any unit.
        is_code = np.isin(readings.values, (-99, -999))
        return replace(readings, values=np.where(is_code, readings.values, readings.values * factors)), common

    def _flagged(self, title: str, readings: Readings) -> Readings:
        if not (beside := self._companion(title, Role.FLAG, False)):
            return readings
        signs = np.array([FLAGS.get(text, 0) for text in self.table.texts(beside)])
        return replace(readings, below=readings.below | (signs < 0), above=readings.above | (signs > 0))

    def _companion(self, title: str, role: Role, lengths: bool) -> str:
        """The column of flags or of units that goes with this one, if any."""
        for other in self._companions[role]:
            units = set(filter(None, map(unit_named, set(self.table.columns[other])))) if role is Role.UNIT else set()
            if any(unit.is_length != lengths for unit in units):
                continue
            owners = self._owners(other, lengths)
            if title not in owners:
                continue
            # One column of units can serve FROM and TO, and if it never changes, any number of assays.
            if len(owners) > 1 and not lengths and len(units) != 1 and stem_of(other) != stem_of(title):
                row = next(row for row, text in enumerate(self.table.texts(other)) if text)
                raise InputError(
                    f"'{self.table.name}', {self.table.row(row)}, field '{other}': it may go with '{owners[0]}' or "
                    f"'{owners[1]}', so call it '{role} of {owners[0]}' in COLUMNS."
                )
            return other
        return ""

    @cached_property
    def _companions(self) -> Mapping[Role, list[str]]:
        return {role: self.with_role(role) for role in (Role.FLAG, Role.UNIT)}

    def _owners(self, companion: str, lengths: bool) -> list[str]:
        """The columns that it may belong to: the one that is named, or shares its name, or else any that lacks one."""
        if owner := self._meanings[companion].owner:
            return [self.table.title(owner)]
        if lengths:
            return [title for title in self.table.columns if not self.stated_unit(title)]
        measured = self.with_role(*MEASURED)
        if namesakes := [title for title in measured if stem_of(title) == stem_of(companion)]:
            return namesakes
        taken = [stem_of(other) for other in self._companions[self.role(companion)]]
        free = [title for title in measured if stem_of(title) not in taken]
        return [title for title in free if self.role(title) is Role.CONCENTRATION] or free

    def _require_possible(self, title: str, values: Floats, unit: Unit) -> None:
        if len(wrong := np.flatnonzero(values * unit.size > MOST_PPM)):
            raise InputError(
                f"'{self.table.name}', {self.table.row(wrong[0])}, field '{title}': {values[wrong[0]]:g} {unit.name} "
                "is more than the whole sample. Mend it, or give the column's true unit in COLUMNS."
            )


def _shares(assay: Assay, readings: Readings) -> str:
    missing = np.isnan(assay.values)
    taken = ", ".join([*readings.words[:6], *(f"{code:g}" for code in assay.codes[:6])])
    kinds = {
        "below detection": assay.below,
        "above it": assay.above,
        f"missing ({taken})" if taken else "missing": missing,
        "negative and kept": assay.values < 0,
    }
    shares = [f"{cells.mean():.1%} {kind}" for kind, cells in kinds.items() if cells.any()]
    return ", ".join([*shares, f"{np.sum(~missing):,} values"])
