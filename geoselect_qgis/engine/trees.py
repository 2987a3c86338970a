"""Forests as plain arrays, so that a file can hold them and loading it can run no code."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Floats


@dataclass(frozen=True)
class Forest:
    nodes: Floats  # rows of left, right, input, threshold, and then the values
    sizes: Floats  # each tree's count of nodes
    inputs: int

    @classmethod
    def of(cls, fitted: Any, values: Callable[[Floats], Floats]) -> "Forest":
        """From scikit-learn's. `values` turns a tree's own into what its nodes should give."""
        nodes = [
            np.column_stack([tree.children_left, tree.children_right, tree.feature, tree.threshold, values(tree.value)])
            for tree in (estimator.tree_ for estimator in fitted.estimators_)
        ]
        sizes = np.array([len(each) for each in nodes], np.float32)
        return cls(np.concatenate(nodes).astype(np.float32), sizes, fitted.n_features_in_)

    def _split(self) -> list[Floats]:
        return np.split(self.nodes, self.sizes.astype(int).cumsum()[:-1])

    def check(self, values: int) -> None:
        """Raises ValueError unless every walk through a tree stays inside it and ends.

        The walk itself checks nothing.
        """
        if self.sizes.min() < 1 or self.nodes.shape != (self.sizes.astype(int).sum(), 4 + values):
            raise ValueError("shapes")
        for tree in self._split():
            left, right, column = tree[:, :3].astype(int).T
            onward = (np.minimum(left, right) > np.arange(len(tree))) & (np.maximum(left, right) < len(tree))
            if not ((left == -1) | (onward & (column >= 0) & (column < self.inputs))).all():
                raise ValueError("nodes")

    @cached_property
    def _trees(self) -> list[tuple[Any, Floats]]:
        """scikit-learn's own compiled trees, which walk several times quicker than numpy can."""
        from sklearn.tree._tree import NODE_DTYPE, Tree

        trees = []
        for nodes in self._split():
            records, tree, count = (
                np.zeros(len(nodes), NODE_DTYPE),
                Tree(self.inputs, np.ones(1, np.intp), 1),
                len(nodes),
            )
            records["left_child"], records["right_child"], records["feature"], records["threshold"] = nodes[:, :4].T
            tree.__setstate__(
                {"max_depth": count, "node_count": count, "nodes": records, "values": np.zeros((count, 1, 1))}
            )
            trees.append((tree, nodes[:, 4:].copy()))
        return trees

    def __call__(self, table: Floats) -> Floats:
        """From (sample, input) to the trees' mean (sample, value)."""
        if table.shape[1] != self.inputs:
            raise ValueError("inputs")
        table = np.ascontiguousarray(table, np.float32)
        total: Any = sum(values.take(tree.apply(table), 0) for tree, values in self._trees)
        return total / len(self._trees)
