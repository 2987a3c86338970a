"""What a prospectivity raster's metadata says of how it was made, so that it can be scored honestly."""

import hashlib
from dataclasses import dataclass

import numpy as np

from ...engine.arrays import Floats, Ints
from ..rasters.grid import Grid
from ..rasters.raster import Raster
from .documents import reading

HOLDOUT_ITEM = "HOLDOUT_AUC"
TRAINED_ITEM = "TRAINED_ON"
SLOTS_PER_CELL = 16


@dataclass(frozen=True)
class TrainedOn:
    """A Bloom filter of the cells with training deposits. One in sixteen other cells passes too, which hides them."""

    grid: str  # a digest of it: a clipped or warped map keeps its metadata, and has other cells
    slots: Ints  # ones and zeros

    @classmethod
    def of(cls, grid: Grid, positions: Floats) -> "TrainedOn":
        """From rows of (row, column). A map of hidden folds has none."""
        keys = _keys(positions)
        slots = np.zeros(SLOTS_PER_CELL * max(1, len(keys)), np.uint8)
        slots[keys % len(slots)] = 1
        return cls(_digest(grid), slots)

    def passing(self, positions: Floats) -> tuple[int, int]:
        """How many of the separate cells pass, and how many there are."""
        keys = _keys(positions)
        return int(self.slots[keys % len(self.slots)].sum()), len(keys)

    def metadata(self) -> dict[str, str]:
        return {TRAINED_ITEM: f"{self.grid} {np.packbits(self.slots).tobytes().hex()}"}

    @classmethod
    def read(cls, raster: Raster) -> "TrainedOn | None":
        grid, _, slots = raster.metadata.get(TRAINED_ITEM, "").partition(" ")
        if grid != _digest(raster.grid) or not slots:
            return None
        with reading("map", raster.name):
            return cls(grid, np.unpackbits(np.frombuffer(bytes.fromhex(slots), np.uint8)))


def _digest(grid: Grid) -> str:
    return hashlib.sha256(" ".join(f"{number + 0:.9g}" for number in grid.transform).encode()).hexdigest()[:8]


def _keys(positions: Floats) -> Ints:
    cells = np.unique(np.floor(positions).astype(int), axis=0).tolist()
    return np.array([int(hashlib.sha256(str(cell).encode()).hexdigest()[:12], 16) for cell in cells], np.int64)
