"""Reads a table of drillhole samples as grades or as indicators of rock types, ready for compositing."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Ints, Mask
from ..core.errors import InputError
from ..core.progress import Progress
from ..files.columns import Columns
from ..files.features import Features
from ..files.headings import Role
from ..files.numbers import METRE
from ..volumes.mesh import Mesh
from .composites import Composites, composite
from .desurvey import Desurveying

_MAX_CLASSES = 20  # that are learnt: rarer rock types are pooled
_MAX_NAMES = 200  # in a field of rock types
_MAX_CODES = 12  # a field with more whole numbers than this is a grade
_TARGETS = ("automatic", "grade", "classes")


@dataclass(frozen=True)
class Samples:
    """The samples of a table that have both a place and a value."""

    rows: Ints  # of their table
    places: Floats  # rows of (x, y, z)
    holes: Ints  # from 0
    targets: Floats  # (sample, 1) grades, or (sample, class) indicators
    lengths: Floats  # of the intervals, or all ones where those are unknown
    classes: dict[int, str]  # the code and name of each rock type, and empty for a grade

    def composited(self, mesh: Mesh, progress: Progress, domains: Ints | None = None) -> Composites:
        """Composite the samples to the cells of `mesh`, and log the counts. `domains` numbers each one's domain."""
        composites = composite(mesh, self.places, self.holes, self.targets, self.lengths, self.classes, domains)
        if twins := self.holes.max() - composites.holes.max():
            progress.info(f"{twins} holes run beside another, and are held out with it.")
        drilled = self.holes.max() + 1
        progress.info(
            f"{len(self.rows):,} samples in {drilled} holes make {len(composites.cells):,} composites, one to a cell."
        )
        return composites


def read_samples(
    columns: Columns, places: Floats, usable: Mask, field: str, hole_field: str, target: str, progress: Progress
) -> Samples:
    """Read the column `field` for the rows that are `usable`, and leave out those that have no value.

    `places`, as (x, y, z), and `usable` have a row for each of the table's. `target` is as for `read_values`.
    """
    table = columns.table
    names = hole_names(table, hole_field)
    classes, values = read_values(columns, field, target, progress)
    columns.log(progress)
    kept = usable & ~np.isnan(values)
    if unknown := np.sum(usable & ~kept):
        progress.info(f"{unknown:,} samples have no '{field}', and are left out.")
    if len(unnamed := np.flatnonzero(kept & (names == ""))):
        raise InputError(f"'{table.name}', {table.row(unnamed[0])}: the sample has no hole, so it cannot be held out.")
    if len(np.unique(values[kept])) < 2:
        raise InputError(f"The field '{field}' is constant or empty inside the volume, so there is nothing to learn.")
    classes, targets = _indicators(classes, values[kept], progress) if classes else ({}, values[kept, None])
    holes = np.unique(names[kept], return_inverse=True)[1]
    return Samples(np.flatnonzero(kept), places[kept], holes, targets, _lengths(columns, kept), classes)


def hole_names(table: Features, hole_field: str) -> np.ndarray:
    """Return the name of each row's hole, in lower case. Without a `hole_field`, a usual heading is looked for."""
    return np.array([name.casefold() for name in table.names(hole_field or Desurveying().column(table, "hole"))])


def read_values(columns: Columns, field: str, target: str, progress: Progress) -> tuple[dict[int, str], Floats]:
    """Return the names of the rock types by code, or none for a grade, and each row's code or grade.

    `target` is "grade", "classes", or "automatic" to tell from the field. A missing value is NaN.
    """
    if target not in _TARGETS:
        raise InputError(f"There is no kind of target '{target}', only {', '.join(_TARGETS)}.")
    if target == "grade" or (target == "automatic" and _is_numeric(columns, field)):
        assay = columns.measurements(field)
        distinct = np.unique(assay.values[~np.isnan(assay.values)])
        if target == "grade" or assay.concentration or len(distinct) > _MAX_CODES or (distinct % 1).any():
            progress.info(f"'{field}' is taken as a grade.")
            return {}, assay.values
    classes, values = columns.table.classes(field)
    if len(classes) > _MAX_NAMES:
        raise InputError(f"The field '{field}' has {len(classes):,} different values, too many to be rock types.")
    if all(name.isdigit() and 0 < int(name) < 2**16 and name[0] != "0" for name in classes.values()):
        # A user's own codes stay as they are.
        own = np.array([np.nan, *map(int, classes.values())])
        classes = {int(name): name for name in classes.values()}
        values = own[np.nan_to_num(values).astype(int)]
    progress.info(f"'{field}' is taken as {len(classes)} rock types.")
    return classes, values


def _is_numeric(columns: Columns, field: str) -> bool:
    """Tell whether a column is numeric. Even one that looks like a running number counts, since it was chosen."""
    return columns.role(field) not in (Role.CLASS, Role.EMPTY)


def _indicators(classes: dict[int, str], values: Floats, progress: Progress) -> tuple[dict[int, str], Floats]:
    """Return the classes that occur, with the rarest pooled, and their indicators as (sample, class)."""
    codes, counts = np.unique(values.astype(int), return_counts=True)
    if len(codes) > _MAX_CLASSES:
        rare = codes[np.argsort(-counts, kind="stable")[_MAX_CLASSES - 1 :]]
        other = max(classes) + 1
        listed = ", ".join(classes[code] for code in rare)
        progress.warn(f"The {len(rare)} rarest rock types are pooled as 'other': {listed}.")
        classes = classes | {other: "other"}
        values = np.where(np.isin(values, rare), other, values)
        codes = np.unique(values.astype(int))
    return {code: classes[code] for code in codes.tolist()}, (values[:, None] == codes).astype(float)


def _lengths(columns: Columns, kept: Mask) -> Floats:
    """Return the length of each kept interval in the table's own unit, or ones if it has no FROM and TO."""
    ends = [Desurveying().column(columns.table, end, required=False) for end in ("from", "to")]
    if all(end and _is_numeric(columns, end) for end in ends):
        unit = next(filter(None, map(columns.length_unit, ends)), METRE).size
        lengths = (columns.lengths(ends[1], unit, unit) - columns.lengths(ends[0], unit, unit))[kept]
        if (lengths > 0).any():
            return np.where(lengths > 0, lengths, lengths[lengths > 0].min())
    return np.ones(kept.sum())


def outside_error(name: str, places: Floats, mesh: Mesh) -> InputError:
    """Return the error for a table called `name` whose `places`, rows of (x, y, z), all miss `mesh`."""
    placed = not np.isnan(places).any(1).all()
    centre = ", ".join(f"{each:.0f}" for each in np.nanmedian(places, 0)) if placed else "nowhere"
    return InputError(
        f"The samples of '{name}' lie outside the volume: they are around {centre}, and it spans x {mesh.x[0]:.0f} to "
        f"{mesh.x[-1]:.0f}, y {mesh.y[-1]:.0f} to {mesh.y[0]:.0f} and z {mesh.z[-1]:.0f} to {mesh.z[0]:.0f}."
    )
