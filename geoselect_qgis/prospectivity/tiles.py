"""Pieces of a grid with the cells around them, which is how every learner reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Floats, Ints, Mask, Window


def mirrored(part: slice, size: int, halo: int) -> tuple[Ints, Mask]:
    """The indices of `part` and of its halo, which mirror beyond the grid, and which of them are on it."""
    wanted = np.arange(part.start - halo, part.stop + halo)
    return np.pad(np.arange(size), halo, "reflect")[wanted + halo], (wanted >= 0) & (wanted < size)


def spanned(indices: Ints) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1)


def with_mirrors(values: Floats | list[Floats], rows: Ints, columns: Ints) -> Floats:
    """From the (layer, row, column) that some `mirrored` indices span, to all of those indices."""
    if values[0].shape == (len(rows), len(columns)):
        return np.asarray(values)
    whole = np.empty((len(values), len(rows), len(columns)), values[0].dtype)
    first = int(columns.argmin())
    width = min(values[0].shape[1], len(columns) - first)
    margins = np.r_[:first, first + width : len(columns)]
    for source, target in zip(values, whole, strict=True):
        source = source[rows - rows.min()]
        target[:, first : first + width] = source[:, :width]  # a plain copy is far quicker than picking columns
        target[:, margins] = source[:, columns[margins] - columns.min()]
    return whole


@dataclass(frozen=True)
class Tile:
    values: Floats  # (layer, row, column), halo included, in the layers' own units and with NaN for gaps
    on_grid: Mask  # (row, column): elsewhere the values are mirror images
    halo: int  # cells on each side
    separate: bool = False  # whether it is patches side by side, of which only the centres mean anything

    @classmethod
    def cut(cls, values: Floats, layers: Sequence[int], window: Window, halo: int) -> "Tile":
        """Some layers of a whole grid."""
        (rows, rows_on), (columns, columns_on) = (mirrored(window[n], values.shape[1 + n], halo) for n in range(2))
        own = with_mirrors([values[layer, spanned(rows), spanned(columns)] for layer in layers], rows, columns)
        return cls(own, np.outer(rows_on, columns_on), halo)

    @classmethod
    def of_patches(cls, values: Floats, layers: Sequence[int], cells: Ints, halo: int) -> "Tile":
        """The patches around rows of (row, column), side by side."""
        axes = [mirrored(slice(0, size), size, halo) for size in values.shape[1:]]
        down, across = cells.T[:, :, None] + np.arange(2 * halo + 1)  # each is (cell, step)
        rows = axes[0][0][down.T, None]
        patches = values[np.array(layers)[:, None, None, None], rows, axes[1][0][across]]
        on_grid = axes[0][1][down.T, None] & axes[1][1][across]
        return cls(patches.reshape(len(layers), len(rows), -1), on_grid.reshape(len(rows), -1), halo, True)

    @property
    def centre(self) -> Floats:
        """The values without the halo."""
        _, height, width = self.values.shape
        return self.values[:, self.halo : height - self.halo, self.halo : width - self.halo]

    @property
    def patch_centres(self) -> Mask:
        """Of separate patches, on the centre's one row."""
        return np.arange(self.centre.shape[2])[None] % (2 * self.halo + 1) == 0

    def part(self, window: Window, halo: int) -> "Tile":
        """A window of the centre, with a halo no wider than this one's."""
        rows, columns = (slice(each.start + self.halo - halo, each.stop + self.halo + halo) for each in window)
        return Tile(self.values[:, rows, columns], self.on_grid[rows, columns], halo)

    @cached_property
    def shared(self) -> dict[str, Any]:
        """What one of a model's learners has worked out from it, for the others."""
        return {}
