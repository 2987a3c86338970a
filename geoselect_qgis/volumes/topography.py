"""The ground's surface, from a UBC topography file, a table, a point layer, an elevation raster or geoh5."""

from pathlib import Path

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..files.grid import metres_in, reproject
from ..files.headings import GROUND, column_like, has_word
from ..files.numbers import length_ratio, unit_named
from ..files.rasters import Raster
from ..files.sources import RASTER_SUFFIXES, SHEET_SUFFIXES, VECTOR_SUFFIXES
from ..files.staging import FilePath
from ..files.text import leading_widths, number_lines
from ..files.vectors import places_of, read_features, read_xyz
from . import geoh5

MOST_POINTS = 200_000


def read_topography(path: FilePath, crs: str, around: Floats) -> Floats:
    """Rows of (x, y, z) in `crs`. `around` holds places, as rows that start with x and y, which it must reach."""
    path = Path(path)
    low, high = around[:, :2].min(0), around[:, :2].max(0)
    margin = 0.5 * (high - low).max()
    if path.suffix.lower() in RASTER_SUFFIXES:
        raster = Raster(path, needs_crs=False)
        points = raster_points(raster, crs, np.array([low - margin, high + margin]))
        stated = unit_named(raster.band(0).GetUnitType().replace("US survey ", ""))
        own = stated.size if stated and stated.is_length else metres_in(raster.grid.crs or crs)
        points[:, 2] *= length_ratio(own, metres_in(crs or raster.grid.crs))
    elif path.suffix.lower() == geoh5.SUFFIX:
        points = _geoh5_ground(path, crs)
    else:
        points = places_of(read_features(path) if path.suffix.lower() in VECTOR_SUFFIXES else read_xyz(path), crs)
    points = points[np.isfinite(points).all(1)]
    if not len(points) or (points[:, :2].min(0) > high).any() or (points[:, :2].max(0) < low).any():
        raise InputError(f"The topography '{path.name}' lies somewhere else, so check its coordinates and CRS.")
    return points


def read_profile(path: FilePath) -> tuple[Floats, float] | None:
    """A line's rows of (station, elevation), and the top of its UBC mesh. None if the file is of another kind."""
    path = Path(path)
    if path.suffix.lower() in (*RASTER_SUFFIXES, *VECTOR_SUFFIXES, *SHEET_SUFFIXES, geoh5.SUFFIX):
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


def _geoh5_ground(path: Path, crs: str) -> Floats:
    """The object that is named as topography, or else the only surface, or the only object."""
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


def raster_points(raster: Raster, crs: str, box: Floats | None = None) -> Floats:
    """Rows of (x, y, value) for an even sample of the first band's cells, within the box if there is one."""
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
