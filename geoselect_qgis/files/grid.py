"""Raster grids, coordinate reference systems (CRS), and distances on the ground in any of them.

A CRS is passed around as text: WKT, an authority code such as "EPSG:4326", or "" for none. Map coordinates are (x, y),
with x to the east. Cell coordinates are (row, column), counted with fractions from the grid's first corner.
"""

from dataclasses import dataclass

import numpy as np
from osgeo import gdal, osr
from scipy.interpolate import RectBivariateSpline

from ..core.arrays import Floats, Window, window_shape
from ..core.errors import InputError
from .gdal_errors import failing_as, gdal_exceptions

CELL_TOLERANCE = 0.01  # of a cell: exports round their extents, and still mean the same grid

_LATTICE_SIZE = 33  # control points along each side of a grid, between which ground positions are interpolated
_SCALE_TOLERANCE = 0.002  # with a scale factor this close to 1, as in a UTM zone, map metres count as ground metres


def spatial_reference(crs: str) -> osr.SpatialReference:
    """Parse a CRS, with x east and y north whatever the authority's axis order."""
    with failing_as(f"The CRS '{crs[:40]}' is not understood"):
        reference = osr.SpatialReference()
        reference.SetFromUserInput(crs)
        reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def same_crs(first: str, second: str) -> bool:
    """Return whether two texts describe the same CRS. An empty one equals only another empty one."""
    if first == second or not (first and second):
        return first == second
    return bool(spatial_reference(first).IsSame(spatial_reference(second)))


def metres_per_unit(crs: str) -> float:
    """Return the metres in a CRS's linear unit. For a geographic CRS, or none, that is 1."""
    return float(spatial_reference(crs).GetLinearUnits()) if crs else 1.0


def wrap_longitudes(points: Floats, crs: str, centre: float) -> Floats:
    """Wrap the longitudes of (n, 2) points to within 180° of `centre`, if `crs` is geographic."""
    if not (crs and spatial_reference(crs).IsGeographic()):
        return points
    with np.errstate(invalid="ignore"):
        return points + np.outer(np.nan_to_num(np.round((centre - points[:, 0]) / 360), posinf=0, neginf=0), [360, 0])


def reproject(points: Floats, source: str, target: str, name: str) -> Floats:
    """Transform (n, 2) points from one CRS to another. `name` is what a message calls them.

    A point that has no place in the target CRS comes back infinite.
    """
    if same_crs(source, target) or not len(points):
        return points
    with failing_as(f"'{name}' cannot be brought into the grid's CRS"):
        transformation = osr.CoordinateTransformation(spatial_reference(source), spatial_reference(target))
        with osr.ExceptionMgr(useExceptions=False):
            return np.array(transformation.TransformPoints(np.ascontiguousarray(points, float)))[:, :2]


