"""Exploratory statistics of single layers, on arrays: their association with deposits, and with each other.

Association with deposits is the area under the ROC curve (AUC) of the layer's own values. Redundancy between layers is
Spearman's rank correlation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Floats, Mask, percentiles
from ..core.layers import Layer
from ..prospectivity.labels import Sites
from ..prospectivity.scoring import AucJudge, linked_camps
from ..search.statistics import Estimate, effective_count

REDUNDANT_CORRELATION = 0.9  # two layers with a rank correlation this strong, of either sign, repeat each other
_MIN_SHARED_CELLS = 30  # cells, for a correlation to mean anything
_QUANTILE_BINS = 5  # of the ground, from its lowest values to its highest


@dataclass(frozen=True)
class Response:
    """How the known deposits are distributed over one layer's values."""

    auc: Estimate  # above a half where deposits favour high values
    deposits: float  # within the layer's coverage
    by_quintile: list[float]  # their share in each fifth of that ground

    @property
    def direction(self) -> str:
        """ "high" or "low" if the AUC's confidence interval excludes 0.5, and otherwise ""."""
        return "high" if self.auc.low > 0.5 else "low" if self.auc.high < 0.5 else ""


@dataclass(frozen=True)
class LayerSummary:
    """What the report and the table say about one layer."""

    layer: Layer
    values: Floats  # (row, column)
    unit: str
    coverage: float  # of the ground
    quantiles: Sequence[float]  # at 2, 50 and 98 %
    response: Response | None
    repeats: Sequence[str]  # the names of the layers with which it is redundant
    leak: str  # what it resembles, if it looks made from the deposits

    def finding(self) -> str:
        """Return the report's one-line conclusion, or "" if there are no deposits to draw one from."""
        if self.leak:
            return f"Looks like {self.leak}"
        if self.response is None:
            return ""
        direction = self.response.direction
        if "=" in self.layer.name and direction:
            return f"Deposits {'favour' if direction == 'high' else 'avoid'} it"
        return f"Deposits favour {direction} values" if direction else "No clear direction"


def response_to(layer: Floats, ground: Mask, sites: Sites) -> Response | None:
    """Measure how deposits respond to a (row, column) layer, or return None if none lies on it.

    Only the `ground` that the layer covers counts, so that the survey's outline tells nothing.
    """
    covered = ground & ~np.isnan(layer)
    sites = sites.where(covered[sites.cells])
    if not len(sites.shares):
        return None
    ordered = np.sort(layer[covered])
    low, high = (ordered.searchsorted(layer[sites.cells], side) / len(ordered) for side in ("left", "right"))
    ranks = (low + high) / 2
    # The interval's lower end is the one that is guarded against a few lucky camps, so an AUC under 0.5 is mirrored.
    judge = AucJudge([sites])
    if np.average(ranks, weights=sites.shares) >= 0.5:
        auc = judge.estimate(ranks)
    else:
        mirrored = judge.estimate(1 - ranks)
        auc = Estimate(1 - mirrored.value, 1 - mirrored.high, 1 - mirrored.low)
    # Where every deposit has the same value, as off a rare rock, the interval collapses. So an AUC that is within two
    # standard errors of 0.5 under the null hypothesis gets an interval at least that wide.
    camps = effective_count(sites.shares, linked_camps(sites))
    null_margin = 2 * float(percentiles(ordered[:: len(ordered) // 20_000 + 1], ordered).std()) / math.sqrt(camps)
    if abs(auc.value - 0.5) < null_margin:
        auc = Estimate(
            auc.value, max(0, min(auc.low, auc.value - null_margin)), min(1, max(auc.high, auc.value + null_margin))
        )
    edges = np.linspace(0, 1, _QUANTILE_BINS + 1)[:, None]
    under = np.average(((edges - low) / (high - low)).clip(0, 1), 1, sites.shares)  # a tie is spread over its parts
    return Response(auc, sites.count(), np.diff(under).tolist())


def rank_correlations(table: Floats) -> Floats:
    """Return the (layer, layer) Spearman correlations of a (layer, cell) table that may have gaps.

    Each layer is ranked once. Each pair is then compared on the cells that both cover, and is zero if those are too
    few.
    """
    known = ~np.isnan(table)
    ranks = np.zeros(table.shape)
    for own, values, has in zip(ranks, table, known, strict=True):
        own[has] = percentiles(values[has], values[has]) - 0.5
    cover = known.astype(float)
    shared = (cover @ cover.T).clip(min=1)
    means = ranks @ cover.T / shared
    variances = (np.square(ranks) @ cover.T / shared - np.square(means)).clip(min=1e-12)
    covariances = ranks @ ranks.T / shared - means * means.T
    return np.where(shared >= _MIN_SHARED_CELLS, covariances / np.sqrt(variances * variances.T), 0).clip(-1, 1)


def redundant_sets(correlations: Floats) -> list[list[int]]:
    """Return the sets of layers in which each is redundant with at least one other (single linkage)."""
    count, family = sparse.csgraph.connected_components(np.abs(correlations) >= REDUNDANT_CORRELATION, directed=False)
    members = (np.flatnonzero(family == index).tolist() for index in range(count))
    return [each for each in members if len(each) > 1]
