"""A random forest and a logistic model, which see one cell at a time. They are kept as plain arrays."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Floats, Ints
from ...trees import Forest
from ..labelling.sampling import Sampler
from .networks.architecture import SAMPLES, Weights

TREES, LEAF = 24, 8  # for each member of the ensemble
SITE_SPREAD = 2.0  # cells
LINEAR_STRENGTH, LINEAR_LIMIT = 0.01, 3
ORDINARY = 6000  # cells
SUREST = 0.98


def draw_cells(sampler: Sampler, rng: np.random.Generator) -> Ints:
    """Rows and columns of SAMPLES cells, half positive and then half negative, and then of ordinary ground."""
    positives = sampler.near_sites(SAMPLES // 2, SITE_SPREAD, rng, reweigh_camps=True)
    return np.concatenate([positives, sampler.negatives(SAMPLES // 2, rng), sampler.anywhere(ORDINARY, rng)]).T


def fit_cell_models(standardised: Floats, rng: np.random.Generator) -> Weights:
    """From (layer, cell), for cells from `draw_cells`."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    samples, positive = standardised[:, :SAMPLES].copy(), np.arange(SAMPLES) < SAMPLES // 2
    for layer, ordinary in zip(samples, standardised[:, SAMPLES:], strict=True):
        # Gaps take values from ordinary ground, or the forest would learn where a survey was flown.
        missing, known = np.isnan(layer), ordinary[~np.isnan(ordinary)]
        layer[missing] = rng.choice(known, missing.sum()) if len(known) else 0
        layer *= bool(len(known))
    table = np.ascontiguousarray(samples.T)
    forest = RandomForestClassifier(TREES, min_samples_leaf=LEAF, random_state=int(rng.integers(2**31)))
    trees = Forest.of(forest.fit(table, positive), lambda votes: votes[:, 0, 1] / votes[:, 0].sum(1))
    linear = LogisticRegression(C=LINEAR_STRENGTH, max_iter=1000).fit(table.clip(-LINEAR_LIMIT, LINEAR_LIMIT), positive)
    arrays = {"nodes": trees.nodes, "sizes": trees.sizes, "linear": np.r_[linear.coef_[0], linear.intercept_]}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def check_cell_models(arrays: Weights, layers: int) -> None:
    if arrays["linear"].shape != (layers + 1,):
        raise ValueError("shapes")
    Forest(arrays["nodes"], arrays["sizes"], layers).check(1)


class CellModels:
    """Several members' models, ready to score."""

    def __init__(self, members: Sequence[Weights]) -> None:
        self._linear = np.array([member["linear"] for member in members])
        self._forests = [Forest(member["nodes"], member["sizes"], self._linear.shape[1] - 1) for member in members]

    def forest(self, standardised: Floats) -> Floats:
        """From (layer, cell) with no gaps to logits (member, cell)."""
        table = np.ascontiguousarray(standardised.T, np.float32)
        votes = np.array([forest(table)[:, 0] for forest in self._forests])
        chance = 0.5 + (votes - 0.5) * (2 * SUREST - 1)
        return np.log(chance / (1 - chance))

    def linear(self, standardised: Floats) -> Floats:
        # einsum, because a matrix product would wake BLAS threads that then spin against torch's.
        limited = standardised.clip(-LINEAR_LIMIT, LINEAR_LIMIT)
        return np.einsum("ml,lc->mc", self._linear[:, :-1], limited) + self._linear[:, -1:]
