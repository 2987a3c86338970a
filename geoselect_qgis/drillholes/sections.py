"""A vertical section along a line on the map, which may bend."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats
from ..volumes.mesh import Volume, containing


@dataclass(frozen=True)
class SectionLine:
    corners: Floats  # rows of (x, y), no two in a row alike

    @cached_property
    def bends(self) -> Floats:
        """The distance along the line of each corner."""
        return np.r_[0, np.linalg.norm(np.diff(self.corners, axis=0), axis=1).cumsum()]

    def at(self, distances: Floats) -> Floats:
        """Rows of (x, y)."""
        return np.column_stack([np.interp(distances, self.bends, axis) for axis in self.corners.T])

    def project(self, places: Floats) -> tuple[Floats, Floats]:
        """For rows that start with x and y: the distance along the line of its nearest point, and that from it."""
        along = np.zeros(len(places))
        off = np.full(len(places), np.inf)
        for start, end, before, length in zip(
            self.corners, self.corners[1:], self.bends, np.diff(self.bends), strict=False
        ):
            heading = (end - start) / length
            reached = ((places[:, :2] - start) @ heading).clip(0, length)
            away = np.linalg.norm(places[:, :2] - start - reached[:, None] * heading, axis=1)
            along = np.where(away < off, before + reached, along)
            off = np.fmin(away, off)
        return along, off

    def cut(self, volume: Volume, distances: Floats, elevations: Floats) -> Floats:
        """(elevation, distance): the value of the cell at each, or NaN."""
        x, y = self.at(distances).T
        levels = containing(volume.mesh.z, elevations)[:, None]
        rows, columns = containing(volume.mesh.y, y), containing(volume.mesh.x, x)
        return np.where((levels >= 0) & (rows >= 0) & (columns >= 0), volume.values[levels, rows, columns], np.nan)


@dataclass(frozen=True)
class Section:
    line: SectionLine
    distances: Floats  # the edges of its cells, from 0
    elevations: Floats  # the same, from the top down
    cuts: list[Floats]  # (elevation, distance), for each volume
    ground: Floats  # over each column


@dataclass(frozen=True)
class Holes:
    """Samples to draw on sections."""

    places: Floats  # rows of (x, y, z)
    names: np.ndarray  # of each one's hole
    field: str
    values: Floats  # NaN where there is none
    classes: dict[int, str]