@dataclass(frozen=True)
class Grid:
    """Where a raster's cells lie: an affine geotransform, the numbers of rows and columns, and a CRS."""

    transform: tuple[float, ...]  # the six numbers of GDAL's geotransform
    shape: tuple[int, int]
    crs: str  # WKT, or empty

    @classmethod
    def of(cls, dataset: gdal.Dataset) -> "Grid":
        """Return the grid of an open GDAL raster."""
        return cls(dataset.GetGeoTransform(), (dataset.RasterYSize, dataset.RasterXSize), dataset.GetProjection())

    @property
    def cells(self) -> int:
        """The number of cells."""
        return self.shape[0] * self.shape[1]

    @property
    def centre(self) -> Floats:
        """The map coordinates (x, y) of the grid's centre."""
        return self.to_map(np.divide([self.shape], 2))[0]

    @property
    def whole(self) -> Window:
        """The window that covers the whole grid."""
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    @property
    def cell_size(self) -> tuple[float, float]:
        """A cell's height and width, in the CRS's units."""
        _, east, row_east, _, column_north, north = self.transform
        return float(np.hypot(row_east, north)), float(np.hypot(east, column_north))

    def to_map(self, cells: Floats) -> Floats:
        """Convert (n, 2) cell coordinates (row, column) to map coordinates (x, y)."""
        affine = np.reshape(self.transform, (2, 3))
        return affine[:, 0] + cells[:, ::-1] @ affine[:, 1:].T

    def to_cells(self, points: Floats) -> Floats:
        """Convert (n, 2) map coordinates (x, y) to fractional cell coordinates (row, column)."""
        affine = np.reshape(self.transform, (2, 3))
        with np.errstate(invalid="ignore"):
            return ((points - affine[:, 0]) @ np.linalg.inv(affine[:, 1:]).T)[:, ::-1]

    def lattice(self, count: int) -> Floats:
        """Return the (count², 2) cell coordinates of evenly spaced points over the grid, corners included."""
        axes = [np.linspace(0, size, count) for size in self.shape]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)

    def scaled(self, scale: tuple[float, float], shape: tuple[int, int]) -> "Grid":
        """Return a grid of `shape` from the same corner, whose cells are `scale` times as tall and as wide."""
        factors = (1, scale[1], scale[0]) * 2
        return Grid(tuple(a * b for a, b in zip(self.transform, factors, strict=True)), shape, self.crs)

    def cropped(self, window: Window) -> "Grid":
        """Return the grid of a window's cells. The window may reach beyond this grid."""
        rows, columns = window
        x, y = self.to_map(np.array([[rows.start, columns.start]]))[0].tolist()
        return Grid((x, *self.transform[1:3], y, *self.transform[4:]), window_shape(window), self.crs)

    def in_memory(self, data_type: int) -> gdal.Dataset:
        """Return an in-memory GDAL raster on these cells, with one band of zeros and no CRS."""
        dataset = gdal.GetDriverByName("MEM").Create("", self.shape[1], self.shape[0], 1, data_type)
        dataset.SetGeoTransform(self.transform)
        return dataset

    def offset_of(self, other: "Grid") -> tuple[int, int] | None:
        """Return the (row, column) of this grid at which `other` starts, or None unless their cells coincide."""
        corners = other.lattice(2)
        shifts = self.to_cells(other.to_map(corners)) - corners
        whole = np.round(shifts[0])
        if np.abs(shifts - whole).max() > CELL_TOLERANCE or not same_crs(self.crs, other.crs):
            return None
        return int(whole[0]), int(whole[1])

    def matches(self, other: "Grid") -> bool:
        """Return whether `other` has the same cells, extent and CRS, to within CELL_TOLERANCE."""
        return self.shape == other.shape and self.offset_of(other) == (0, 0)


