"""Scores on unseen ground, with intervals that respect the clustering of deposits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from scipy.spatial import KDTree

from .arrays import Floats, Ints
from .labels import Sites
from .metrics import clustered_error
from .patches import PATCH_CELLS
from .sampling import camps

DISTRICT = 4 * PATCH_CELLS  # a chain of deposits is cut at this length, or a crowded belt would be a single camp
LEAST_DIFFERENCE = 0.002
BETTER, WORSE, UNDECIDED = "better", "worse", "not distinguishable"


@dataclass(frozen=True)
class Estimate:
    """With its 95 % interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Comparison:
    """Another method's AUC on the same folds, and how far the delivered procedure leads it."""

    auc: Estimate  # or, between drillholes, its R² or balanced accuracy
    lead: Estimate
    verdict: str

    def in_words(self, rival: str) -> str:
        relation = f"{self.verdict} {'from' if self.verdict == UNDECIDED else 'than'}"
        return f"That is {relation} {rival}, at {self.auc.value:.3f}: a lead of {self.lead}."


def linked_camps(sites: Sites) -> Ints:
    """Sites within a patch of each other share their evidence, and count as one."""
    first, second = KDTree(sites.positions).query_pairs(PATCH_CELLS, output_type="ndarray").T
    district = camps(sites, DISTRICT)
    links = (district[first] == district[second]).nonzero()
    graph = sparse.coo_matrix((np.ones(len(links[0])), (first[links], second[links])), (len(district),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1]


class Judge:
    """Turns a value for each held-out site into a mean and its interval."""

    def __init__(self, folds: Sequence[Sites]) -> None:
        self._shares = np.concatenate([sites.shares for sites in folds])
        self._folds = np.repeat(np.arange(len(folds)), [len(sites.shares) for sites in folds])
        self._camps = linked_camps(
            Sites(np.concatenate([sites.positions for sites in folds]), self._shares, self._shares)
        )

    def estimate(self, values: Floats, lowest: float = 0) -> Estimate:
        mean, sizes = float(np.average(values, weights=self._shares)), np.bincount(self._camps, self._shares)
        # A few large camps carry less information than their number suggests.
        effective = sizes.sum() ** 2 / np.square(sizes).sum()
        margin = special.stdtrit(max(1, effective - 1), 0.975) * clustered_error(values, self._shares, self._camps)
        if self._folds[-1] >= 2:
            # All of a fold's sites also share one model's luck.
            margin = max(margin, 2 * clustered_error(values, self._shares, self._folds))
        return Estimate(mean, float(max(lowest, mean - margin)), float(min(1, mean + margin)))

    def compare(self, delivered: Floats, other: Floats) -> Comparison:
        lead, verdict = self.estimate(delivered - other, lowest=-1), UNDECIDED
        if abs(lead.value) >= LEAST_DIFFERENCE:
            # A map that cannot be told from chance is better than nothing else.
            skilful = self.estimate(delivered).low > 0.5
            verdict = BETTER if lead.low > 0 and skilful else WORSE if lead.high < 0 else UNDECIDED
        return Comparison(self.estimate(other), lead, verdict)
