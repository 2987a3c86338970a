"""The ground in which a DC survey is inverted: a block under several lines, or a section under one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints, Mask
from ..core.errors import InputError
from ..core.progress import Progress
from ..volumes.lines import Trace, ribbon, section_mesh
from ..volumes.mesh import MOST_CELLS, Mesh, Volume, above_ground, from_cell_order, ground_at, middles
from .data_space import bytes_for_patterns
from .line_potentials import MOST_WAVENUMBERS, LinePotentials
from .meshes import (
    DEPTH_GROWTH,
    PADDING_GROWTH,
    Layout,
    Meshing,
    growing,
    nice,
    require_inside,
    surface_of,
    thinnest_level,
)
from .results import as_volume, rock_centres
from .solver import Physics
from .surveys import SAME_PLACE, down_holes, half_space, pseudo_depths, reach_of, spacing_of

MOST_COLUMNS = 4000  # in a block's default core
BYTES_FOR_A_CELL = 3000
FEW_ELECTRODES = 70  # a line with no more has four cells between neighbours, and not two
MOST_SECTION_LEVELS = 150


class Voltages(Physics, Protocol):
    def use(self, arrays: Ints, scales: Floats | None = None) -> None: ...


class Domain(NamedTuple):
    physics: Voltages
    mesh: Mesh
    rock: Mask
    centres: Floats  # of the rock cells, on the map
    length: float  # over which the model is smooth
    memory: float  # bytes
    electrodes: Floats  # where they truly are
    exact: Floats | None  # times each reading, to take out the mesh's own error
    gridded: Callable[[Floats], Volume]  # from a value for each rock cell: the volume, or a line's section
    on_the_map: Callable[[Volume], Volume]


def block_under(
    electrodes: Floats, arrays: Ints, readings: int, topography: Floats, meshing: Meshing, progress: Progress
) -> Domain:
    """`electrodes` and `topography` are rows of (x, y, z). Memory is kept for that many `readings`."""
    from .potentials import Potentials

    layout, cell = _block_layout(electrodes, arrays, topography)
    if meshing.mesh:
        require_inside(meshing.mesh, electrodes, "electrodes")

    def bytes_for(mesh: Mesh) -> float:
        narrow, middle, long = np.sort(mesh.shape) + 1.0
        band = 8 * narrow * middle  # of the system's Cholesky factor, for each node
        stored = 4.0 * readings + 32 * len(electrodes) + BYTES_FOR_A_CELL
        return float(narrow * middle * long * (band + stored)) + bytes_for_patterns(readings)

    mesh, memory = meshing.fitted(layout, cell, bytes_for, progress)
    rock = ~above_ground(mesh, topography)
    core = layout.core(mesh, meshing.mesh)
    physics = Potentials(mesh, rock, _on_the_mesh(electrodes, mesh, rock, topography), arrays, progress.still)
    ground = ground_at(topography, electrodes[:, :2])
    exact = None
    if np.ptp(ground) < thinnest_level(mesh) / 10:  # on flat ground, a uniform earth's voltages are known
        exact = half_space(electrodes[arrays], ground[0]) / physics.predicted(np.zeros(rock.sum()))

    def gridded(values: Floats) -> Volume:
        return as_volume("", values, mesh, rock, core)

    length = 4 * min(mesh.cell_size)
    centres = rock_centres(mesh, rock)
    return Domain(physics, mesh, rock, centres, length, memory, electrodes, exact, gridded, lambda volume: volume)


def _block_layout(electrodes: Floats, arrays: Ints, topography: Floats) -> tuple[Layout, float]:
    """Two cells between neighbouring electrodes, down to about a third of the longest arrays."""
    spacing, reach = spacing_of(electrodes), reach_of(electrodes[arrays])
    buried = (ground_at(topography, electrodes[:, :2]) - electrodes[:, 2]).max()
    # A remote electrode that is written out in full needs padding, not fine cells.
    away = KDTree(electrodes[np.unique(arrays[:, 2:])]).query(electrodes)[0]
    near = electrodes[away <= 2 * reach]
    cell = nice(max(spacing / 2, np.sqrt(np.ptp(near[:, :2], axis=0).prod() / MOST_COLUMNS)))
    depth = buried + max(reach / 2.5, 2 * spacing)
    return Layout(near, topography, depth, padding=2 * max(reach, away.max()), on_nodes=True), cell


def _on_the_mesh(electrodes: Floats, mesh: Mesh, rock: Mask, topography: Floats) -> Floats:
    """Those at the surface go onto the top of their column's rock."""
    top = surface_of(mesh, rock, electrodes)
    if (top <= mesh.z[-1]).any() or np.median(electrodes[:, 2] - top) > 2 * min(mesh.cell_size):
        raise InputError(
            "The electrodes lie outside the mesh, far above or below its rock, so check the elevations of both."
        )
    buried = ground_at(topography, electrodes[:, :2]) - electrodes[:, 2] > thinnest_level(mesh) / 2
    return np.column_stack([electrodes[:, :2], np.where(buried, np.minimum(top, electrodes[:, 2]), top)])


