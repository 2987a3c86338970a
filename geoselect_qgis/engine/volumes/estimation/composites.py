"""Drillhole samples, composited to a volume's cells."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ..meshes import Mesh
from .twin_holes import twin_numbers


@dataclass(frozen=True)
class Composites:
    """A row for each cell that a hole passes through."""

    cells: Ints  # indices into the flattened volume
    places: Floats  # rows of (x, y, z)
    holes: Ints  # twins count as one
    targets: Floats  # (row, 1) mean grades, or (row, class) shares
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
    """From samples that all lie in rock: rows of (x, y, z), their holes' numbers from 0, and (sample, target).

    Each counts by its length. Those of different `domains` stay apart.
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
