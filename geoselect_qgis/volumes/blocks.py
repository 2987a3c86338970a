"""Volumes from lists of blocks, as mining packages and octrees store them, and from meshes that are rotated."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from .mesh import Mesh, Volume, containing, middles, require_room

_MOST_EDGES = 5000  # along an axis


def from_blocks(
    name: str, centres: Floats, sizes: Floats | None, values: Floats, within: Floats | None = None
) -> Volume:
    """Build a volume from blocks whose rows run east and north. Places without a block are air.

    `centres` and `sizes` are (block, xyz) in map units, and `values` is (block,). Without `sizes`, the edges are
    inferred from the centres. `within` is (2, xyz): the lowest and highest corner of the part that is wanted.
    """
    edges = []
    starts, stops = np.empty((2, *centres.shape), int)  # each block's first cell, and the one past its last
    for axis, along in enumerate(centres.T):
        if sizes is None:
            edges.append(_edges_around(_distinct_coordinates(along, name), name))
            starts[:, axis] = containing(edges[-1], along)
            stops[:, axis] = starts[:, axis] + 1
        else:
            ends = np.array([along - sizes[:, axis] / 2, along + sizes[:, axis] / 2])
            ends = ends if within is None else ends.clip(*within[:, axis])
            edges.append(_distinct_coordinates(ends.ravel(), name, 0.02 * sizes[:, axis].min()))
            starts[:, axis], stops[:, axis] = np.searchsorted(middles(edges[-1]), ends)
    mesh = Mesh(edges[2][::-1], edges[1][::-1], edges[0])
    require_room(mesh.cells, name)
    return Volume(name, mesh, _fill_cells(name, mesh, starts[:, ::-1], stops[:, ::-1], values))


def from_rotated_blocks(name: str, centres: Floats, sizes: Floats | None, values: Floats) -> Volume:
    """Build a volume as `from_blocks` does, from blocks whose rows may run at any azimuth.

    The azimuth is the mean direction from each block to its nearest neighbour in plan, modulo 90°. A model that is
    rotated is resampled onto north-up cells.
    """
    is_usual = np.ones(len(centres), bool)
    if sizes is not None:
        kinds = np.unique(sizes[:, 0] + 1j * sizes[:, 1], return_inverse=True)[1]
        is_usual = kinds == np.bincount(kinds).argmax()
    plan = np.unique(centres[is_usual, 0] + 1j * centres[is_usual, 1])  # places in plan, as complex numbers
    if len(plan) < 4:
        return from_blocks(name, centres, sizes, values)
    points = np.column_stack([plan.real, plan.imag])
    steps = plan[KDTree(points).query(points, [2])[1][:, 0]] - plan
    step = float(np.median(np.abs(steps)))
    steps = steps[np.abs(np.abs(steps) / step - 1) < 0.05]
    direction = np.mean((steps / np.abs(steps)) ** 4) if len(steps) else 0
    if abs(direction) < 0.95 or abs(np.angle(direction)) / 4 * np.ptp(np.abs(plan - plan[0])) < 0.1 * step:
        return from_blocks(name, centres, sizes, values)
    rotation = np.exp(1j * np.angle(direction) / 4)
    # Rounded centres give the direction roughly. Whole rows give it well.
    for _ in range(2):
        own = (plan - plan[0]) / rotation
        rows = np.unique(_snap(own.imag, step / 4), return_inverse=True)[1]
        along = own.real - (np.bincount(rows, own.real) / np.bincount(rows))[rows]
        rotation *= np.exp(1j * np.arctan2(along @ own.imag, along @ along))
    if sizes is not None:
        width, height = sizes[is_usual][0, :2]
        nearest_is_along = np.mean(np.abs((steps / rotation).real) > step / 2) > 0.5
        rotation *= 1j if width != height and nearest_is_along != (width < height) else 1
    own = (centres[:, 0] + 1j * centres[:, 1] - plan[0]) / rotation
    tolerance = 0.1 * (step if sizes is None else sizes[:, :2].min())
    upright = np.column_stack([_snap(own.real, tolerance), _snap(own.imag, tolerance), centres[:, 2]])
    origin = np.array([plan[0].real, plan[0].imag, 0])
    return rotate_onto_map(from_blocks(name, upright, sizes, values), origin, float(np.degrees(np.angle(rotation))))


def _snap(places: Floats, tolerance: float) -> Floats:
    """Replace each run of coordinates that lie within `tolerance` of the next by its mean."""
    order = np.argsort(places)
    runs = np.empty(len(places), int)
    runs[order] = np.r_[0, np.cumsum(np.diff(places[order]) > tolerance)]
    return (np.bincount(runs, places) / np.bincount(runs))[runs]


def _fill_cells(name: str, mesh: Mesh, starts: Ints, stops: Ints, values: Floats) -> Floats:
    """Give each cell its block's value. `starts` and `stops` are (block, zyx) indices from the bottom south-west."""
    filled = np.full(mesh.shape, np.nan, np.float32)
    spans = (stops - starts).prod(1)
    cells = tuple(starts[spans == 1].T)
    filled[cells] = values[spans == 1]
    if not np.array_equal(filled[cells], values[spans == 1].astype(np.float32), equal_nan=True):
        raise InputError(f"'{name}' gives different values for the same block.")
    for start, stop, value in zip(starts[spans > 1], stops[spans > 1], values[spans > 1], strict=True):
        filled[tuple(map(slice, start, stop))] = value
    return filled[::-1, ::-1]


