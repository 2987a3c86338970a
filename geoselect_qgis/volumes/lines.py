"""Straight survey lines: where they lie on the map, and their sections as volumes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..core.progress import Progress
from .mesh import Mesh, Volume, containing, ground_of

_MOST_OFFSET = 0.02  # of a line's length: the furthest that an electrode may lie off a straight line
_MOST_WINDING = 1.05  # times its length: the longest walk from electrode to electrode
_WARN_OF_LENGTH = 0.05  # of its length: a larger difference from the distance between its ends gets a warning
_REFUSE_LENGTH = 0.25  # and one larger than this is refused
_MOST_RIBBON_CELLS = 8_000_000
_LEAST_ON_A_LINE = 6  # readings
_MOST_LINES = 200


@dataclass(frozen=True)
class Trace:
    """A straight line on the map. A station is a distance along it, in map units."""

    origin: tuple[float, float] = (0.0, 0.0)  # where station 0 is
    heading: tuple[float, float] = (1.0, 0.0)  # a unit vector

    def at(self, stations: Floats) -> Floats:
        """Return where stations lie on the map, with an added last axis of (x, y)."""
        return np.add(self.origin, np.multiply.outer(stations, self.heading))

    def stations(self, places: Floats) -> Floats:
        """Project places onto the line, and return their stations. The last axis of `places` starts with x and y."""
        return (places[..., :2] - self.origin) @ np.array(self.heading)

    def offsets(self, places: Floats) -> Floats:
        """Return each place's distance from the line in plan, on either side."""
        return np.abs((places[..., :2] - self.origin) @ np.array([-self.heading[1], self.heading[0]]))

    @classmethod
    def through(cls, places: Floats) -> "Trace":
        """Fit a line by total least squares to rows that start with x and y.

        If it runs along the x or the y axis, its stations are that coordinate. Otherwise they start at zero.
        """
        middle = places[:, :2].mean(0)
        heading = np.linalg.eigh(np.cov(places[:, :2].T))[1][:, -1].round(12)
        heading *= np.sign(heading[np.abs(heading).argmax()])
        first = -middle @ heading if not heading.all() else np.min((places[:, :2] - middle) @ heading)
        return cls(tuple((middle + first * heading).tolist()), tuple(heading.tolist()))

    @classmethod
    def between(cls, ends: Floats, stations: Floats, name: str, progress: Progress) -> "Trace":
        """Lay a line of `stations` from the first of two rows of (x, y) towards the second, lowest station first.

        The stations keep their spacing, so a line that is too long or too short is centred between its ends.
        """
        apart, length = math.dist(*ends), float(np.ptp(stations))
        fact = f"The ends given for '{name}' are {apart:,.0f} apart, and the line is {length:,.0f} long"
        if not abs(apart - length) <= _REFUSE_LENGTH * length:
            raise InputError(f"{fact}, so check that they are its first and last electrodes, in the output's CRS.")
        if abs(apart - length) > _WARN_OF_LENGTH * length:
            progress.warn(f"{fact}. It keeps its length, and lies midway between them.")
        heading = (ends[1] - ends[0]) / apart
        origin = ends.mean(0) - heading * (stations.min() + length / 2)
        return cls(tuple(origin.tolist()), tuple(heading.tolist()))

    def holds(self, places: Floats) -> bool:
        """Whether all the places lie near enough to be taken as on the line, and do not zigzag as two lines would."""
        plan = places[..., :2].reshape(-1, 2)
        stations = self.stations(plan)
        walk = np.linalg.norm(np.diff(plan[stations.argsort()], axis=0), axis=1).sum()
        return bool(
            self.offsets(plan).max() <= _MOST_OFFSET * np.ptp(stations) and walk <= _MOST_WINDING * np.ptp(stations)
        )


def lines_among(places: Floats, spacing: float) -> list[tuple[Trace, Ints]]:
    """Find the straight lines in a DC survey, and return each with the indices of its readings.

    `places` is (reading, ABMN, xyz), and `spacing` is the usual distance between electrodes.
    """
    lengths = np.linalg.norm(np.ptp(places[..., :2], axis=1), axis=1)
    free = np.ones(len(places), bool)
    lines = []
    for _ in range(_MOST_LINES):
        if not lengths[free].any():
            break
        members = np.array([longest := np.where(free, lengths, -1).argmax()])
        for _ in range(3):  # a longer stretch gives a truer line
            trace = Trace.through(places[members].reshape(-1, 3))
            members = np.union1d(np.flatnonzero(free & (trace.offsets(places).max(1) <= 0.3 * spacing)), [longest])
        free[members] = False
        if len(members) >= _LEAST_ON_A_LINE:
            lines.append((trace, members))
    return sorted(lines, key=lambda line: line[1][0])


def section_mesh(stations: Floats, elevations: Floats) -> Mesh:
    """Return the mesh of a section from its edges: one row of cells, a unit wide, whose x is the station."""
    return Mesh(elevations, np.array([0.5, -0.5]), stations)


def ribbon(section: Volume, trace: Trace, half_width: float) -> Volume:
    """Lay a section with equal columns along its line, as a north-up volume that is NaN beyond `half_width` from it."""
    mesh = section.mesh
    ends = trace.at(mesh.x[[0, -1]])
    margin = half_width * np.abs(trace.heading[::-1])
    low, high = ends.min(0) - margin, ends.max(0) + margin
    cell = mesh.cell_size[1]
    cell *= math.ceil(math.sqrt((high - low).prod() / cell**2 * mesh.shape[0] / _MOST_RIBBON_CELLS))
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
