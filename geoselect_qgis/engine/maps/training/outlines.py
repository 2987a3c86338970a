"""Layers that could tell where the deposits are only by where they were surveyed."""

import numpy as np
from scipy import ndimage

from ...arrays import Floats, Ints, Mask, percentiles
from ...search.estimates import clustered_error, effective_count
from ..labelling.sampling import Sampler, camps
from ..patches import REACH

GROUND_CELLS = 20_000
LEAST_DIFFERENCE = 0.1  # between the shares of deposits and of ground that are covered: it is worth 0.05 of AUC
CLEAR = 2.0  # standard errors
SURROUNDINGS = 13  # cells across: a signal may lie around a deposit, and not on it


def muted_layers(values: Floats, sampler: Sampler, rng: np.random.Generator) -> Mask:
    """For each layer of (layer, row, column): its outline follows the deposits, and within it they do not stand out.

    No value for a gap is neutral to every learner, so such a layer must count for nothing.
    """
    sites = sampler.sites
    ground = tuple(sampler.anywhere(GROUND_CELLS, rng).T)
    camp = camps(sites, REACH)
    muted = np.zeros(len(values), bool)
    for index, layer in enumerate(values):
        covered = ~np.isnan(layer[sites.cells])
        usual = np.mean(~np.isnan(layer[ground]))
        difference = abs(np.average(covered, weights=sites.shares) - usual)
        error = np.sqrt(usual * (1 - usual) / effective_count(sites.shares, camp))
        if difference >= max(LEAST_DIFFERENCE, CLEAR * error):
            views = (layer, _surroundings(layer))
            muted[index] = not any(
                _stand_out(view[sites.cells][covered], view[ground], sites.shares[covered], camp[covered])
                for view in views
            )
    return muted


def _surroundings(layer: Floats) -> Floats:
    """The mean of the known cells nearby, wherever the layer has a value."""
    known = ~np.isnan(layer)
    total = ndimage.uniform_filter(np.where(known, layer - np.nanmin(layer), 0), SURROUNDINGS, mode="constant")
    weight = ndimage.uniform_filter(known.astype(np.float32), SURROUNDINGS, mode="constant")
    return total / np.where(known, weight, np.nan)


def _stand_out(at_sites: Floats, on_ground: Floats, shares: Floats, camp: Ints) -> bool:
    """Whether the sites rank clearly high or low on the ground that has values."""
    known = on_ground[~np.isnan(on_ground)]
    if not (len(at_sites) and len(known)):
        return False
    ranks = percentiles(at_sites, known)
    # A few camps may agree by luck, so the error is at least that of as many separate cells.
    by_chance = percentiles(known, known).std() / np.sqrt(effective_count(shares, camp))
    error = max(by_chance, clustered_error(ranks, shares, camp))
    return bool(abs(np.average(ranks, weights=shares) - 0.5) > CLEAR * error)
