"""What a network of faults is made of: its strikes, its junctions and its bends. Everything is in metres on a plane."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from ..arrays import Floats, Ints

STRIKES = ("N", "NE", "E", "NW")  # sets of 45°, about each of these
LEAST_BEND = np.radians(20)
BEND_ARM = 3  # steps on each side, over which a change of strike is measured


def resampled(path: Floats, step: float) -> Floats:
    """Even points along rows of (x, y), no further apart than `step`."""
    along = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    wanted = np.linspace(0, along[-1], int(np.ceil(along[-1] / step)) + 1)
    return np.column_stack([np.interp(wanted, along, axis) for axis in path.T])


def pieces_of(paths: Sequence[Floats]) -> Floats:
    """(piece, end, 2)."""
    return np.concatenate([np.empty((0, 2, 2)), *(np.stack([path[:-1], path[1:]], 1) for path in paths)])


def strike_sets(path: Floats) -> Ints:
    """For each piece of an even path, its index in STRIKES, over a piece more on each side."""
    steps = ndimage.uniform_filter1d(np.diff(path, axis=0), 3, axis=0, mode="nearest")
    return np.round(np.arctan2(*steps.T) / (np.pi / 4)).astype(int) % 4


def junctions_and_traces(edges: Sequence[Floats], tolerance: float) -> tuple[Floats, list[Floats]]:
    """Where three or more arms meet, and the edges joined end to end. `edges` must be cut wherever they cross.

    A fault that was drawn in pieces has no junction at the joins. One that stops within `tolerance` of another has.
    """
    ends = np.array([edge[[0, -1]] for edge in edges]).reshape(-1, 2)
    first, second = KDTree(ends).query_pairs(tolerance, output_type="ndarray").T
    links = sparse.coo_matrix((np.ones(len(first)), (first, second)), (len(ends),) * 2)
    nodes = sparse.csgraph.connected_components(links, directed=False)[1]
    # An edge that starts and ends at one node, and is short, is only a line that overshot.
    lengths = np.array([np.linalg.norm(np.diff(edge, axis=0), axis=1).sum() for edge in edges])
    is_arm = ((nodes[::2] != nodes[1::2]) | (lengths > 4 * tolerance)).repeat(2)
    arms = np.bincount(nodes, is_arm)
    places = np.column_stack([np.bincount(nodes, axis) for axis in ends.T]) / np.bincount(nodes)[:, None]
    points = [resampled(edge, tolerance / 2) for edge in edges]
    owners = np.repeat(np.arange(len(edges)), list(map(len, points)))
    loose = np.flatnonzero(is_arm & (arms[nodes] == 1))
    near = KDTree(np.concatenate(points)).query_ball_point(ends[loose], tolerance)
    is_whole = is_arm[::2]
    abutting = [
        end for end, found in zip(loose, near, strict=True) if any(is_whole[n] for n in set(owners[found]) - {end // 2})
    ]
    pairs = defaultdict(list)
    for end in np.flatnonzero(is_arm & (arms[nodes] == 2)).tolist():
        pairs[nodes[end]].append(end)
    onward = {end: other for pair in pairs.values() for end, other in (pair, pair[::-1])}
    return np.concatenate([places[arms >= 3], ends[abutting]]), _joined(edges, onward)


def _joined(edges: Sequence[Floats], onward: dict[int, int]) -> list[Floats]:
    """Edge n has the ends 2n and 2n + 1, and `onward` leads from an end to the one that it meets."""
    traces = []
    used = set[int]()
    for start in sorted(range(2 * len(edges)), key=lambda end: end in onward):  # free ends first, then rings
        parts = []
        end: int | None = start
        while end is not None and end // 2 not in used:
            used.add(end // 2)
            parts.append(edges[end // 2][:: -1 if end % 2 else 1])
            end = onward.get(end ^ 1)
        if parts:
            traces.append(np.concatenate(parts))
    return traces


def bends(path: Floats) -> Floats:
    """The points of an even path at which its strike turns most, if by enough."""
    if len(path) <= 2 * BEND_ARM:
        return np.empty((0, 2))
    chords = (path[BEND_ARM:] - path[:-BEND_ARM]) @ [1, 1j]
    turns = np.abs(np.angle(chords[BEND_ARM:] * chords[:-BEND_ARM].conj()))
    is_peak = turns == ndimage.maximum_filter1d(turns, 2 * BEND_ARM + 1)
    return path[BEND_ARM:-BEND_ARM][is_peak & (turns >= LEAST_BEND)]


def density(cells: Floats, weights: Floats, shape: tuple[int, int], spread: tuple[float, float]) -> Floats:
    """(row, column): the weight in each cell, after a Gaussian blur of `spread` cells. Places beyond the grid count."""
    margins = np.ceil(3 * np.array(spread)).astype(int)
    edges = [np.arange(-margin, size + margin + 1) for margin, size in zip(margins, shape, strict=True)]
    counts = np.histogramdd(cells, edges, weights=weights)[0].astype(np.float32)
    blurred = ndimage.gaussian_filter(counts, spread, mode="constant", truncate=3)
    return blurred[margins[0] : -margins[0], margins[1] : -margins[1]]
