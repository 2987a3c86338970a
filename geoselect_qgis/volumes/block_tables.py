"""Block models as tables: a row for each block, with its centre, perhaps its size, and its values."""

import csv
import math
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, reported_as
from ..files.columns import Columns, require_known
from ..files.features import escape_formula
from ..files.grid import metres_per_unit
from ..files.headings import BLOCK_INDEX, BLOCK_SIZES, ELEVATION, Placing, Role, column_like
from ..files.numbers import is_number
from ..files.vectors import point_coordinates, read_xyz
from .blocks import from_rotated_blocks
from .formats import ReadOptions
from .mesh import Volume


def read(path: Path, options: ReadOptions) -> Volume:
    """Read one column of a table of blocks, which may be rotated or split into sub-blocks. Text becomes classes."""
    crs, progress = options.crs, options.progress
    placing = Placing(metric=True, meanings=options.meanings)
    table = read_xyz(path, placing, progress)
    require_known(placing.meanings, [table])
    columns = Columns(table, options.negatives)
    centres = point_coordinates(table, crs, columns=columns)
    size_columns = [column_like(table.columns, size) for size in BLOCK_SIZES]
    sizes = None
    if all(size_columns):
        own_unit = table.xy_unit or metres_per_unit(crs)
        sizes = np.column_stack(
            [columns.lengths(name, own_unit, metres_per_unit(crs) if crs else own_unit) for name in size_columns]
        )
    faulty = np.isnan(centres).any(1) | (False if sizes is None else ~(sizes > 0).all(1))
    if faulty.any() or not len(centres):
        where = f", {table.row(int(faulty.argmax()))}" if len(centres) else ""
        raise InputError(f"'{path.name}'{where}: a block needs a centre, and a size above zero if sizes are given.")
    name = options.field or _only_property(columns, size_columns)
    as_codes = columns.role(name) is Role.CLASS and not all(is_number(text) for text in set(table.texts(name)) - {""})
    classes, values = table.classes(name) if as_codes else ({}, columns.measurements(name).values)
    columns.log(progress)
    volume = from_rotated_blocks(path.stem, centres, sizes, values)
    return replace(volume, name=name, classes=classes)


def _only_property(columns: Columns, size_columns: list[str]) -> str:
    """Find the one column of values that is not a coordinate, a size or an index, or ask the user to choose."""
    table = columns.table
    taken = {*table.coordinates, *size_columns, column_like(table.columns, ELEVATION)}
    others = (Role.EMPTY, Role.FLAG, Role.UNIT)
    names = [name for name in table.columns if name not in taken and columns.role(name) not in others]
    names = [name for name in names if not column_like([name], BLOCK_INDEX)] or names
    names = [name for name in names if columns.role(name) not in (Role.IDENTIFIER, Role.COORDINATE)] or names
    if len(names) != 1:
        found = ", ".join(names) or "none"
        raise InputError(f"Set FIELD to one column of values in '{table.name}', which has {found}.")
    return names[0]


def _cell_text(value: float, classes: dict[Any, str]) -> str:
    if math.isnan(value):
        return ""
    return escape_formula(classes[value]) if value in classes else f"{value:.9g}"


def write(path: Path, *volumes: Volume) -> None:
    """Write a row for each cell and a column for each volume.

    Air has a row with no value, so that the mesh comes back whole.
    """
    mesh = volumes[0].mesh
    names = [escape_formula(volume.name) for volume in volumes] if len(volumes) > 1 else ["value"]
    columns = mesh.columns().round(6).tolist()
    height, width = np.round(mesh.cell_size, 6).tolist()
    with reported_as(f"'{path.name}' cannot be written"), path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["X", "Y", "Z", "DX", "DY", "DZ", *names])
        for level, (top, bottom) in enumerate(pairwise(mesh.z.tolist())):
            rest = (round((top + bottom) / 2, 7), width, height, round(top - bottom, 7))
            cells = [
                [_cell_text(value, each.classes) for value in each.values[level].ravel().tolist()] for each in volumes
            ]
            writer.writerows((*place, *rest, *values) for place, *values in zip(columns, *cells, strict=True))
