"""A random forest and a logistic model, which see one cell at a time. They are kept as plain arrays."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree._tree import NODE_DTYPE, Tree

from .arrays import Floats, Ints
from .cnn.recipe import SAMPLES, Weights
from .sampling import Sampler

TREES, LEAF = 24, 8  # for each member of the ensemble
SITE_SPREAD = 2.0  # cells
LINEAR_STRENGTH, LINEAR_LIMIT = 0.01, 3
ORDINARY = 6000  # cells
SUREST = 0.98


def draw_cells(sampler: Sampler, random: np.random.Generator) -> Ints:
    """Rows and columns of SAMPLES cells, half positive and then half negative, and then of ordinary ground."""
    positives = sampler.near_sites(SAMPLES // 2, SITE_SPREAD, random, reweigh_camps=True)
    return np.concatenate([positives, sampler.negatives(SAMPLES // 2, random), sampler.anywhere(ORDINARY, random)]).T


def fit_cell_models(standardised: Floats, random: np.random.Generator) -> Weights:
    """From (layer, cell), for cells from `draw_cells`."""
    samples, positive = standardised[:, :SAMPLES].copy(), np.arange(SAMPLES) < SAMPLES // 2
    for layer, ordinary in zip(samples, standardised[:, SAMPLES:], strict=True):
        # Gaps take values from ordinary ground, or the forest would learn where a survey was flown.
        missing, known = np.isnan(layer), ordinary[~np.isnan(ordinary)]
        layer[missing] = random.choice(known, missing.sum()) if len(known) else 0
        layer *= bool(len(known))
    table = np.ascontiguousarray(samples.T)
    forest = RandomForestClassifier(TREES, min_samples_leaf=LEAF, random_state=int(random.integers(2**31)))
    trees = [estimator.tree_ for estimator in forest.fit(table, positive).estimators_]
    linear = LogisticRegression(C=LINEAR_STRENGTH, max_iter=1000).fit(table.clip(-LINEAR_LIMIT, LINEAR_LIMIT), positive)
    nodes = [
        np.column_stack(
            [tree.children_left, tree.children_right, tree.feature, tree.threshold, votes[:, 1] / votes.sum(1)]
        )
        for tree in trees
        for votes in [tree.value[:, 0]]
    ]
    arrays = {
        "nodes": np.concatenate(nodes),
        "sizes": np.array([len(each) for each in nodes]),
        "linear": np.r_[linear.coef_[0], linear.intercept_],
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def check_cell_models(arrays: Weights, layers: int) -> None:
    """Raises ValueError unless every walk through a tree stays inside it and ends. The walk itself checks nothing."""
    nodes, sizes = arrays["nodes"], arrays["sizes"].astype(int)
    if arrays["linear"].shape != (layers + 1,) or sizes.min() < 1 or nodes.shape != (sizes.sum(), 5):
        raise ValueError("shapes")
    for tree in np.split(nodes, sizes.cumsum()[:-1]):
        left, right, layer = tree[:, :3].astype(int).T
        index = np.arange(len(tree))
        onward = (np.minimum(left, right) > index) & (np.maximum(left, right) < len(tree))
        if not ((left == -1) | (onward & (layer >= 0) & (layer < layers))).all():
            raise ValueError("nodes")


class CellModels:
    """Several members' models, ready to score."""

    def __init__(self, members: Sequence[Weights]) -> None:
        self._linear = np.array([member["linear"] for member in members])
        self._forests = [
            [
                (_tree(nodes, self._linear.shape[1] - 1), nodes[:, 4].copy())
                for nodes in np.split(member["nodes"], member["sizes"].astype(int).cumsum()[:-1])
            ]
            for member in members
        ]

    def forest(self, standardised: Floats) -> Floats:
        """From (layer, cell) with no gaps to logits (member, cell)."""
        table = np.ascontiguousarray(standardised.T, np.float32)
        votes = np.array(
            [sum(share[tree.apply(table)] for tree, share in trees) / len(trees) for trees in self._forests]
        )
        chance = 0.5 + (votes - 0.5) * (2 * SUREST - 1)
        return np.log(chance / (1 - chance))

    def linear(self, standardised: Floats) -> Floats:
        # einsum, because a matrix product would wake BLAS threads that then spin against torch's.
        limited = standardised.clip(-LINEAR_LIMIT, LINEAR_LIMIT)
        return np.einsum("ml,lc->mc", self._linear[:, :-1], limited) + self._linear[:, -1:]


def _tree(nodes: Floats, layers: int) -> Tree:
    """scikit-learn's own compiled tree, which walks several times quicker than numpy can."""
    records = np.zeros(len(nodes), NODE_DTYPE)
    records["left_child"], records["right_child"], records["feature"], records["threshold"] = nodes[:, :4].T
    tree = Tree(layers, np.ones(1, np.intp), 1)
    state = {
        "max_depth": len(nodes),
        "node_count": len(nodes),
        "nodes": records,
        "values": np.zeros((len(nodes), 1, 1)),
    }
    tree.__setstate__(state)
    return tree
