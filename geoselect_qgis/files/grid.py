"""Where a raster's cells lie, and distances on the ground in any CRS."""

from dataclasses import dataclass

import numpy as np
from osgeo import gdal, osr
from scipy.interpolate import RectBivariateSpline

from ..core.arrays import Floats, NearestPiece, Window, cell_centres, short_pieces, window_shape
from ..core.errors import InputError
from .gdal_errors import failing_as, gdal_exceptions

CELL_TOLERANCE = 0.01  # of a cell: exports round their extents, and still mean the same grid

LATTICE = 33  # places along each side of the grid, between which the rest are interpolated
TRUE_SCALE = 0.002  # within this, as in a UTM zone, map metres are taken for ground metres


def spatial_reference(crs: str) -> osr.SpatialReference:
    """From WKT or an authority code, with x east and y north whatever the authority's axis order."""
    with failing_as(f"The CRS '{crs[:40]}' is not understood"):
        reference = osr.SpatialReference()
        reference.SetFromUserInput(crs)
        reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def same_crs(first: str, second: str) -> bool:
    if first == second or not (first and second):
        return first == second
    return bool(spatial_reference(first).IsSame(spatial_reference(second)))


def metres_in(crs: str) -> float:
    """A unit of length or of height. With degrees, or with no CRS, that is a metre."""
    return float(spatial_reference(crs).GetLinearUnits()) if crs else 1.0


def near_longitude(points: Floats, crs: str, centre: float) -> Floats:
    """In a CRS in degrees, the same rows of (x, y) within half a turn of `centre`."""
    if not (crs and spatial_reference(crs).IsGeographic()):
        return points
    with np.errstate(invalid="ignore"):
        return points + np.outer(np.nan_to_num(np.round((centre - points[:, 0]) / 360), posinf=0, neginf=0), [360, 0])


def reproject(points: Floats, source: str, target: str, name: str) -> Floats:
    """Rows of (x, y). A point that has no place in the target CRS comes back infinite."""
    if same_crs(source, target) or not len(points):
        return points
    with failing_as(f"'{name}' cannot be brought into the grid's CRS"):
        transformation = osr.CoordinateTransformation(spatial_reference(source), spatial_reference(target))
        with osr.ExceptionMgr(useExceptions=False):
            return np.array(transformation.TransformPoints(np.ascontiguousarray(points, float)))[:, :2]


@dataclass(frozen=True)
class Grid:
    transform: tuple[float, ...]  # GDAL's six numbers
    shape: tuple[int, int]
    crs: str  # WKT, or empty

    @classmethod
    def of(cls, dataset: gdal.Dataset) -> "Grid":
        return cls(dataset.GetGeoTransform(), (dataset.RasterYSize, dataset.RasterXSize), dataset.GetProjection())

    @property
    def cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def centre(self) -> Floats:
        """Its (x, y)."""
        return self.to_map(np.divide([self.shape], 2))[0]

    @property
    def whole(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    @property
    def cell_size(self) -> tuple[float, float]:
        """Height and width, in the CRS's units."""
        _, east, row_east, _, column_north, north = self.transform
        return float(np.hypot(row_east, north)), float(np.hypot(east, column_north))

    def to_map(self, cells: Floats) -> Floats:
        """From rows of (row, column), counted from the grid's corner, to rows of (x, y)."""
        affine = np.reshape(self.transform, (2, 3))
        return affine[:, 0] + cells[:, ::-1] @ affine[:, 1:].T

    def to_cells(self, points: Floats) -> Floats:
        """From rows of (x, y) to rows of (row, column), with fractions."""
        affine = np.reshape(self.transform, (2, 3))
        with np.errstate(invalid="ignore"):
            return ((points - affine[:, 0]) @ np.linalg.inv(affine[:, 1:]).T)[:, ::-1]

    def lattice(self, count: int) -> Floats:
        """The (row, column) of `count` × `count` evenly spaced places, corners included."""
        axes = [np.linspace(0, size, count) for size in self.shape]
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)

    def scaled(self, scale: tuple[float, float], shape: tuple[int, int]) -> "Grid":
        """A grid of `shape` from the same corner, whose cells are `scale` times as tall and as wide."""
        factors = (1, scale[1], scale[0]) * 2
        return Grid(tuple(a * b for a, b in zip(self.transform, factors, strict=True)), shape, self.crs)

    def cropped(self, window: Window) -> "Grid":
        rows, columns = window
        x, y = self.to_map(np.array([[rows.start, columns.start]]))[0].tolist()
        return Grid((x, *self.transform[1:3], y, *self.transform[4:]), window_shape(window), self.crs)

    def in_memory(self, data_type: int) -> gdal.Dataset:
        """An empty raster of one band on these cells."""
        dataset = gdal.GetDriverByName("MEM").Create("", self.shape[1], self.shape[0], 1, data_type)
        dataset.SetGeoTransform(self.transform)
        return dataset

    def offset_of(self, other: "Grid") -> tuple[int, int] | None:
        """The cell of this grid at which `other` starts, if their cells coincide."""
        corners = other.lattice(2)
        shifts = self.to_cells(other.to_map(corners)) - corners
        whole = np.round(shifts[0])
        if np.abs(shifts - whole).max() > CELL_TOLERANCE or not same_crs(self.crs, other.crs):
            return None
        return int(whole[0]), int(whole[1])

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and self.offset_of(other) == (0, 0)