class Geodesy:
    """Converts positions on a grid to Cartesian metres, in which straight-line distance is ground distance.

    Where the projection is true to scale, or the CRS is local, these are the map's own coordinates with a zero third
    axis. Otherwise they are geocentric (ECEF) positions on the ellipsoid, rotated to east, north and up at the grid's
    centre. A chord then falls 0.1 % short of the geodesic at 1,000 km, which `along_surface` corrects.

    Making one raises InputError, which calls the grid `name`, if its coordinates are impossible in its CRS.
    """

    def __init__(self, grid: Grid, name: str) -> None:
        self._grid = grid
        self._name = name
        with gdal_exceptions():
            reference = spatial_reference(grid.crs)
            self.in_degrees = bool(reference.IsGeographic())
            self._unit = reference.GetLinearUnits()
            self._is_planar = not (self.in_degrees or reference.IsProjected())
            self._geographic = ""
            if not self._is_planar:
                self._geographic = reference.CloneGeogCS().ExportToWkt()
                self._radians = reference.GetAngularUnits()
                self._semi_axes = (reference.GetSemiMajor(), reference.GetSemiMinor())
                self._centre = self._geographic_radians(grid.centre[None])[:, 0]
        lattice = self._lattice()
        if not np.isfinite(lattice).all():
            raise InputError(f"The coordinates of '{name}' do not fit its CRS, so check which CRS it is really in.")
        if not (self.in_degrees or self._is_planar) and self._true_to_scale(lattice):
            self._is_planar = True
            lattice = self._lattice()
        axes = [np.linspace(0, size, _LATTICE_SIZE) for size in grid.shape]
        self._splines = [RectBivariateSpline(*axes, lattice[..., axis]) for axis in range(3)]

    def of_points(self, points: Floats) -> Floats:
        """Convert (n, 2) map coordinates, inside the grid or not, to (n, 3) positions in metres."""
        if self._is_planar:
            return np.column_stack([points * self._unit, np.zeros(len(points))])
        longitude, latitude = self._geographic_radians(points)
        latitude = np.where(np.abs(latitude) > np.radians(91), np.nan, latitude)
        major, minor = self._semi_axes
        with np.errstate(invalid="ignore"):
            length = np.hypot(major * np.cos(latitude), minor * np.sin(latitude))
            across = major**2 * np.cos(latitude) / length
            up = minor**2 * np.sin(latitude) / length
            # Turned to east, north and up at the grid's centre, since a k-d tree is slow on a tilted sheet.
            out = across * np.cos(longitude - self._centre[0])
            east = across * np.sin(longitude - self._centre[0])
            sine, cosine = np.sin(self._centre[1]), np.cos(self._centre[1])
            return np.column_stack([east, up * cosine - out * sine, up * sine + out * cosine])

    def of_cells(self, rows: Floats, columns: Floats) -> Floats:
        """Return the (row, column, 3) positions in metres of every pair of ascending cell coordinates.

        They are interpolated by bicubic splines, which is much quicker than reprojecting every cell.
        """
        return np.stack([spline(rows, columns) for spline in self._splines], -1)

    def along_surface(self, chords: Floats) -> Floats:
        """Convert straight-line distances between positions to great-circle distances, in metres."""
        if self._is_planar:
            return chords
        diameter = sum(self._semi_axes)
        return diameter * np.arcsin((chords / diameter).clip(max=1))

    def cell_metres(self) -> tuple[float, float]:
        """Return the height and width in ground metres of a cell at the grid's centre."""
        steps = np.array([[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]]) + np.divide(self._grid.shape, 2)
        north, south, west, east = self.of_points(self._grid.to_map(steps))
        return float(np.linalg.norm(south - north)), float(np.linalg.norm(east - west))

    def degree_metres(self) -> tuple[float, float]:
        """Return the ground metres in a degree of latitude and of longitude at the grid's centre."""
        if not self._geographic:
            raise InputError(f"'{self._name}' is on a local grid, where a length cannot be given in degrees.")
        latitude = self._centre[1]
        major, minor = self._semi_axes
        length = np.hypot(major * np.cos(latitude), minor * np.sin(latitude))
        radii = (major * minor) ** 2 / length**3, major**2 * np.cos(latitude) / length
        return float(np.radians(radii[0])), float(np.radians(radii[1]))

    def _geographic_radians(self, points: Floats) -> Floats:
        """Return the (2, n) longitudes and latitudes of map coordinates, in radians."""
        return (reproject(points, self._grid.crs, self._geographic, self._name) * self._radians).T

    def _lattice(self) -> Floats:
        """Return the (row, column, 3) positions of the control points."""
        points = self._grid.to_map(self._grid.lattice(_LATTICE_SIZE))
        return self.of_points(points).reshape(_LATTICE_SIZE, _LATTICE_SIZE, 3)

    def _true_to_scale(self, lattice: Floats) -> bool:
        steps = np.multiply(self._grid.shape, self._grid.cell_size) * self._unit / (_LATTICE_SIZE - 1)
        scales = [np.linalg.norm(np.diff(lattice, axis=axis), axis=-1) / steps[axis] for axis in range(2)]
        return all(np.abs(scale - 1).max() < _SCALE_TOLERANCE for scale in scales)
