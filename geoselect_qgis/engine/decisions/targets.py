"""The best ground of a map, as separate targets in order of merit."""

import math

import numpy as np
from scipy import ndimage

from ..arrays import Floats, Ints, Mask, percentiles
from ..progress import Progress

TOUCHING = np.ones((3, 3), bool)
STEPS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
LEAST_DEPTH = 0.1  # of a saddle under the lower peak: the share of the best ground that scores between the two


def best_ground(scores: Floats, share: float) -> tuple[Mask, float]:
    """The cells and their least score.

    A tie that would more than double the share is left out, unless it is the top.
    """
    known = scores[~np.isnan(scores)]
    wanted = max(1, math.floor(share * len(known)))
    least = np.partition(known, -wanted)[-wanted]
    if np.count_nonzero(known >= least) > 2 * wanted and least < known.max():
        least = known[known > least].min()
    return scores >= least, float(least)


def whole_patches(chosen: Mask) -> Ints:
    """The patch of each chosen cell, in the order of the rows, counted from 0."""
    return ndimage.label(chosen, TOUCHING)[0][chosen] - 1


def split_at_saddles(scores: Floats, chosen: Mask, least_cells: int, progress: Progress) -> Ints:
    """As `whole_patches`, with each cell given to the peak that it climbs to.

    A peak stands alone if it has `least_cells` above its saddle, and the saddle is deep. Only ranks matter.
    """
    cells = np.flatnonzero(chosen)
    if not len(cells):
        return cells
    heights = percentiles(scores.take(cells), scores.take(cells))
    order = np.empty(len(cells), int)  # of height, with ties broken, so that every cell has one way up
    order[np.argsort(heights, kind="stable")] = np.arange(len(cells))
    uphill = np.arange(len(cells))
    neighbours = []
    for step, _ in progress.each(STEPS):
        own, other = _neighbours(cells, chosen.shape, step)
        higher = order[other] > order[uphill[own]]
        uphill[own[higher]] = other[higher]
        if step > (0, 0):
            neighbours.append(np.column_stack([own, other]))
    while not np.array_equal(further := uphill[uphill], uphill):
        uphill = further
    summits, basins = np.unique(uphill, return_inverse=True)
    pairs = np.concatenate(neighbours)
    pairs = pairs[basins[pairs[:, 0]] != basins[pairs[:, 1]]]
    saddles = heights[pairs].min(1)
    highest_first = np.argsort(-saddles, kind="stable")
    links = np.sort(basins[pairs[highest_first]], 1)
    first = np.sort(np.unique(links[:, 0] * len(summits) + links[:, 1], return_index=True)[1])
    # Only the highest few cells of a basin are needed to tell whether enough lie above a saddle.
    by_basin = np.split(heights[np.lexsort((-heights, basins))], np.bincount(basins).cumsum()[:-1])
    tops = [own[:least_cells] for own in by_basin]
    owners = _merged(links[first].tolist(), saddles[highest_first][first].tolist(), tops, least_cells, progress.still)
    return np.unique(owners, return_inverse=True)[1][basins]


def _neighbours(cells: Ints, shape: tuple[int, ...], step: tuple[int, int]) -> tuple[Ints, Ints]:
    """Pairs of indices into the sorted flat `cells`, of which the second lies one step from the first."""
    columns = cells % shape[1] + step[1]
    wanted = cells + step[0] * shape[1] + step[1]
    found = cells.searchsorted(wanted).clip(max=len(cells) - 1)
    own = np.flatnonzero((cells[found] == wanted) & (columns >= 0) & (columns < shape[1]))
    return own, found[own]


def _merged(links: list[list[int]], saddles: list[float], tops: list[Floats], least: int, progress: Progress) -> Ints:
    """The basin that each ends up in. `links` are pairs of basins, from the highest saddle down."""
    parents = list(range(len(tops)))

    def root(basin: int) -> int:
        while parents[basin] != basin:
            parents[basin] = parents[parents[basin]]
            basin = parents[basin]
        return basin

    for count, (pair, saddle) in enumerate(zip(links, saddles, strict=True)):
        if count % 10_000 == 0:
            progress.update(0)
        lower, higher = sorted(map(root, pair), key=lambda basin: tops[basin][0])
        own = tops[lower]
        if lower != higher and not (len(own) == least and own[-1] > saddle and own[0] - saddle >= LEAST_DEPTH):
            parents[lower] = higher
            tops[higher] = np.sort(np.concatenate([tops[higher], own]))[::-1][:least]
    return np.array([root(basin) for basin in range(len(tops))])


def _peaks(values: Floats, owners: Ints) -> Floats:
    peaks = np.full(owners.max(initial=-1) + 1, -np.inf)
    np.maximum.at(peaks, owners, values)
    return peaks


def without_known(values: Floats, owners: Ints, near: Mask) -> Mask:
    """The cells that are left to explore. A target whose peak is `near` a deposit is that deposit's, rim and all."""
    is_new = _peaks(np.where(near, -np.inf, values), owners) == _peaks(values, owners)
    return is_new[owners] & ~near


def ranked(values: Floats, owners: Ints, least_cells: int, most: int) -> tuple[Ints, int]:
    """Each cell's rank, from 1 for the highest peak and 0 for none, and how many targets were large enough."""
    sizes = np.bincount(owners)
    means = np.bincount(owners, values) / sizes.clip(min=1)
    order = np.lexsort((-sizes, -means, -_peaks(values, owners)))
    order = order[sizes[order] >= least_cells]
    ranks = np.zeros(len(sizes), np.int32)
    ranks[order[:most]] = np.arange(1, min(most, len(order)) + 1)
    return ranks[owners], len(order)
