"""Folds of whole holes, so that nothing held out is seen."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Ints, generator
from ...errors import InputError
from .composites import Composites

FOLDS = 5
INNER_FOLDS = 3
LEAST_HOLES = 5
LEAST_COMPOSITES = 30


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
