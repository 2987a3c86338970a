"""Which cells of a volume are air."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError

from ..arrays import Floats, Ints, Mask
from ..evidence.dummies import DUMMY
from .meshes import Mesh, Volume, middles

ALWAYS_AIR = (-9999, -99999, -999999)
# Markers, each only if no other value is under the second number.
BELOW_ROCK: dict[float, float] = {-999: -500, -100: -50, -99: -50, -1: 0}
MANY_POINTS = 20_000  # of which only those around the places are triangulated
MOST_POINTS = 200_000  # triangulated


def marked_air(values: Floats, zero_is_rock: bool = False) -> tuple[Mask, list[float]]:
    """The cells, and the markers that were found. A value that rock can have is a marker only if none lies in rock."""
    air = ~(np.abs(values) < DUMMY)
    markers = []
    for marker in (*ALWAYS_AIR, *BELOW_ROCK, 1e-8, 1e8, *[0] * (not zero_is_rock)):
        marked = np.isclose(values, marker, rtol=1e-6, atol=0)
        others = ~(air | marked)
        if not (marked.any() and others.any()):
            continue
        buried = (marked & np.logical_or.accumulate(others, 0)).any()
        empty_columns = (marked.any(0) & ~others.any(0)).any()
        impossible = marker in ALWAYS_AIR or values[others].min() >= BELOW_ROCK.get(marker, np.inf)
        # Zeros may be a background that reaches the mesh's floor, or rock beneath air of another marker.
        unburied = not (buried or (marker == 0 and (empty_columns or air.any())))
        if impossible or (unburied and marker != -1):
            air |= marked
            markers.append(float(marker))
    return air, markers


def ground_at(topography: Floats, places: Floats) -> Floats:
    """The elevation at rows of (x, y), from rows of (x, y, z): linear between them, and level beyond."""
    centre = topography[:, :2].mean(0)
    apart, closest = KDTree(topography[:, :2]).query(places)
    nearest = topography[closest, 2]
    if len(topography) > MANY_POINTS and len(places):
        reach = np.ptp(places, axis=0) * 0.75 + 10 * apart.max()
        topography = topography[(np.abs(topography[:, :2] - (places.min(0) + places.max(0)) / 2) <= reach).all(1)]
    points = topography[:: len(topography) // MOST_POINTS + 1]
    try:
        linear = LinearNDInterpolator(points[:, :2] - centre, points[:, 2])(places - centre)
    except QhullError:  # a single line of points has no triangles
        return nearest
    return np.where(np.isnan(linear), nearest, linear)


def above_ground(mesh: Mesh, topography: Floats) -> Mask:
    """By each cell's centre."""
    return middles(mesh.z)[:, None, None] > ground_at(topography, mesh.columns()).reshape(mesh.shape[1:])


def ground_of(volume: Volume) -> Floats:
    """Rows of (x, y, z): the ground that the volume records, or else the top of its rock."""
    if volume.ground is not None:
        return volume.ground
    rock = ~np.isnan(volume.values)
    return np.column_stack([volume.mesh.columns(), volume.mesh.z[rock.argmax(0)].ravel()])[rock.any(0).ravel()]


def ground_through_holes(places: Floats, holes: Ints) -> Floats:
    """Each hole's highest sample, unless another's stands over 45° above it, as it does where sampling began deep."""
    order = np.lexsort((places[:, 2], holes))
    tops = places[order[np.r_[np.diff(holes[order]) != 0, True]]]
    apart, near = KDTree(tops[:, :2]).query(tops[:, :2], range(1, min(len(tops), 24) + 1))
    return tops[(tops[near, 2] - tops[:, 2:] <= apart + 1e-6).all(1)]
