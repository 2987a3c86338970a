"""Metres on the ground, whatever a grid's CRS."""

import numpy as np
from scipy.interpolate import RectBivariateSpline

from ...engine import InputError
from ...engine.arrays import Floats
from ..gdal_errors import gdal_exceptions
from .grid import Grid, reproject, spatial_reference

LATTICE = 33  # places along each side of the grid, between which the rest are interpolated
TRUE_SCALE = 0.002  # within this, as in a UTM zone, map metres are taken for ground metres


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
