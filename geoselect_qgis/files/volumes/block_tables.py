"""Block models as tables: a row for each block, with its centre, perhaps its size, and its values."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...engine.errors import InputError, reported_as
from ...engine.volumes.blocks import from_blocks
from ...engine.volumes.meshes import Volume
from ..tables.features import Features, inert
from ..tables.headings import ELEVATION, column_like
from ..vectors.points import places_of, read_xyz

SIZES = [re.compile(f"d{axis}|{axis}(inc|size|dim|length)|(size|dim){axis}") for axis in "xyz"]
INDEX = re.compile(r"i?[ijk]|ijk|i[xyz]|f?id|index|blockid|column\d*")


def read_block_table(path: Path, field: str) -> Volume:
    table = read_xyz(path)
    centres, size_columns = places_of(table), [column_like(table.columns, size) for size in SIZES]
    sizes = np.column_stack([table.numbers(name).values for name in size_columns]) if all(size_columns) else None
    faulty = np.isnan(centres).any(1) | (False if sizes is None else ~(sizes > 0).all(1))
    placed = ~np.isnan(centres).all(1)  # a row of units is no block
    if (faulty := faulty & placed).any() or not placed.any():
        where = f", {table.row(int(faulty.argmax()))}" if placed.any() else ""
        raise InputError(f"'{path.name}'{where}: a block needs a centre, and a size above zero if sizes are given.")
    name, classes = field or _only_property(table, size_columns), dict[int, str]()
    if table.holds_numbers(name):
        values = table.numbers(name).values
    else:
        classes, values = table.classes(name)
    return replace(
        from_blocks(path.stem, centres[placed], None if sizes is None else sizes[placed], values[placed]),
        classes=classes,
    )


def _only_property(table: Features, size_columns: list[str]) -> str:
    taken = {*table.coordinates, *size_columns, column_like(table.columns, ELEVATION)}
    names = [name for name in table.columns if name not in taken and any(table.texts(name))]
    names = [name for name in names if not column_like([name], INDEX)] or names
    if len(names) != 1:
        raise InputError(
            f"Set FIELD to one column of values in '{table.name}', which has {', '.join(names) or 'none'}."
        )
    return names[0]


def write_block_table(path: Path, volume: Volume) -> None:
    """Air has a row too, with no value, so that the mesh comes back whole."""
    mesh, columns = volume.mesh, volume.mesh.columns().round(6).tolist()
    height, width = np.round(mesh.cell_size, 6).tolist()
    with reported_as(f"'{path.name}' cannot be written"), path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["X", "Y", "Z", "DX", "DY", "DZ", "value"])
        for top, bottom, level in zip(mesh.z.tolist(), mesh.z[1:].tolist(), volume.values, strict=False):
            rest = (round((top + bottom) / 2, 7), width, height, round(top - bottom, 7))
            cells = (
                "" if value != value else inert(volume.classes[value]) if value in volume.classes else f"{value:.9g}"
                for value in level.ravel().tolist()
            )
            writer.writerows((*place, *rest, cell) for place, cell in zip(columns, cells, strict=True))
