"""What every learner provides. Nothing outside this folder asks which kind it holds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ...core.arrays import Floats, Ints, Mask
from ...core.layers import Layer, Subset, group_members
from ...core.progress import Progress
from ..fits import Arrays
from ..folds import Logits, Validation
from ..labels import Folds
from ..tiles import Tile
from ..trainer import Trainer

TILE = {"cpu": (64, 256), "cuda": (512, 512)}  # on the CPU, what fits the cache


class Learner(ABC):
    """An ensemble. `fit` gives plain arrays, which are all that a model file keeps, and an instance maps with them."""

    name: ClassVar[str]  # in the blend, among the rivals, and in the model file
    title: ClassVar[str] = ""  # as a rival; without one it is none
    share: ClassVar[float | None] = None  # of the blend before any fold has voted; with None it is never blended
    needs: ClassVar[tuple[str, ...]] = ()  # the packages that it is fitted with, beside numpy and scipy
    reach: ClassVar[int] = 0  # working cells that it reads on each side of the one that it scores
    members: int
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
    def predict(self, tile: Tile, wanted: Mask) -> Floats:
        """Logits (member, row, column), from a tile whose halo is `reach`. Unwanted cells hold any finite number."""

    def tile_shape(self) -> tuple[int, int]:
        """The rows and columns that it maps most quickly at once."""
        return TILE[self.device]

    def attribute(self, tile: Tile, wanted: Mask) -> Floats:
        """(group, row, column): how far the members' mean logit falls when the group's layers are taken away."""
        without = []
        for layers in self.groups:
            blanked = tile.values.copy()
            blanked[layers] = np.nan
            without.append(self.predict(replace(tile, values=blanked), wanted).mean(0))
        return self.predict(tile, wanted).mean(0) - without

    @classmethod
    def validate(cls, trainer: Trainer, subset: Subset, folds: Validation, members: int, progress: Progress) -> Logits:
        """(member, cell) on each fold's validation cells, after a fit without that fold."""
        indices = trainer.evidence.indices(subset)
        layers = [trainer.evidence.layers[index] for index in indices]
        logits = {}
        for (fold, withheld), part in progress.each(folds.withheld.items()):
            fitted = cls(cls.fit(trainer, subset, withheld, members, part), layers)
            logits[fold] = fitted.predict_at(trainer.evidence.values, indices, trainer.cells[fold].cells)
        return logits

    def predict_at(self, values: Floats, layers: Sequence[int], cells: Ints) -> Floats:
        """(member, cell), for rows of (row, column)."""
        tile = Tile.of_patches(values, layers, cells, self.reach)
        return self.predict(tile, tile.patch_centres)[:, tile.patch_centres]

    def on_ordinary_ground(self, trainer: Trainer, withheld: Folds, layers: list[int]) -> tuple[Floats, Floats]:
        """On `trainer.ordinary_cells`: the members' mean logit, and (layer, cell) each layer's part in that."""
        tile = Tile.of_patches(trainer.evidence.values, layers, trainer.ordinary_cells(withheld), self.reach)
        centres = tile.patch_centres
        sizes = np.array([len(group) for group in self.groups])
        falls = self.attribute(tile, centres)[:, centres]
        return self.predict(tile, centres)[:, centres].mean(0), np.repeat(falls / sizes[:, None], sizes, 0)
