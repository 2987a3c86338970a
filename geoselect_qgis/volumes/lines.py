"""Straight survey lines: where they lie on the map, and their sections as volumes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..core.progress import Progress
from .mesh import Mesh, Volume, containing, ground_of

STRAIGHT = 0.02  # of a line's length, the most that an electrode may lie off it
MOST_WINDING = 1.05  # times its length, the walk from electrode to electrode
NEAR_ENOUGH = 0.05  # of a line's length, the difference from the distance between its ends that needs no word
FAR_OUT = 0.25  # and that at which they cannot be its ends
MOST_RIBBON_CELLS = 8_000_000
LEAST_ON_A_LINE = 6  # readings
MOST_LINES = 200


@dataclass(frozen=True)
class Trace:
    """A straight line on the map. A station is a distance along it, in map units."""

    origin: tuple[float, float] = (0.0, 0.0)  # where station 0 is
    heading: tuple[float, float] = (1.0, 0.0)  # a unit vector

    def at(self, stations: Floats) -> Floats:
        """With a last axis of (x, y)."""
        return np.add(self.origin, np.multiply.outer(stations, self.heading))

    def stations(self, places: Floats) -> Floats:
        """From places whose last axis starts with x and y."""
        return (places[..., :2] - self.origin) @ np.array(self.heading)

    def offsets(self, places: Floats) -> Floats:
        """How far each lies to either side."""
        return np.abs((places[..., :2] - self.origin) @ np.array([-self.heading[1], self.heading[0]]))

    @classmethod
    def through(cls, places: Floats) -> "Trace":
        """The best line through rows that start with x and y. Along an axis, stations are that axis's coordinates."""
        middle = places[:, :2].mean(0)
        heading = np.linalg.eigh(np.cov(places[:, :2].T))[1][:, -1].round(12)
        heading *= np.sign(heading[np.abs(heading).argmax()])
        first = -middle @ heading if not heading.all() else np.min((places[:, :2] - middle) @ heading)
        return cls(tuple((middle + first * heading).tolist()), tuple(heading.tolist()))

    @classmethod
    def between(cls, ends: Floats, stations: Floats, name: str, progress: Progress) -> "Trace":
        """With the least of the `stations` at the first of two (x, y). They keep their spacing, and share any slack."""
        apart, length = math.dist(*ends), float(np.ptp(stations))
        fact = f"The ends given for '{name}' are {apart:,.0f} apart, and the line is {length:,.0f} long"
        if not abs(apart - length) <= FAR_OUT * length:
            raise InputError(f"{fact}, so check that they are its first and last electrodes, in the output's CRS.")
        if abs(apart - length) > NEAR_ENOUGH * length:
            progress.warn(f"{fact}. It keeps its length, and lies midway between them.")
        heading = (ends[1] - ends[0]) / apart
        origin = ends.mean(0) - heading * (stations.min() + length / 2)
        return cls(tuple(origin.tolist()), tuple(heading.tolist()))

    def holds(self, places: Floats) -> bool:
        """Whether all of them lie near enough to be taken as on it, and do not zigzag as two close lines would."""
        plan = places[..., :2].reshape(-1, 2)
        stations = self.stations(plan)
        walk = np.linalg.norm(np.diff(plan[stations.argsort()], axis=0), axis=1).sum()
        return bool(self.offsets(plan).max() <= STRAIGHT * np.ptp(stations) and walk <= MOST_WINDING * np.ptp(stations))


def lines_among(places: Floats, spacing: float) -> list[tuple[Trace, Ints]]:
    """Each straight line of arrays, from (reading, ABMN, xyz), with the indices of its readings."""
    lengths = np.linalg.norm(np.ptp(places[..., :2], axis=1), axis=1)
    free = np.ones(len(places), bool)
    lines = []
    for _ in range(MOST_LINES):
        if not lengths[free].any():
            break
        members = np.array([longest := np.where(free, lengths, -1).argmax()])
        for _ in range(3):  # a longer stretch gives a truer line
            trace = Trace.through(places[members].reshape(-1, 3))
            members = np.union1d(np.flatnonzero(free & (trace.offsets(places).max(1) <= 0.3 * spacing)), [longest])
        free[members] = False
        if len(members) >= LEAST_ON_A_LINE:
            lines.append((trace, members))
    return sorted(lines, key=lambda line: line[1][0])


def section_mesh(stations: Floats, elevations: Floats) -> Mesh:
    """One row of cells, a unit wide."""
    return Mesh(elevations, np.array([0.5, -0.5]), stations)


def ribbon(section: Volume, trace: Trace, half_width: float) -> Volume:
    """A section with even cells as a north-up volume, which is empty beyond `half_width` from its line."""
    mesh = section.mesh
    ends = trace.at(mesh.x[[0, -1]])
    margin = half_width * np.abs(trace.heading[::-1])
    low, high = ends.min(0) - margin, ends.max(0) + margin
    cell = mesh.cell_size[1]
    cell *= math.ceil(math.sqrt((high - low).prod() / cell**2 * mesh.shape[0] / MOST_RIBBON_CELLS))
    counts = np.ceil((high - low) / cell - 1e-6)
    x, y = ((low + high)[axis] / 2 + cell * (np.arange(counts[axis] + 1) - counts[axis] / 2) for axis in (0, 1))
    on_map = Mesh(mesh.z, y[::-1], x)
    plan = on_map.columns()
    columns = containing(mesh.x, trace.stations(plan))
    inside = (columns >= 0) & (trace.offsets(plan) <= max(half_width, cell))
    values = np.where(inside, section.values[:, 0, columns], np.float32("nan")).reshape(on_map.shape)
    stations, _, tops = ground_of(section).T
    ground = np.column_stack([trace.at(stations), tops])
    return replace(section, mesh=on_map, values=values, ground=ground)
