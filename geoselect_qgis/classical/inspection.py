"""Each layer on its own: how deposits respond to it, and which others it repeats."""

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

REPEATS = 0.9  # a rank correlation
LEAST_SHARED = 30  # cells, for a correlation to mean anything
PARTS = 5  # of the ground, from its lowest values to its highest


@dataclass(frozen=True)
class Response:
    auc: Estimate  # above a half where deposits favour high values
    deposits: float  # within the layer's coverage
    by_part: list[float]  # their share in each fifth of that ground

    @property
    def direction(self) -> str:
        return "high" if self.auc.low > 0.5 else "low" if self.auc.high < 0.5 else ""


@dataclass(frozen=True)
class Inspected:
    layer: Layer
    values: Floats  # (row, column)
    unit: str
    coverage: float  # of the ground
    quantiles: Sequence[float]  # at 2, 50 and 98 %
    response: Response | None
    repeats: Sequence[str]
    leak: str  # what it resembles, if it looks made from the deposits

    def finding(self) -> str:
        if self.leak:
            return f"Looks like {self.leak}"
        if self.response is None:
            return ""
        direction = self.response.direction
        if "=" in self.layer.name and direction:
            return f"Deposits {'favour' if direction == 'high' else 'avoid'} it"
        return f"Deposits favour {direction} values" if direction else "No clear direction"


def response_to(layer: Floats, ground: Mask, sites: Sites) -> Response | None:
    """Within the layer's own coverage, so that its outline tells nothing. None if no deposit lies there."""
    covered = ground & ~np.isnan(layer)
    sites = sites.where(covered[sites.cells])
    if not len(sites.shares):
        return None
    ordered = np.sort(layer[covered])
    low, high = (ordered.searchsorted(layer[sites.cells], side) / len(ordered) for side in ("left", "right"))
    ranks = (low + high) / 2
    # The judge guards the lower end of an interval against a few lucky camps, so it is asked from the favoured side.
    judge = AucJudge([sites])
    if np.average(ranks, weights=sites.shares) >= 0.5:
        auc = judge.estimate(ranks)
    else:
        mirrored = judge.estimate(1 - ranks)
        auc = Estimate(1 - mirrored.value, 1 - mirrored.high, 1 - mirrored.low)
    # Where every deposit has one value, as off a rare rock, they agree by necessity. Chance would spread them so much:
    camps = effective_count(sites.shares, linked_camps(sites))
    by_chance = 2 * float(percentiles(ordered[:: len(ordered) // 20_000 + 1], ordered).std()) / math.sqrt(camps)
    if abs(auc.value - 0.5) < by_chance:
        auc = Estimate(
            auc.value, max(0, min(auc.low, auc.value - by_chance)), min(1, max(auc.high, auc.value + by_chance))
        )
    edges = np.linspace(0, 1, PARTS + 1)[:, None]
    under = np.average(((edges - low) / (high - low)).clip(0, 1), 1, sites.shares)  # a tie is spread over its parts
    return Response(auc, sites.count(), np.diff(under).tolist())


def rank_correlations(table: Floats) -> Floats:
    """(layer, layer) from (layer, cell), each pair on the cells that both cover, and zero if those are too few."""
    known = ~np.isnan(table)
    ranks = np.zeros(table.shape)
    for own, values, has in zip(ranks, table, known, strict=True):
        own[has] = percentiles(values[has], values[has]) - 0.5
    cover = known.astype(float)
    shared = (cover @ cover.T).clip(min=1)
    means = ranks @ cover.T / shared
    variances = (np.square(ranks) @ cover.T / shared - np.square(means)).clip(min=1e-12)
    covariances = ranks @ ranks.T / shared - means * means.T
    return np.where(shared >= LEAST_SHARED, covariances / np.sqrt(variances * variances.T), 0).clip(-1, 1)


def families(correlations: Floats) -> list[list[int]]:
    """Sets of layers in which each repeats at least one other."""
    count, family = sparse.csgraph.connected_components(np.abs(correlations) >= REPEATS, directed=False)
    members = (np.flatnonzero(family == index).tolist() for index in range(count))
    return [each for each in members if len(each) > 1]
