"""Holes that run so close together that one gives the other away, and so are held out as one."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...arrays import Ints
from ..meshes import Mesh

TWIN_REACH = 1.5  # cells


def twin_numbers(mesh: Mesh, holes: Ints, cells: Ints) -> Ints:
    """A number for each hole, shared by any that run beside each other for most of one's length, as a wedge does."""
    count = holes.max() + 1
    indices = np.column_stack(np.unravel_index(cells, mesh.shape))
    pairs = KDTree(indices).query_pairs(TWIN_REACH, output_type="ndarray")
    rows, others = np.vstack([pairs, pairs[:, ::-1]]).T
    rows, beside = np.unique(np.column_stack([rows, holes[others]]), axis=0).T
    shares = sparse.csr_array((1 / np.bincount(holes)[holes[rows]], (holes[rows], beside)), (count, count))
    linked = sparse.csgraph.connected_components(shares > 0.5, directed=False)[1]
    # Where the whole pattern is that close, so is the ground between the holes, and each hole can stand alone.
    pattern = np.bincount(linked).max() > max(4, count / 3)
    return np.arange(count) if pattern else linked
