"""Search effort: how closely each cell was looked at.

Deposits are then compared with ground that was searched as closely, which is the target-group background of
species-distribution modelling (Phillips and others, 2009).
"""

from itertools import product

import numpy as np
from scipy import ndimage, special
from scipy.spatial import KDTree

from ..core.arrays import Floats, Mask, percentiles
from .labels import Sites

BINS = 50
CUTS = np.linspace(0.02, 0.98, 49)  # shares of the ground
WIDTHS = (0.01, 0.03, 0.1, 0.3)  # of the change from unsearched to searched, likewise
FLOORS = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0)  # the chance of a find on the worst ground, against the best
LEAST_WIDTH = 1.5  # cells, around a place where people looked
LEAST_DENSITY = 0.01  # of the mean: any ground may have been walked over


def effort_from_raster(values: Floats, sites: Sites, ground: Mask) -> Floats:
    """Weights on the grid, from any measure in any unit, such as outcrop or the thickness of cover.

    The chance of a find is taken to rise or to fall with it, along the S-curve that best explains the known deposits.
    Cells without a value are a class of their own.
    """
    known = ~np.isnan(values)
    ranks = percentiles(values, values[known & ground])
    classes = np.where(known, np.minimum(ranks * BINS, BINS - 1), BINS).astype(int)
    areas = np.bincount(classes[ground], minlength=BINS + 1)
    finds = np.bincount(classes[sites.cells], sites.shares, BINS + 1)
    middles = (np.arange(BINS) + 0.5) / BINS
    curves = np.array(
        [
            floor + (1 - floor) * special.expit(sign * (middles - cut) / width)
            for floor, sign, cut, width in product(FLOORS, (1, -1), CUTS, WIDTHS)
        ]
    )
    curves /= (curves @ areas[:BINS])[:, None]
    # The mean of the curves by their likelihood is steadier than the best one.
    curve = special.softmax(np.log(curves) @ finds[:BINS]) @ curves
    rates = np.r_[curve * (finds[:BINS].sum() + 0.5), (finds[BINS] + 0.5) / max(1, areas[BINS])]
    return _with_mean_one(rates[classes], ground)


def effort_from_places(places: Sites, ground: Mask) -> Floats:
    """Weights on the grid: the density of drillholes or sample sites, smoothed over their usual spacing."""
    # A cell counts once: a deposit has hundreds of holes because it was found, and not the other way round.
    counts = np.zeros(ground.shape)
    counts[places.cells] = 1
    visited = np.argwhere(counts)
    spacing = np.median(KDTree(visited).query(visited, [2])[0]) if len(visited) > 1 else 0
    width = max(LEAST_WIDTH, spacing)
    density = _with_mean_one(ndimage.gaussian_filter(counts, width), ground)
    return _with_mean_one(density + LEAST_DENSITY, ground)


def _with_mean_one(weights: Floats, ground: Mask) -> Floats:
    return (weights / weights[ground].mean()).astype(np.float32)
