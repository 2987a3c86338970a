"""Holes that run so close together that one gives the other away, and so are held out as one."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...arrays import Ints
from ..meshes import Mesh

TWIN_REACH = 1.5  # cells
LARGEST_CLUSTER = 12  # holes: more, if they are most of the drilling, are its pattern


def twin_numbers(mesh: Mesh, holes: Ints, cells: Ints) -> Ints:
    """A number for each hole, shared by any that run beside each other for most of one's length, as a wedge does."""
    indices = np.column_stack(np.unravel_index(cells, mesh.shape))
    linked = _linked(indices, holes, TWIN_REACH)
    sizes = np.bincount(linked)
    if sizes.max() <= max(LARGEST_CLUSTER, len(linked) / 2):
        return linked
    # Where the whole pattern is that close, so is the ground between its holes. Only those in the same cells are twins.
    in_pattern = linked == sizes.argmax()
    return np.unique(np.where(in_pattern, len(linked) + _linked(indices, holes, 0), linked), return_inverse=True)[1]


def _linked(indices: Ints, holes: Ints, reach: float) -> Ints:
    count = holes.max() + 1
    pairs = KDTree(indices).query_pairs(reach, output_type="ndarray")
    rows, others = np.vstack([pairs, pairs[:, ::-1]]).T
    rows, beside = np.unique(np.column_stack([rows, holes[others]]), axis=0).T
    shares = sparse.csr_array((1 / np.bincount(holes)[holes[rows]], (holes[rows], beside)), (count, count))
    return sparse.csgraph.connected_components(shares > 0.5, directed=False)[1]
