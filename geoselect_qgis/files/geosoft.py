"""Reading Geosoft (Oasis montaj) binary grids, through Harmonica.

This is apart from `rasters` because it may run in the other interpreter, which has no GDAL.
"""

import zlib
from pathlib import Path

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.portable import portable


@portable("harmonica")
def read_geosoft(path: Path, name: str) -> tuple[Floats, list[float]]:
    """Return a .grd file's (row, column) values, starting in the north-west, and their GDAL geotransform.

    `name` is what messages call the file.
    """
    from harmonica import load_oasis_montaj_grid

    try:
        grid = load_oasis_montaj_grid(path)
    except (ValueError, NotImplementedError, UnboundLocalError, zlib.error) as error:
        raise InputError(f"'{name}' is damaged, or is a kind of Geosoft grid that cannot be read.") from error
    if min(grid.shape) < 2:
        raise InputError(f"'{name}' has a single row or column, and so no cell size.")
    # Nodes run from the south-west, perhaps at an angle, and are the centres of cells.
    coordinates = [grid[axis].broadcast_like(grid).transpose(*grid.dims) for axis in ("easting", "northing")]
    nodes = np.stack([each[-2:, :2] for each in coordinates])  # the north-west four
    along, down = nodes[:, 1, 1] - nodes[:, 1, 0], nodes[:, 0, 0] - nodes[:, 1, 0]
    corner = nodes[:, 1, 0] - (along + down) / 2
    return np.ascontiguousarray(grid.values[::-1]), np.column_stack([corner, along, down]).ravel().tolist()
