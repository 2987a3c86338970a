"""The best ground of a map, as separate patches in order of merit."""

import math

import numpy as np
from scipy import ndimage

from ..arrays import Floats, Ints, Mask

TOUCHING = np.ones((3, 3), bool)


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


def ranked_patches(scores: Floats, chosen: Mask, least_cells: int, most: int) -> tuple[Ints, int]:
    """Each cell's target, from 1 for the highest peak and 0 for none, and how many patches were large enough."""
    patches, count = ndimage.label(chosen, TOUCHING)
    owners = patches[chosen] - 1
    sizes = np.bincount(owners, minlength=count)
    means = np.bincount(owners, scores[chosen], count) / sizes
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, owners, scores[chosen])
    order = np.lexsort((-sizes, -means, -peaks))
    order = order[sizes[order] >= least_cells]
    ranks = np.zeros(count + 1, np.int32)
    ranks[order[:most] + 1] = np.arange(1, min(most, len(order)) + 1)
    return ranks[patches], len(order)
