"""Distances to the nearest of many cells or line segments."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..arrays import Floats, Ints

CANDIDATES = 4  # ends, which are those of the pieces that meet at the two nearest vertices
FAR_DETAIL = 50  # outside the grid, a piece may be this many times shorter than its distance from it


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
