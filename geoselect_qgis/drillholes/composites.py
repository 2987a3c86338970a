"""Drillhole samples composited to a volume's cells, and folds of whole holes."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints, generator
from ..core.errors import InputError
from ..volumes.mesh import Mesh

TWIN_REACH = 1.5  # cells
LARGEST_CLUSTER = 12  # holes: more, if they are most of the drilling, are its pattern

FOLDS = 5
INNER_FOLDS = 3
LEAST_HOLES = 5
LEAST_COMPOSITES = 30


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


@dataclass(frozen=True)
class Split:
    """Rows of the composites."""

    train: Ints
    test: Ints


class Splitter:
    """Whole holes at a time, or the paper's random 70/10/20."""

    def __init__(self, composites: Composites, by_hole: bool, seed: int) -> None:
        self._cells = composites.cells
        self.by_hole = by_hole
        self._seed = seed
        holes = composites.holes.max() + 1
        count = len(composites.cells)
        if by_hole and holes < LEAST_HOLES:
            raise InputError(
                f"The samples come from {holes} separate hole{'s' * int(holes > 1)} inside the volume, and a score "
                f"from unseen holes needs at least {LEAST_HOLES}."
            )
        if count < LEAST_COMPOSITES:
            raise InputError(
                f"The samples fall in {count} cells of the volume, and at least {LEAST_COMPOSITES} are needed."
            )
        self.units = composites.holes if by_hole else np.arange(count)

    def outer(self) -> list[Split]:
        splits = self._folds(np.arange(len(self.units)), FOLDS, "outer")
        return splits if self.by_hole else splits[:1]

    def inner(self, rows: Ints, purpose: object) -> list[Split]:
        """Splits of an outer split's training rows. An eighth of those is the paper's tenth of the whole."""
        return self._folds(rows, INNER_FOLDS, purpose) if self.by_hole else self._folds(rows, 8, "inner")[:1]

    def _folds(self, rows: Ints, count: int, purpose: object) -> list[Split]:
        units, sizes = np.unique(self.units[rows], return_counts=True)
        loads = np.zeros(count)
        fold_of = np.zeros(self.units.max() + 1, int)
        for index in generator(self._seed, "folds", purpose).permutation(len(units)):
            fold_of[units[index]] = loads.argmin()
            loads[loads.argmin()] += sizes[index]
        folds = fold_of[self.units[rows]]
        cells = self._cells[rows]
        splits = []
        for fold in np.unique(folds):
            # Where two holes cross, the cell is hidden from both.
            train = rows[~np.isin(cells, cells[folds == fold])]
            if len(train) < 3:
                raise InputError("The holes all pass through the same few cells, so none can be held out.")
            splits.append(Split(train, rows[folds == fold]))
        return splits
