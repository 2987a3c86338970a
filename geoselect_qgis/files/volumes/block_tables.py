"""Block models as tables: a row for each block, with its centre, perhaps its size, and its values."""

import csv
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...engine import InputError, reported_as
from ...engine.volumes.blocks import from_blocks
from ...engine.volumes.meshes import Volume
from ..tables.features import Features, inert
from ..tables.headings import ELEVATION, column_like
from ..vectors import places_of, read_xyz

SIZES = [re.compile(f"d{axis}|{axis}(inc|size|dim|length)|(size|dim){axis}") for axis in "xyz"]
INDEX = re.compile(r"i?[ijk]|ijk|i[xyz]|f?id|index|blockid|column\d*")


def read_block_table(path: Path, field: str) -> Volume:
    table = read_xyz(path)
    centres = places_of(table)
    size_columns = [column_like(table.columns, size) for size in SIZES]
    sizes = np.column_stack([table.numbers(name).values for name in size_columns]) if all(size_columns) else None
    faulty = np.isnan(centres).any(1) | (False if sizes is None else ~(sizes > 0).all(1))
    placed = ~np.isnan(centres).all(1)  # a row of units is no block
    if (faulty := faulty & placed).any() or not placed.any():
        where = f", {table.row(int(faulty.argmax()))}" if placed.any() else ""
        raise InputError(f"'{path.name}'{where}: a block needs a centre, and a size above zero if sizes are given.")
    name = field or _only_property(table, size_columns)
    classes, values = ({}, table.numbers(name).values) if table.holds_numbers(name) else table.classes(name)
    volume = from_blocks(path.stem, centres[placed], None if sizes is None else sizes[placed], values[placed])
    return replace(volume, classes=classes)


def _only_property(table: Features, size_columns: list[str]) -> str:
    taken = {*table.coordinates, *size_columns, column_like(table.columns, ELEVATION)}
    names = [name for name in table.columns if name not in taken and any(table.texts(name))]
    names = [name for name in names if not column_like([name], INDEX)] or names
    if len(names) != 1:
        found = ", ".join(names) or "none"
        raise InputError(f"Set FIELD to one column of values in '{table.name}', which has {found}.")
    return names[0]


def _cell(value: float, classes: dict[Any, str]) -> str:
    if math.isnan(value):
        return ""
    return inert(classes[value]) if value in classes else f"{value:.9g}"


def write_block_table(path: Path, volume: Volume) -> None:
    """Air has a row too, with no value, so that the mesh comes back whole."""
    mesh = volume.mesh
    columns = mesh.columns().round(6).tolist()
    height, width = np.round(mesh.cell_size, 6).tolist()
    with reported_as(f"'{path.name}' cannot be written"), path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["X", "Y", "Z", "DX", "DY", "DZ", "value"])
        for top, bottom, level in zip(mesh.z.tolist(), mesh.z[1:].tolist(), volume.values, strict=False):
            rest = (round((top + bottom) / 2, 7), width, height, round(top - bottom, 7))
            cells = [_cell(value, volume.classes) for value in level.ravel().tolist()]
            writer.writerows((*place, *rest, cell) for place, cell in zip(columns, cells, strict=True))
