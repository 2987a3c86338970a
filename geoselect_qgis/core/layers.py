"""Evidence layers in their groups, and the indicator layers of a categorical map."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from .arrays import Floats, Mask

Subset = tuple[str, ...]  # group names, in the stack's order

Class = TypeVar("Class")

RARE_SHARE = 0.001
MOST_CLASSES = 100
POOLED = "other"
LEAST_PLATEAU = 0.1  # of the cells that are not at the commoner end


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


def common_classes(cell_counts: Mapping[Class, int]) -> list[Class]:
    """The classes that stand alone, in their given order. The rest are pooled, unless that would be just one."""
    least = RARE_SHARE * sum(cell_counts.values())
    largest = sorted(cell_counts, key=lambda name: -cell_counts[name])[:MOST_CLASSES]
    kept = {name for name in largest if cell_counts[name] >= least}
    return [name for name in cell_counts if name in kept or len(kept) == len(cell_counts) - 1]


def is_indicator(values: Floats) -> bool:
    """Whether some known values are those of a class, in any unit. Resampled, one has fractions along its contacts.

    A density is mostly at its lowest too, but has no plateau at its highest.
    """
    margin = 1e-5 * np.ptp(values)
    lowest = np.mean(values <= values.min() + margin)
    highest = np.mean(values >= values.max() - margin)
    return bool(lowest + highest > 0.5 and min(lowest, highest) >= LEAST_PLATEAU * (1 - max(lowest, highest)))


def indicators(codes: Floats, kept: Sequence[float], pooled: bool) -> Iterator[Floats]:
    """A layer of ones and zeros for each kept code, and if `pooled`, one for all the others."""
    zeros = np.where(np.isnan(codes), np.float32("nan"), np.float32(0))
    for code in kept:
        yield zeros + (codes == code)
    if pooled:
        yield zeros + ~np.isin(codes, kept)
