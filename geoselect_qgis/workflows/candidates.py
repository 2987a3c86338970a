"""What a search may choose among, from the user's names for groups and layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..engine.errors import InputError
from ..engine.evidence.layers import Layer, group_members
from ..engine.search.strategy import Costs, Space
from ..files.rasters.stack import Stack, group_name, matches
from .settings import Searching

MOST_CANDIDATES = 300


@dataclass(frozen=True)
class Candidates:
    layers: list[Layer]  # grouped as the search will choose them
    space: Space


def each_alone(layers: Sequence[Layer]) -> list[Layer]:
    return [Layer(layer.name, group_name(layer.name)) for layer in layers]


def candidates_of(stack: Stack, searching: Searching) -> Candidates:
    forced = _named(stack, searching.force_in)
    excluded = _named(stack, searching.force_out)
    if both := sorted(layer.name for layer in forced & excluded):
        raise InputError(f"'{both[0]}' is forced both in and out.")
    kept = [layer for layer in stack.layers if layer not in excluded]
    if not kept:
        raise InputError(f"Every layer of '{stack.name}' is forced out.")
    layers = each_alone(kept) if searching.single_layers else kept
    members = [[kept[index] for index in indices] for indices in group_members(layers).values()]
    if len(members) > MOST_CANDIDATES:
        raise InputError(f"'{stack.name}' has {len(members)} candidates, over the limit of {MOST_CANDIDATES}.")
    prices = _prices(stack, kept, searching.costs)
    cost = Costs(tuple(tuple(layer.group for layer in group) for group in members), prices)
    always = tuple(index for index, group in enumerate(members) if forced.intersection(group))
    return Candidates(layers, Space(len(members), cost, always))


def _named(stack: Stack, patterns: Sequence[str]) -> set[Layer]:
    named = set[Layer]()
    for pattern in patterns:
        found = {layer for layer in stack.layers if matches(pattern, layer.group) or matches(pattern, layer.name)}
        if not found:
            groups = ", ".join(list(group_members(stack.layers))[:20])
            raise InputError(f"'{stack.name}' has no group or layer '{pattern}', and its groups are {groups}.")
        named |= found
    return named


def _prices(stack: Stack, kept: Sequence[Layer], costs: Mapping[str, float]) -> dict[str, float]:
    prices: dict[str, float] = {}
    for pattern, price in costs.items():
        if not 0 <= price < float("inf"):
            raise InputError(f"The cost of '{pattern}' must be a number, zero or more.")
        prices = {layer.group: price for layer in _named(stack, [pattern])} | prices
    if prices and (unpriced := [layer.group for layer in kept if layer.group not in prices]):
        raise InputError(f"The group '{unpriced[0]}' has no cost, so give it one, or zero if it is free.")
    return prices
