"""Inverse-distance gridding of many columns through one neighbour search."""

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay, KDTree, QhullError

from ..arrays import Floats, Ints, Mask

NEIGHBOURS = 12
RADIUS_IN_SPACINGS = 1.2
LEAST_SURVEY = 10  # samples
EVEN = 4  # times the gap to the nearest sample: the spacing of a random scatter is about 3.5
SHARED_COVERAGE = 0.7  # a column with more gaps than this leaves would be crowded out by the others' samples


def merged(keys: Ints, table: Floats) -> Floats:
    """The mean of the known values in the rows that share each key. Keys count from zero."""
    rows = sparse.csr_matrix((np.ones(len(keys)), (keys, np.arange(len(keys)))))
    with np.errstate(invalid="ignore"):
        return (rows @ np.nan_to_num(table)) / (rows @ ~np.isnan(table))


def sample_spacing(places: Floats) -> float:
    """How far it usually is across the ground between samples, from rows of (x, y).

    Triangles measure it, so that samples along lines give the distance between the lines.
    """
    places = places - places.mean(0)
    try:
        corners = places[Delaunay(places).simplices]
    except QhullError:  # too few, or all in one line
        return float(np.median(KDTree(places).query(places, [2])[0])) if len(places) > 1 else 0
    return float(np.quantile(np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2).max(1), 0.75))


def search_radii(places: Floats, least: float) -> list[tuple[Mask, float]]:
    """All the samples and how far each reaches, and then those of any sparser survey among them, with its own reach.

    Samples that stand alone are a survey if they are many, and as close to each other as to the rest.
    """
    surveys = [(np.ones(len(places), bool), max(RADIUS_IN_SPACINGS * sample_spacing(places), least))]
    if len(places) <= LEAST_SURVEY:
        return surveys
    gaps = KDTree(places).query(places, [2])[0][:, 0]
    while (alone := gaps > surveys[-1][1]).sum() >= LEAST_SURVEY:
        spacing = sample_spacing(places[alone])
        if not surveys[-1][1] < RADIUS_IN_SPACINGS * spacing or spacing > EVEN * np.median(gaps[alone]):
            break
        surveys.append((alone, RADIUS_IN_SPACINGS * spacing))
    return surveys


def column_sets(table: Floats) -> list[list[int]]:
    """Columns that can share a neighbour search: all the well-filled ones, and sparse ones with the same samples."""
    sets: dict[bytes, list[int]] = {}
    for index, known in enumerate(~np.isnan(table.T)):
        sets.setdefault(b"" if known.mean() >= SHARED_COVERAGE else known.tobytes(), []).append(index)
    return list(sets.values())


class Gridder:
    """Weights of one over distance squared, on the nearest samples within reach. Beyond that there is no value."""

    def __init__(self, places: Floats, table: Floats, surveys: list[tuple[Mask, float]]) -> None:
        """`surveys` are as `search_radii` gives them."""
        self._tree = KDTree(places)
        self._radii = [radius for _, radius in surveys]
        self._sparser = [KDTree(places[chosen]) for chosen, _ in surveys[1:]]
        # The tree names a missing neighbour by one past the last sample, so that row is empty.
        table = np.vstack([table, np.full(table.shape[1], np.nan)])
        known = ~np.isnan(table)
        self._values = np.nan_to_num(table).astype(np.float32)
        # Columns with the same gaps share one sum of weights, and most have none.
        patterns = [column.tobytes() for column in known.T]
        distinct = list(dict.fromkeys(patterns))
        self._pattern = [distinct.index(pattern) for pattern in patterns]
        self._known = known[:, [patterns.index(pattern) for pattern in distinct]].astype(np.float32, order="C")

    def __call__(self, places: Floats) -> Floats:
        """(column, place), from rows of (x, y)."""
        distances, samples = self._tree.query(places, NEIGHBOURS, distance_upper_bound=self._radii[-1], workers=-1)
        reach = np.full(len(places), self._radii[0])
        for tree, radius in zip(self._sparser, self._radii[1:], strict=True):
            reach[np.isfinite(tree.query(places, distance_upper_bound=radius)[0])] = radius
        weights = ((distances <= reach[:, None]) / np.square(distances / self._radii[0] + 1e-7)).astype(np.float32)
        starts = np.arange(0, weights.size + 1, NEIGHBOURS)
        matrix = sparse.csr_matrix((weights.ravel(), samples.ravel(), starts), (len(places), len(self._values)))
        with np.errstate(invalid="ignore"):
            return (matrix @ self._values).T / (matrix @ self._known).T[self._pattern]
