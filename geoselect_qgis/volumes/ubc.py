"""UBC-GIF's mesh and model files, in three dimensions and in two.

UBC-GIF mesh and model files. discretize reads a tidied copy of the mesh, and writes both.
"""

import math
import tempfile
from pathlib import Path

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError, reported_as
from ..core.portable import portable
from ..files.text import FORTRAN_EXPONENT, leading_widths, number_lines, plain_text
from .lines import section_mesh
from .mesh import Mesh, Volume, require_room, to_cell_order


@portable("discretize")
def read_mesh(path: Path) -> Mesh:
    import discretize

    words = plain_text(path).replace(",", " ").split()
    try:
        counts = [int(word) for word in words[:3]]
        corner = [float(word) for word in words[3:6]]
        runs = [(int(count or 1), float(width)) for count, _, width in (word.rpartition("*") for word in words[6:])]
    except ValueError:
        runs = []
    if not runs or min(counts) < 1 or not all(count > 0 and 0 < width < math.inf for count, width in runs):
        raise InputError(f"'{path.name}' is not a UBC mesh: three counts, the top south-west corner, then the widths.")
    require_room(math.prod(counts), path.name)
    if (listed := sum(count for count, _ in runs)) != sum(counts):
        raise InputError(
            f"'{path.name}' declares {' × '.join(words[:3])} cells, which need {sum(counts)} widths, and lists "
            f"{listed}. An octree mesh can be imported from geoh5."
        )
    widths = np.split(np.repeat([width for _, width in runs], [count for count, _ in runs]), np.cumsum(counts)[:2])
    with tempfile.TemporaryDirectory() as folder:
        lines = [" ".join(map(str, np.array(line).tolist())) for line in (counts, corner, *widths)]
        Path(folder, "mesh").write_text("\n".join(lines), encoding="utf-8")
        return Mesh.from_discretize(discretize.TensorMesh.read_UBC("mesh", folder))


@portable("discretize")
def read_ubc(model: Path, mesh_path: Path) -> Volume:
    mesh = read_mesh(mesh_path)
    words = FORTRAN_EXPONENT.sub("e", plain_text(model)).split()
    if len(words) != mesh.cells:
        raise InputError(
            f"'{model.name}' has {len(words):,} values, and its mesh '{mesh_path.name}' has {mesh.cells:,} cells."
        )
    with reported_as(f"'{model.name}' is not a UBC model", ValueError), np.errstate(over="ignore"):
        values = np.array(words, float).astype(np.float32)
    levels, rows, columns = mesh.shape
    # The file runs down each column, then east, then north.
    return Volume(
        model.stem, mesh, np.ascontiguousarray(values.reshape(rows, columns, levels).transpose(2, 0, 1)[:, ::-1])
    )


@portable("discretize")
def write_ubc(model: Path, mesh_path: Path, volume: Volume) -> float:
    """Returns the value that marks air."""
    air = -100.0 if np.nanmin(volume.values, initial=0) > -50 else -99999.0
    tensor = volume.mesh.to_discretize()
    with reported_as(f"'{model.name}' cannot be written"):
        tensor.write_UBC(str(mesh_path))
        tensor.write_model_UBC(str(model), to_cell_order(np.nan_to_num(volume.values, nan=air)))
    return air


def is_2d_mesh(path: Path) -> bool:
    """It starts with one count, and a 3D mesh with three."""
    return leading_widths(path, 20)[:2] == [1, 3]


def read_2d_mesh(path: Path) -> Mesh:
    numbers = [value for line in number_lines(path) for value in line.values]
    x, numbers = _edges(numbers, path.name)
    depths, numbers = _edges(numbers, path.name)
    require_room(len(x) * len(depths), path.name)
    return section_mesh(x, depths[0] - depths)


def _edges(numbers: list[float], name: str) -> tuple[Floats, list[float]]:
    """From a count of segments, a start, and each segment's end and cells. Also returns the numbers after those."""
    segments = int(numbers[0]) if numbers and 0 < numbers[0] < len(numbers) else 0
    ends = np.array(numbers[1:2] + numbers[2 : 2 + 2 * segments : 2])
    cells = np.array(numbers[3 : 2 + 2 * segments : 2])
    is_whole = segments and len(cells) == segments and np.isfinite([*ends, *cells]).all()
    if not (is_whole and (np.diff(ends) > 0).all() and (cells >= 1).all() and not (cells % 1).any()):
        raise InputError(
            f"'{name}' is not a UBC 2D mesh: segments along the line, then down, each with its end and cells."
        )
    require_room(cells.sum(), name)
    return np.interp(np.arange(cells.sum() + 1), np.r_[0, cells.cumsum()], ends), numbers[2 + 2 * segments :]


def read_2d_model(model: Path, mesh_path: Path) -> Volume:
    """The file gives its two counts, and then runs along each level, from the top down."""
    mesh = read_2d_mesh(mesh_path)
    levels, _, columns = mesh.shape
    numbers = [value for line in number_lines(model) for value in line.values]
    if numbers[:2] != [columns, levels] or len(numbers) != 2 + mesh.cells:
        raise InputError(
            f"'{model.name}' must give the {columns} × {levels} cells of '{mesh_path.name}', and a value for each."
        )
    with np.errstate(over="ignore"):
        return Volume(model.stem, mesh, np.array(numbers[2:]).astype(np.float32).reshape(mesh.shape))
