"""What a search may choose among, from the user's names for groups and layers."""

from collections.abc import Iterable, Mapping, Sequence

from ..engine.errors import InputError
from ..engine.evidence.layers import Layer, Subset, group_members
from ..engine.search.strategy import Costs, Space
from ..files.rasters.stack import Stack, group_name, matches
from .settings import Searching

MOST_CANDIDATES = 300


def in_order(layers: Iterable[Layer], single_layers: bool) -> list[Layer]:
    """Grouped as a search chooses them, and sorted by name, so that no result depends on the order of the inputs."""
    return sorted(
        _regrouped(layers, single_layers), key=lambda layer: (layer.group.casefold(), layer.group, layer.name)
    )


def listing(stack: Stack, single_layers: bool) -> Subset:
    """The groups in the stack's own order, in which results name them."""
    return tuple(group_members(_regrouped(stack.layers, single_layers)))


def _regrouped(layers: Iterable[Layer], single_layers: bool) -> list[Layer]:
    return [Layer(layer.name, group_name(layer.name)) if single_layers else layer for layer in layers]


def forced_layers(stack: Stack, patterns: Sequence[str]) -> set[str]:
    return {layer.name for layer in _named(stack, patterns)}


def candidate_layers(stack: Stack, searching: Searching) -> list[Layer]:
    excluded = forced_layers(stack, searching.force_out)
    if both := sorted(forced_layers(stack, searching.force_in) & excluded):
        raise InputError(f"'{both[0]}' is forced both in and out.")
    kept = [layer for layer in stack.layers if layer.name not in excluded]
    if not kept:
        raise InputError(f"Every layer of '{stack.name}' is forced out.")
    return in_order(kept, searching.single_layers)


def space_of(stack: Stack, layers: Sequence[Layer], searching: Searching) -> Space:
    """Its candidates are the groups of `layers`, priced by their groups in the stack."""
    in_stack = {layer.name: layer for layer in stack.layers}
    kept = [in_stack[layer.name] for layer in layers]
    members = [[kept[index] for index in indices] for indices in group_members(layers).values()]
    if len(members) > MOST_CANDIDATES:
        raise InputError(f"'{stack.name}' has {len(members)} candidates, over the limit of {MOST_CANDIDATES}.")
    prices = _prices(stack, kept, searching.costs)
    cost = Costs(tuple(tuple(layer.group for layer in group) for group in members), prices)
    forced = _named(stack, searching.force_in)
    return Space(len(members), cost, tuple(index for index, group in enumerate(members) if forced.intersection(group)))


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
