"""Layers in groups."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats, Mask

Subset = tuple[str, ...]  # group names, in the stack's order


@dataclass(frozen=True)
class Layer:
    name: str
    group: str


def group_members(layers: Sequence[Layer]) -> dict[str, list[int]]:
    """The indices of each group's layers, with the groups in order of first appearance."""
    members: dict[str, list[int]] = {}
    for index, layer in enumerate(layers):
        members.setdefault(layer.group, []).append(index)
    return members


def group_coverage(values: Floats, layers: Sequence[Layer]) -> Mask:
    """For each group and cell, whether any of the group's layers has a value."""
    known = ~np.isnan(values)
    return np.array([known[members].any(0) for members in group_members(layers).values()])


@dataclass(frozen=True)
class Evidence:
    """Layers on the working grid, in their own units."""

    values: Floats  # (layer, row, column)
    layers: tuple[Layer, ...]

    @cached_property
    def members(self) -> dict[str, list[int]]:
        return group_members(self.layers)

    @cached_property
    def has_gaps(self) -> list[bool]:
        """For each layer."""
        return [bool(np.isnan(layer).any()) for layer in self.values]

    @property
    def groups(self) -> Subset:
        return tuple(self.members)

    def indices(self, groups: Iterable[str]) -> list[int]:
        return [index for group in groups for index in self.members[group]]
