"""The ground's surface, from a UBC topography file, a table, a point layer, an elevation raster or geoh5."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..files.grid import metres_per_unit, reproject
from ..files.headings import GROUND, column_like, has_word
from ..files.numbers import length_ratio, unit_named
from ..files.rasters import Raster
from ..files.sources import RASTER_SUFFIXES, SHEET_SUFFIXES, VECTOR_SUFFIXES
from ..files.staging import FilePath
from ..files.text import leading_widths, number_lines
from ..files.vectors import point_coordinates, read_features, read_xyz
from . import geoh5

MOST_POINTS = 200_000  # a larger grid is sampled down to about this many


def read_topography(path: FilePath, crs: str, around: Floats) -> Floats:
    """Read the ground's surface as rows of (x, y, z), in the units of `crs`.

    `around` holds the places that it is needed for, as rows that start with x and y. Topography that does not overlap
    them is refused.
    """
    path = Path(path)
    low, high = around[:, :2].min(0), around[:, :2].max(0)
    margin = 0.5 * (high - low).max()
    reader = _READERS.get(path.suffix.lower(), _from_table)
    points = reader(path, crs, np.array([low - margin, high + margin]))
    points = points[np.isfinite(points).all(1)]
    if not len(points) or (points[:, :2].min(0) > high).any() or (points[:, :2].max(0) < low).any():
        raise InputError(f"The topography '{path.name}' lies somewhere else, so check its coordinates and CRS.")
    return points


def read_profile(path: FilePath) -> tuple[Floats, float] | None:
    """Read the topography of one line, or return None if the file is of another kind.

    Returns rows of (station, elevation) in metres, by rising station, and the elevation of the top of the line's UBC
    mesh.
    """
    path = Path(path)
    if path.suffix.lower() in (*_READERS, *SHEET_SUFFIXES):
        return None
    if set(leading_widths(path, 200)[1:]) != {2}:
        return None
    first, *rows = (line.values for line in number_lines(path))
    is_counted = first[0] == len(rows)
    rows = rows if is_counted else [first, *rows]
    steps = np.diff([row[0] for row in rows])
    if {len(row) for row in rows} != {2} or not np.isfinite(rows).all() or not ((steps > 0).all() or (steps < 0).all()):
        raise InputError(f"The profile '{path.name}' must be rows of a station and its elevation, in the line's order.")
    profile = np.array(sorted(rows))
    return profile, first[1] if is_counted and len(first) == 2 else float(profile[:, 1].max())


def _from_raster(path: Path, crs: str, box: Floats) -> Floats:
    """Sample an elevation raster, whose heights are in the unit that its band states, or else in that of its CRS."""
    raster = Raster(path, needs_crs=False)
    points = raster_points(raster, crs, box)
    stated = unit_named(raster.band(0).GetUnitType().replace("US survey ", ""))
    own = stated.size if stated and stated.is_length else metres_per_unit(raster.grid.crs or crs)
    points[:, 2] *= length_ratio(own, metres_per_unit(crs or raster.grid.crs))
    return points


def _from_layer(path: Path, crs: str, _box: Floats) -> Floats:
    return point_coordinates(read_features(path), crs)


def _from_table(path: Path, crs: str, _box: Floats) -> Floats:
    return point_coordinates(read_xyz(path), crs)


def _from_geoh5(path: Path, crs: str, _box: Floats) -> Floats:
    """Read the object that is named as topography, or else the only surface, or else the only object."""
    entities = geoh5.read_entities(path, ("surface", "grid", "points"))
    named = [each for each in entities if has_word(each.name, GROUND)]
    found = named or [each for each in entities if each.kind == "surface"] or entities
    if len(found) == 1 and found[0].kind == "grid":
        title = column_like(found[0].columns, GROUND) or (len(found[0].columns) == 1 and next(iter(found[0].columns)))
        found[0].places[:, 2] = found[0].columns[title] if title else np.nan
    if len(found) != 1 or np.isnan(found[0].places[:, 2]).all():
        listed = ", ".join(each.name for each in found[:20]) or "nothing"
        raise InputError(f"'{path.name}' needs one surface or grid of elevations named Topography, and has {listed}.")
    ground = found[0]
    if crs and ground.crs:
        ground.places[:, :2] = reproject(ground.places[:, :2], ground.crs, crs, ground.name)
    return ground.places


# The reader for each suffix. Any other file is a table, as a UBC topography file is. A reader takes the path, the CRS
# that is wanted, and the south-west and north-east corners of the area that is needed. It returns rows of (x, y, z).
_READERS: dict[str, Callable[[Path, str, Floats], Floats]] = {
    **dict.fromkeys(RASTER_SUFFIXES, _from_raster),
    **dict.fromkeys(VECTOR_SUFFIXES, _from_layer),
    geoh5.SUFFIX: _from_geoh5,
}


def raster_points(raster: Raster, crs: str, box: Floats | None = None) -> Floats:
    """Sample a raster's first band evenly, as rows of (x, y, value) in `crs`. Cells without a value are left out.

    `box` is (2, xy): the south-west and north-east corners of the area to sample. By default it is the whole raster.
    """
    grid = raster.grid
    reprojected = bool(crs and raster.grid.crs)
    low, high = np.zeros(2, int), np.array(grid.shape)
    if box is not None:
        corners = np.stack(np.meshgrid(*box.T), -1).reshape(-1, 2)
        cells = np.nan_to_num(grid.to_cells(reproject(corners, crs, grid.crs, raster.name) if reprojected else corners))
        low, high = (cells.min(0) - 2).clip(0, high).astype(int), (cells.max(0) + 3).clip(0, high).astype(int)
    if (low >= high).any():
        return np.empty((0, 3))
    step = int(np.sqrt((high - low).prod() / MOST_POINTS)) + 1
    rows, columns = np.arange(low[0], high[0], step), np.arange(low[1], high[1], step)
    values = raster.thinned((slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1]))), step)
    places = grid.to_map(np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2) + 0.5)
    known = ~np.isnan(values.ravel())
    places = reproject(places[known], grid.crs, crs, raster.name) if reprojected else places[known]
    return np.column_stack([places, values.ravel()[known]])
