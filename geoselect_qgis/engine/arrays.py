"""Array types and seeds. Grids are indexed (row, column), and NaN marks a missing value."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Window = tuple[slice, slice]


def generator(seed: int, *purpose: object) -> np.random.Generator:
    """A random stream of its own for each purpose, so that results do not depend on the order of work."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])


def windows(shape: tuple[int, ...], height: int, width: int) -> list[Window]:
    """Tiles of at most `height` × `width` cells that cover a grid, row by row."""
    return [
        (slice(top, min(top + height, shape[0])), slice(left, min(left + width, shape[1])))
        for top in range(0, shape[0], height)
        for left in range(0, shape[1], width)
    ]


def window_shape(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def cell_centres(window: Window) -> tuple[Floats, Floats]:
    """Row and column coordinates, on which a cell spans one unit from its index."""
    rows, columns = window
    return np.arange(rows.start, rows.stop) + 0.5, np.arange(columns.start, columns.stop) + 0.5


def cells_at(flat: Ints, shape: tuple[int, ...]) -> Ints:
    """Rows of (row, column), from indices into the flattened grid."""
    return np.column_stack(np.unravel_index(flat, shape))


def bounding_window(mask: Mask) -> Window:
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def percentiles(scores: Floats, background: Floats) -> Floats:
    """The share of the background that each score beats. A tie counts half."""
    ordered = np.sort(background)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(ordered))
