"""Array types, seeds, windows and distances on grids.

Array types and seeds. Grids are indexed (row, column), and NaN marks a missing value.
"""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Window = tuple[slice, slice]

CANDIDATES = 4  # ends, which are those of the pieces that meet at the two nearest vertices
FAR_DETAIL = 50  # outside the grid, a piece may be this many times shorter than its distance from it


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


def distances_to(cells: Ints, shape: tuple[int, ...]) -> Floats:
    """From every cell to the nearest of some rows of (row, column), in cells."""
    empty = np.ones(shape, bool)
    empty[tuple(cells.T)] = False
    return ndimage.distance_transform_edt(empty)


def short_pieces(segments: Floats, shape: tuple[int, int]) -> Floats:
    """Halve (segment, end, 2) in cell coordinates until the nearest piece is among those with the nearest ends.

    Any further coordinate is carried along.
    """
    done = []
    while len(segments):
        middles = segments.mean(1)
        outside = np.linalg.norm(middles[:, :2] - middles[:, :2].clip(0, shape), axis=1)
        long = np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1) > np.maximum(1, outside / FAR_DETAIL)
        done.append(segments[~long])
        first_halves = np.stack([segments[long, 0], middles[long]], 1)
        second_halves = np.stack([middles[long], segments[long, 1]], 1)
        segments = np.concatenate([first_halves, second_halves])
    return np.concatenate(done)


class NearestPiece:
    def __init__(self, pieces: Floats) -> None:
        """From (piece, end, 3) in metres. A point is a piece of no length."""
        self._starts = pieces[:, 0]
        self._spans = pieces[:, 1] - pieces[:, 0]
        self._tree = KDTree(pieces.reshape(-1, 3))

    def __call__(self, places: Floats) -> Floats:
        """The distance in metres from each of (place, 3)."""
        ends = self._tree.query(places, list(range(1, min(CANDIDATES, self._tree.n) + 1)), workers=-1)[1]
        offsets = places[:, None] - self._starts[ends // 2]
        spans = self._spans[ends // 2]
        along = ((offsets * spans).sum(2) / np.square(spans).sum(2).clip(min=1e-12)).clip(0, 1)
        return np.linalg.norm(offsets - along[..., None] * spans, axis=2).min(1)
