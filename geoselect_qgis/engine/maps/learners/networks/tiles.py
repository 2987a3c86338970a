"""Dense prediction, from numpy to numpy."""

from collections.abc import Callable

import torch

from ....arrays import Floats
from ...training.fits import Arrays
from ...training.scaling import Scaling
from .cube import squashed
from .jobs import Architecture


def on_tiles(kind: Architecture, weights: Arrays, scaling: Scaling, device: str) -> Callable[[Floats], Floats]:
    """One network of every member, as a function from a tile in its own units to logits (member, row, column)."""
    members = [[dict(zip(weights, own, strict=True))] for own in zip(*weights.values(), strict=True)]
    networks = kind.load(members, torch.device(device))
    return lambda tile: networks.on_tile(squashed(tile, scaling, torch.device(device))).cpu().numpy()