def _distinct_coordinates(places: Floats, name: str, tolerance: float | None = None) -> Floats:
    """Sort coordinates along one axis, and merge those that differ only by rounding."""
    found = np.unique(places)
    found = found[np.r_[True, np.diff(found) > (1e-6 * np.ptp(found) if tolerance is None else tolerance)]]
    if len(found) > _MOST_EDGES:
        raise InputError(f"The blocks of '{name}' do not lie in rows that run east and north, so export it unrotated.")
    return found


def _edges_around(centres: Floats, name: str) -> Floats:
    """Infer the edges of cells along one axis from their rising centres."""
    steps = np.diff(centres)
    if not len(steps):
        raise InputError(f"'{name}' is a single block thick, so it needs columns DX, DY and DZ for the blocks' sizes.")
    counts = np.round(steps / steps.min())
    if np.abs(steps / steps.min() - counts).max() < 0.02 and np.median(counts) == 1:
        step = (centres[-1] - centres[0]) / counts.sum()
        return centres[0] + step * (np.arange(counts.sum() + 2) - 0.5)
    # Each centre is midway between its edges, so one edge fixes them all. The smoothest run of widths is taken.
    signs = (-1.0) ** np.arange(len(centres) + 1)
    edges = signs * np.r_[0, np.cumsum(2 * centres * signs[1:])]
    order = min(3, len(centres))
    bends = np.diff(edges, order) * signs[:-order] / (-2.0) ** order
    edges -= signs * np.median(bends)
    if np.diff(edges).min() <= 0:
        raise InputError(
            f"The blocks of '{name}' are unevenly spaced, so it needs columns DX, DY and DZ for their sizes."
        )
    return edges


def rotate_onto_map(volume: Volume, origin: Floats, degrees: float) -> Volume:
    """Move a volume from its mesh's own axes to the map's, resampling it by the nearest cell.

    `origin` is the (x, y, z) of the mesh's zero on the map, and the rotation is anticlockwise about it.
    """
    mesh = volume.mesh
    if degrees % 360 == 0:
        return replace(volume, mesh=Mesh(mesh.z + origin[2], mesh.y + origin[1], mesh.x + origin[0]))
    core = mesh.regular()
    step = min(mesh.cell_size)
    rotation = np.exp(1j * np.radians(degrees))
    corners = (core.x[[0, -1], None] + 1j * core.y[[0, -1]]) * rotation
    x, y = (np.arange(along.min(), along.max() + 0.999 * step, step) for along in (corners.real, corners.imag))
    target = Mesh(mesh.z, y[::-1], x)
    require_room(target.cells, volume.name)
    own = (middles(target.x) + 1j * middles(target.y)[:, None]) / rotation
    rows, columns = containing(mesh.y, own.imag), containing(mesh.x, own.real)
    values = np.where((rows >= 0) & (columns >= 0), volume.values[:, rows, columns], np.float32("nan"))
    return rotate_onto_map(replace(volume, mesh=target, values=values), origin, 0)
