"""A map's AUC on unseen ground, with intervals that respect the clustering of deposits."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse, special
from scipy.spatial import KDTree

from ..arrays import Floats, Ints
from ..search.estimates import Estimate, clustered_error, effective_count
from ..search.verdict import Judge
from .labelling.labels import Sites
from .labelling.sampling import camps
from .patches import PATCH_CELLS

FEW_CAMPS = 10
REAL_SKILL = 2.5  # margins above chance
DISTRICT = 4 * PATCH_CELLS  # a chain of deposits is cut at this length, or a crowded belt would be a single camp


def linked_camps(sites: Sites) -> Ints:
    """Sites within a patch of each other share their evidence, and count as one."""
    first, second = KDTree(sites.positions).query_pairs(PATCH_CELLS, output_type="ndarray").T
    district = camps(sites, DISTRICT)
    links = (district[first] == district[second]).nonzero()
    graph = sparse.coo_matrix((np.ones(len(links[0])), (first[links], second[links])), (len(district),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1]


class AucJudge(Judge):
    """A method's results are the shares of their folds that the hidden sites outrank. Their mean is its AUC."""

    chance = 0.5
    least_lead = 0.002

    def __init__(self, folds: Sequence[Sites]) -> None:
        self._shares = np.concatenate([sites.shares for sites in folds])
        self._folds = np.repeat(np.arange(len(folds)), [len(sites.shares) for sites in folds])
        positions = np.concatenate([sites.positions for sites in folds])
        self._camps = linked_camps(Sites(positions, self._shares, self._shares))
        self.camps = int(self._camps.max()) + 1

    def estimate(self, results: Floats, lowest: float = 0) -> Estimate:
        mean = float(np.average(results, weights=self._shares))
        effective = effective_count(self._shares, self._camps)
        margin = special.stdtrit(max(1, effective - 1), 0.975) * clustered_error(results, self._shares, self._camps)
        if self._folds[-1] >= 2:
            # All of a fold's sites also share one model's luck.
            margin = max(margin, 2 * clustered_error(results, self._shares, self._folds))
        if self._folds[-1] and lowest == 0:
            # A chance pattern is learnt in one fold and found in the next, and also the other way round. That doubles
            # the variance, and matters less as real skill takes over.
            margin *= math.sqrt(1 + math.exp(-(((mean - self.chance) / max(1e-9, REAL_SKILL * margin)) ** 2)))
        low = mean - margin
        if effective < FEW_CAMPS and lowest == 0:
            # A few camps can agree by luck. So many of the unseen ones could be no better than chance, and none seen.
            low = min(low, mean - (mean - self.chance) * (1 - 0.025 ** (1 / effective)))
        return Estimate(mean, float(max(lowest, low)), float(min(1, mean + margin)))

    def lead(self, results: Floats, others: Floats) -> Estimate:
        return self.estimate(results - others, lowest=-1)