class Geodesy:
    """Places in three dimensions, between which the straight line is the distance on the ground.

    Where the map is not true to scale they are geocentric. The chord falls 0.1 % short of the geodesic at 1,000 km.
    """

    def __init__(self, grid: Grid, name: str) -> None:
        self._grid = grid
        self._name = name
        with gdal_exceptions():
            reference = spatial_reference(grid.crs)
            self.in_degrees = bool(reference.IsGeographic())
            self._unit = reference.GetLinearUnits()
            self._flat = not (self.in_degrees or reference.IsProjected())
            self._geographic = ""
            if not self._flat:
                self._geographic = reference.CloneGeogCS().ExportToWkt()
                self._radians = reference.GetAngularUnits()
                self._axes = (reference.GetSemiMajor(), reference.GetSemiMinor())
                self._centre = self._angles(grid.to_map(np.divide([grid.shape], 2)))[:, 0]
        lattice = self.of_points(grid.to_map(grid.lattice(LATTICE))).reshape(LATTICE, LATTICE, 3)
        if not np.isfinite(lattice).all():
            raise InputError(f"The coordinates of '{name}' do not fit its CRS, so check which CRS it is really in.")
        if not (self.in_degrees or self._flat) and self._true_to_scale(lattice):
            self._flat = True
            lattice = self.of_points(grid.to_map(grid.lattice(LATTICE))).reshape(LATTICE, LATTICE, 3)
        axes = [np.linspace(0, size, LATTICE) for size in grid.shape]
        self._splines = [RectBivariateSpline(*axes, lattice[..., axis]) for axis in range(3)]

    def of_points(self, points: Floats) -> Floats:
        """From rows of (x, y) in the grid's CRS, inside the grid or not."""
        if self._flat:
            return np.column_stack([points * self._unit, np.zeros(len(points))])
        longitude, latitude = self._angles(points)
        latitude = np.where(np.abs(latitude) > np.radians(91), np.nan, latitude)
        major, minor = self._axes
        with np.errstate(invalid="ignore"):
            length = np.hypot(major * np.cos(latitude), minor * np.sin(latitude))
            across = major**2 * np.cos(latitude) / length
            up = minor**2 * np.sin(latitude) / length
            # Turned to east, north and up at the grid's centre, since a k-d tree is slow on a tilted sheet.
            out = across * np.cos(longitude - self._centre[0])
            east = across * np.sin(longitude - self._centre[0])
            sine, cosine = np.sin(self._centre[1]), np.cos(self._centre[1])
            return np.column_stack([east, up * cosine - out * sine, up * sine + out * cosine])

    def _angles(self, points: Floats) -> Floats:
        """Longitudes and latitudes, in radians."""
        return (reproject(points, self._grid.crs, self._geographic, self._name) * self._radians).T

    def of_cells(self, rows: Floats, columns: Floats) -> Floats:
        """Every pairing of rising row and column coordinates, as (rows, columns, 3)."""
        return np.stack([spline(rows, columns) for spline in self._splines], -1)

    def along_surface(self, chords: Floats) -> Floats:
        """From straight distances to distances over the ground, in metres."""
        if self._flat:
            return chords
        diameter = sum(self._axes)
        return diameter * np.arcsin((chords / diameter).clip(max=1))

    def cell_metres(self) -> tuple[float, float]:
        """The height and width of the cell at the grid's centre."""
        steps = np.array([[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]]) + np.divide(self._grid.shape, 2)
        north, south, west, east = self.of_points(self._grid.to_map(steps))
        return float(np.linalg.norm(south - north)), float(np.linalg.norm(east - west))

    def degree_metres(self) -> tuple[float, float]:
        """The lengths of a degree of latitude and of longitude at the grid's centre."""
        if not self._geographic:
            raise InputError(f"'{self._name}' is on a local grid, where a length cannot be given in degrees.")
        latitude = self._centre[1]
        major, minor = self._axes
        length = np.hypot(major * np.cos(latitude), minor * np.sin(latitude))
        radii = (major * minor) ** 2 / length**3, major**2 * np.cos(latitude) / length
        return float(np.radians(radii[0])), float(np.radians(radii[1]))

    def _true_to_scale(self, lattice: Floats) -> bool:
        steps = np.multiply(self._grid.shape, self._grid.cell_size) * self._unit / (LATTICE - 1)
        scales = [np.linalg.norm(np.diff(lattice, axis=axis), axis=-1) / steps[axis] for axis in range(2)]
        return all(np.abs(scale - 1).max() < TRUE_SCALE for scale in scales)


class GroundDistance:
    def __init__(self, segments: Floats, grid: Grid, geodesy: Geodesy) -> None:
        """`segments` are (segment, end, 2) in rows and columns. A point is one of no length."""
        ends = short_pieces(segments, grid.shape).reshape(-1, 2)
        pieces = geodesy.of_points(grid.to_map(ends)).reshape(-1, 2, 3)
        pieces = pieces[np.isfinite(pieces).all((1, 2))]
        self.cells_away = np.linalg.norm(ends - ends.clip(0, grid.shape), axis=1).min() if len(pieces) else np.inf
        self._nearest = NearestPiece(pieces)
        self._geodesy = geodesy

    def __call__(self, window: Window) -> Floats:
        places = self._geodesy.of_cells(*cell_centres(window))
        return self._geodesy.along_surface(self._nearest(places.reshape(-1, 3))).reshape(places.shape[:2])
