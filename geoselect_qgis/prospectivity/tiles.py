"""Pieces of a grid with a halo of the cells around them, which is how a map is predicted without seams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats, Ints, Mask, Window


def mirrored(part: slice, size: int, halo: int) -> tuple[Ints, Mask]:
    """The indices of `part` and of its halo, which mirror beyond the grid, and which of them are on it."""
    wanted = np.arange(part.start - halo, part.stop + halo)
    return np.pad(np.arange(size), halo, "reflect")[wanted + halo], (wanted >= 0) & (wanted < size)


def spanned(indices: Ints) -> slice:
    """The shortest slice that holds all the indices."""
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
    """A window of a grid, with its halo."""

    values: Floats  # (layer, row, column), halo included, in the layers' own units and with NaN for gaps
    on_grid: Mask  # (row, column): elsewhere the values are mirror images
    halo: int  # cells on each side
    separate: bool = False  # whether it is patches side by side, of which only the centres mean anything

    @classmethod
    def cut(cls, values: Floats, layers: Sequence[int], window: Window, halo: int) -> "Tile":
        """A window of some layers of a whole grid (layer, row, column)."""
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
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the centre."""
        _, height, width = self.centre.shape
        return height, width

    @property
    def whole(self) -> Window:
        """The window of all its centre."""
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    @property
    def patch_centres(self) -> Mask:
        """For a tile of separate patches, a mask (1, column) of their middle cells."""
        return np.arange(self.centre.shape[2])[None] % (2 * self.halo + 1) == 0

    def part(self, window: Window, halo: int) -> "Tile":
        """A window of the centre, with a halo no wider than this one's."""
        rows, columns = (slice(each.start + self.halo - halo, each.stop + self.halo + halo) for each in window)
        return Tile(self.values[:, rows, columns], self.on_grid[rows, columns], halo)

    def without(self, layers: Sequence[int] | Ints) -> "Tile":
        """The same tile, as if these layers had not been surveyed."""
        if not len(layers):
            return self
        values = self.values.copy()
        values[list(layers)] = np.nan
        return replace(self, values=values)

    def without_halo(self, plane: Mask) -> Mask:
        """The centre of a plane that has the tile's rows and columns."""
        return plane[self.halo : plane.shape[0] - self.halo, self.halo : plane.shape[1] - self.halo]
