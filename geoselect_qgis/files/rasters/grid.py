"""Where a raster's cells lie."""

from dataclasses import dataclass

import numpy as np
from osgeo import gdal, osr

from ...engine.arrays import Floats, Window, window_shape
from ..gdal_errors import failing_as

CELL_TOLERANCE = 0.01  # of a cell: exports round their extents, and still mean the same grid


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