@dataclass(frozen=True)
class _LineLayout(Layout):
    """Its places are rows of (station, 0), and its mesh's z is the height above the ground."""

    def mesh(self, cell: float) -> Mesh:
        """With an edge at each electrode, unless two are much closer than a cell."""
        stations = np.unique(self.places[:, 0])
        if np.ptp(stations) / cell * self.depth / cell > MOST_CELLS:
            raise MemoryError
        stations = stations[np.unique((2 * (stations - stations[0]) / cell).round(), return_index=True)[1]]
        stations = np.r_[stations[0] - 2 * cell, stations, stations[-1] + 2 * cell]
        counts = np.r_[0, np.maximum(1, (np.diff(stations) / cell).round()).cumsum()]
        depths = np.r_[0, growing(cell / 2 / DEPTH_GROWTH, DEPTH_GROWTH, self.depth)]
        return self.padded(section_mesh(np.interp(np.arange(counts[-1] + 1), counts, stations), -depths))

    def padded(self, mesh: Mesh) -> Mesh:
        west, east, below = (
            growing(abs(width), PADDING_GROWTH, self.padding)
            for width in (*np.diff(mesh.x)[[0, -1]], np.diff(mesh.z)[-1])
        )
        return section_mesh(np.r_[mesh.x[0] - west[::-1], mesh.x, mesh.x[-1] + east], np.r_[mesh.z, mesh.z[-1] - below])


def section_under(
    trace: Trace,
    electrodes: Floats,
    arrays: Ints,
    readings: int,
    topography: Floats,
    meshing: Meshing,
    progress: Progress,
) -> Domain:
    """As `block_under`, for electrodes on one line. A mesh that is given hangs from the ground."""
    stations = trace.stations(electrodes)
    buried = down_holes(electrodes)
    heights = np.where(buried, electrodes[:, 2] - _profile(trace, topography, stations), 0).clip(max=0)
    flat = np.column_stack([stations, np.zeros(len(stations)), heights])
    spacing, reach = spacing_of(flat), reach_of(flat[arrays])
    receivers = flat[np.unique(arrays[:, 2:])]
    near = flat[KDTree(receivers).query(flat)[0] <= 2 * reach]
    depth = max(2 * np.quantile(pseudo_depths(flat[arrays]), 0.98), 2 * spacing) - heights.min()
    layout = _LineLayout(near, topography, depth, 10 * float(np.ptp(stations)), on_nodes=True)
    cell = spacing / (4 if len(near) <= FEW_ELECTRODES else 2)
    if meshing.mesh:
        require_inside(meshing.mesh, near, "electrodes")

    def bytes_for(mesh: Mesh) -> float:
        fields = 16.0 * MOST_WAVENUMBERS * len(electrodes)
        return mesh.cells * (4.0 * readings + fields + BYTES_FOR_A_CELL) + bytes_for_patterns(readings)

    mesh, memory = meshing.fitted(layout, cell, bytes_for, progress)
    cell = meshing.cell_size or float(np.diff(mesh.x)[np.searchsorted(mesh.x, np.median(near[:, 0])) - 1])
    ground = _profile(trace, topography, mesh.x)
    physics = LinePotentials(mesh, ground, flat[:, ::2], arrays, progress.still)
    # The mesh's own error is much the same with the ground laid flat, where a uniform earth's voltages are known.
    along = np.r_[0, np.hypot(np.diff(mesh.x), np.diff(ground)).cumsum()]
    laid = np.column_stack([np.interp(stations, mesh.x, along), flat[:, 1:]])
    level = physics
    if np.ptp(ground):
        level = LinePotentials(section_mesh(along, mesh.z), 0 * ground, laid[:, ::2], arrays, progress.still)
    exact = half_space(laid[arrays], 0) / level.predicted(np.zeros(mesh.cells))
    rock = np.ones(mesh.shape, bool)
    x, _, z = rock_centres(mesh, rock).T
    centres = np.column_stack([trace.at(x), z + np.interp(x, mesh.x, ground)])
    placed = np.column_stack([electrodes[:, :2], heights + np.interp(stations, mesh.x, ground)])

    def gridded(values: Floats) -> Volume:
        return _section(from_cell_order(values, mesh)[:, 0], mesh, ground, layout, cell)

    def on_the_map(section: Volume) -> Volume:
        return ribbon(section, trace, max(spacing, cell))

    return Domain(physics, mesh, rock, centres, 1.5 * spacing, memory, placed, exact, gridded, on_the_map)


def _profile(trace: Trace, topography: Floats, stations: Floats) -> Floats:
    """The ground's elevation at each station."""
    if len(topography) == 1 or not trace.holds(topography):
        return ground_at(topography, trace.at(stations))
    _, first = np.unique((trace.stations(topography) / SAME_PLACE).round(), return_index=True)
    return np.interp(stations, trace.stations(topography)[first], topography[first, 2])


def _section(values: Floats, mesh: Mesh, ground: Floats, layout: Layout, cell: float) -> Volume:
    """From (level, column) on a mesh that follows the ground, to even cells of station by elevation."""
    first, last = layout.places[:, 0].min() - cell, layout.places[:, 0].max() + cell
    stations = np.linspace(first, last, round((last - first) / cell) + 1)
    surface = np.interp(middles(stations), mesh.x, ground)
    height = max(cell / 2, (np.ptp(surface) + layout.depth) / MOST_SECTION_LEVELS)
    elevations = surface.max() - height * np.arange(math.ceil((np.ptp(surface) + layout.depth) / height) + 1)
    depths = surface - middles(elevations)[:, None]
    centres = -middles(mesh.z), middles(mesh.x)
    inside = RegularGridInterpolator(centres, values)((depths.clip(*centres[0][[0, -1]]), middles(stations)))
    inside[(depths < 0) | (depths > layout.depth)] = np.nan
    return Volume("", section_mesh(stations, elevations), inside[:, None].astype(np.float32))
