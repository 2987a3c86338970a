"""What every learner provides. Nothing outside this folder asks which kind it holds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ...arrays import Floats, Ints, Mask
from ...evidence.layers import Layer, Subset, group_members
from ...progress import Progress
from ..labelling.labels import Folds
from ..labelling.validation_cells import Logits, Validation
from ..patches import mirrored
from ..training.fits import Arrays
from ..training.trainer import Trainer


class Learner(ABC):
    """An ensemble. `fit` gives plain arrays, which are all that a model file keeps, and an instance maps with them."""

    name: ClassVar[str]  # in the blend, among the rivals, and in the model file
    title: ClassVar[str] = ""  # as a rival; without one it is none
    share: ClassVar[float] = 0  # of the blend before any fold has voted; without one it is never blended
    reach: ClassVar[int] = 0  # working cells that it reads on each side of the one that it scores
    device = "cpu"  # where an instance may run, if it can use a GPU

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        """Raises ValueError or KeyError unless the arrays are sound. `layers` are ordered by group."""
        self.arrays = arrays
        self.groups = list(group_members(layers).values())

    @classmethod
    @abstractmethod
    def fit(cls, trainer: Trainer, subset: Subset, withheld: Folds, members: int, progress: Progress) -> Arrays:
        """Learn from the subset's layers, on `trainer.sampler(withheld).ground` alone."""

    @abstractmethod
    def predict(self, tile: Floats, wanted: Mask) -> Floats:
        """From (layer, row, column) with a halo of `reach`, to logits (member, row, column) without.

        The layers are in their own units, with NaN for gaps. Cells that are not `wanted` may hold any finite number.
        """

    def attribute(self, tile: Floats, wanted: Mask) -> Floats:
        """(group, row, column): how far the members' mean logit falls when the group's layers are taken away."""
        without = []
        for layers in self.groups:
            blanked = tile.copy()
            blanked[layers] = np.nan
            without.append(self.predict(blanked, wanted).mean(0))
        return self.predict(tile, wanted).mean(0) - without

    @classmethod
    def validate(cls, trainer: Trainer, subset: Subset, folds: Validation, members: int, progress: Progress) -> Logits:
        """The members' mean logit on each fold's validation cells, after a fit without that fold."""
        indices = trainer.evidence.indices(subset)
        layers = [trainer.evidence.layers[index] for index in indices]
        logits = {}
        for (fold, withheld), part in progress.each(folds.withheld.items()):
            fitted = cls(cls.fit(trainer, subset, withheld, members, part), layers)
            logits[fold] = fitted.predict_at(trainer.evidence.values, indices, trainer.cells[fold].cells).mean(0)
        return logits

    def predict_at(self, values: Floats, layers: Sequence[int], cells: Ints) -> Floats:
        """(member, cell), for rows of (row, column). Their patches are laid side by side, as one tile."""
        side = 2 * self.reach + 1
        rows, columns = (
            mirrored(slice(0, size), size, self.reach)[along + np.arange(side)[:, None]]
            for along, size in zip(cells.T, values.shape[1:], strict=True)
        )
        tile = values[np.array(layers)[:, None, None, None], rows[:, :, None], columns.T].reshape(len(layers), side, -1)
        centres = np.arange(tile.shape[2] - 2 * self.reach)[None] % side == 0
        return self.predict(tile, centres)[:, centres]
