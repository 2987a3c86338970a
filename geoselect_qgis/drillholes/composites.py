"""Length-weighted composites of drillhole samples, one for each cell that a hole passes through.

Compositing gives the samples about the same support as the cells that are estimated. It also finds twinned holes and
wedges, which must be held out together because one gives the other away.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints
from ..volumes.mesh import Mesh

_TWIN_DISTANCE = 1.5  # cells
_MAX_TWINS = 12  # holes in one group: a larger one that is also most of the drilling is a close drill pattern


@dataclass(frozen=True)
class Composites:
    """A table with a row for each composite: the samples of one hole and one domain in one cell."""

    cells: Ints  # indices into the flattened volume
    places: Floats  # rows of (x, y, z)
    holes: Ints  # numbered from 0, with twins counted as one
    targets: Floats  # (composite, 1) mean grades, or (composite, class) proportions of rock types
    classes: dict[int, str] = field(default_factory=dict)  # the code and name of each column, for rock types
    domains: Ints = field(default_factory=lambda: np.zeros(0, int))  # from 0, and all 0 without hard boundaries


def composite(
    mesh: Mesh,
    places: Floats,
    holes: Ints,
    targets: Floats,
    lengths: Floats,
    classes: dict[int, str],
    domains: Ints | None = None,
) -> Composites:
    """Average samples into composites, weighted by their `lengths`.

    `places` are rows of (x, y, z) that all lie in `mesh`, `holes` are numbered from 0, and `targets` is (sample,
    target). `classes` names the targets if they are rock types. Samples of different `domains` are kept apart.
    """
    cells = mesh.cells_at(places)
    pairs = np.unique(np.column_stack([holes, cells]), axis=0)
    holes = twin_numbers(mesh, *pairs.T)[holes]
    zones = np.zeros_like(cells) if domains is None else domains
    keys, owner = np.unique(np.column_stack([holes, cells, zones]), axis=0, return_inverse=True)
    weights = sparse.csr_array((lengths, (owner.ravel(), np.arange(len(cells)))))
    totals = weights.sum(1)[:, None]
    holes = np.unique(keys[:, 0], return_inverse=True)[1]
    return Composites(keys[:, 1], weights @ places / totals, holes, weights @ targets / totals, classes, keys[:, 2])


def twin_numbers(mesh: Mesh, holes: Ints, cells: Ints) -> Ints:
    """Return a group number for each hole, shared by holes that run side by side for most of one's length.

    `holes` and `cells` list each pair of a hole and a flat index of a cell that it passes through.
    """
    indices = np.column_stack(np.unravel_index(cells, mesh.shape))
    linked = _linked_holes(indices, holes, _TWIN_DISTANCE)
    sizes = np.bincount(linked)
    if sizes.max() <= max(_MAX_TWINS, len(linked) / 2):
        return linked
    # Where the whole pattern is that close, so is the ground between its holes. Only those in the same cells are twins.
    in_pattern = linked == sizes.argmax()
    return np.unique(np.where(in_pattern, len(linked) + _linked_holes(indices, holes, 0), linked), return_inverse=True)[
        1
    ]


def _linked_holes(indices: Ints, holes: Ints, max_distance: float) -> Ints:
    """Label the connected groups of holes, where one is linked to another if over half its cells are that near it."""
    count = holes.max() + 1
    pairs = KDTree(indices).query_pairs(max_distance, output_type="ndarray")
    rows, others = np.vstack([pairs, pairs[:, ::-1]]).T
    rows, beside = np.unique(np.column_stack([rows, holes[others]]), axis=0).T
    shares = sparse.csr_array((1 / np.bincount(holes)[holes[rows]], (holes[rows], beside)), (count, count))
    return sparse.csgraph.connected_components(shares > 0.5, directed=False)[1]
