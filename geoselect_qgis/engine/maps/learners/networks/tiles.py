"""Dense prediction, from numpy to numpy."""

from collections.abc import Callable

import torch

from ....arrays import Floats
from ...training.fits import Arrays
from ...training.scaling import Scaling
from .coverage import SIDE
from .cube import squashed
from .jobs import Architecture

PATCHES_AT_ONCE = 64

Mapper = Callable[[Floats, bool], Floats]


def on_tiles(kind: Architecture, weights: Arrays, scaling: Scaling, device: str) -> Mapper:
    """One network of every member, as a function from a tile in its own units to logits (member, row, column).

    It is also told whether the tile is separate patches.
    """
    members = [[dict(zip(weights, own, strict=True))] for own in zip(*weights.values(), strict=True)]
    networks = kind.load(members, torch.device(device))

    def logits(tile: Floats, separate: bool) -> Floats:
        scaled = squashed(tile, scaling, torch.device(device))
        if not separate:
            return networks.on_tile(scaled).cpu().numpy()
        patches = scaled.view(len(tile), SIDE, -1, SIDE).permute(1, 3, 2, 0)
        centres = torch.cat([networks.on_patches(each.contiguous()) for each in patches.split(PATCHES_AT_ONCE, 2)], 1)
        return centres.cpu().numpy().repeat(SIDE, 1)[:, None, : 1 - SIDE]

    return logits
