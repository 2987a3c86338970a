"""UBC-GIF's 2D meshes and models, as one row of cells whose x is the station and whose z is minus the depth."""

from pathlib import Path

import numpy as np

from ...engine import InputError
from ...engine.arrays import Floats
from ...engine.inversion.lines import section_mesh
from ...engine.volumes.meshes import Mesh, Volume, require_room
from ..tables.number_lines import leading_widths, number_lines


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
