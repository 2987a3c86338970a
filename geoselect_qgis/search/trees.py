"""Forests as plain arrays, so that a file can hold them and loading it can run no code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..core.arrays import Floats, Ints

SAMPLES_AT_ONCE = 2048
WALKS_AT_ONCE = 16384  # of a sample through a tree: enough to hide numpy's overhead, and few enough for the cache
STEPS_AT_ONCE = 4  # before the walks that have reached a leaf are set aside


@dataclass(frozen=True)
class Forest:
    """Decision trees, with all their nodes in one table."""

    nodes: Floats  # rows of left, right, input, threshold, and then the values
    sizes: Floats  # each tree's count of nodes
    inputs: int

    @classmethod
    def of(cls, fitted: Sequence[Any], values: Callable[[Floats], Floats]) -> "Forest":
        """From scikit-learn's trees. `values` turns a tree's own into what its nodes should give."""
        nodes = [
            np.column_stack([tree.children_left, tree.children_right, tree.feature, tree.threshold, values(tree.value)])
            for tree in (estimator.tree_ for estimator in fitted)
        ]
        sizes = np.array([len(each) for each in nodes], np.float32)
        return cls(np.concatenate(nodes).astype(np.float32), sizes, fitted[0].n_features_in_)

    def check(self, values: int) -> None:
        """Raises ValueError unless every walk through a tree stays inside it and ends.

        The walk itself checks nothing.
        """
        if self.sizes.min() < 1 or self.nodes.shape != (self.sizes.astype(int).sum(), 4 + values):
            raise ValueError("shapes")
        for tree in np.split(self.nodes, self.sizes.astype(int).cumsum()[:-1]):
            left, right, column = tree[:, :3].astype(int).T
            onward = (np.minimum(left, right) > np.arange(len(tree))) & (np.maximum(left, right) < len(tree))
            if not ((left == -1) | (onward & (column >= 0) & (column < self.inputs))).all():
                raise ValueError("nodes")

    @cached_property
    def _walker(self) -> "_Walker":
        return _Walker(self.nodes, self.sizes.astype(int))

    def __call__(self, table: Floats) -> Floats:
        """From (sample, input) to the trees' mean (sample, value). An input at or below a threshold goes left."""
        if table.shape[1] != self.inputs:
            raise ValueError("inputs")
        walker = self._walker
        total = np.zeros((len(table), walker.values.shape[1]), self.nodes.dtype)
        for start in range(0, len(table), SAMPLES_AT_ONCE):
            rows = slice(start, start + SAMPLES_AT_ONCE)
            chunk = np.ascontiguousarray(table[rows], np.float32)
            trees = WALKS_AT_ONCE // len(chunk)
            for first in range(0, len(walker.roots), trees):
                leaves = walker.leaves(chunk, walker.roots[first : first + trees])
                for values in walker.values.take(leaves, 0):  # tree by tree, so that rounding ignores the chunks
                    total[rows] += values
        return total / len(self.sizes)


class _Walker:
    """All the trees' nodes in flat arrays, so that many walks can take a step at once.

    Node n is at 2n, and its right and left children are `_children[2n]` and `[2n + 1]`. A leaf leads to itself.
    """

    def __init__(self, nodes: Floats, sizes: Ints) -> None:
        roots = sizes.cumsum() - sizes
        left, right, columns = nodes[:, :3].astype(np.intp).T
        branches = left != -1
        children = np.where(branches, np.array([right, left]) + roots.repeat(sizes), np.arange(len(nodes)))
        self.roots = 2 * roots
        self.values = nodes[:, 4:].repeat(2, 0)
        self._children = 2 * children.T.ravel()
        self._branches = branches.repeat(2)
        self._columns = (columns * branches).repeat(2)
        self._thresholds = nodes[:, 3].repeat(2)

    def leaves(self, chunk: Floats, roots: Ints) -> Ints:
        """From (sample, input) to where each walk ends, as (tree, sample)."""
        take = partial(np.ndarray.take, mode="wrap")  # the quickest mode; no index is ever out of range
        nodes = roots.repeat(len(chunk))
        row_starts = np.tile(np.arange(0, chunk.size, chunk.shape[1]), len(roots))
        walks = np.arange(len(nodes))
        leaves = np.empty_like(nodes)
        while len(walks):
            for _ in range(STEPS_AT_ONCE):
                inputs = take(chunk, row_starts + take(self._columns, nodes))
                goes_left = inputs <= take(self._thresholds, nodes)
                nodes = take(self._children, nodes + goes_left)
            leaves[walks] = nodes
            onward = np.flatnonzero(take(self._branches, nodes))
            nodes, row_starts, walks = (take(each, onward) for each in (nodes, row_starts, walks))
        return leaves.reshape(len(roots), -1)
