"""A small convolutional network for each group. All subsets share their fits, and no group can drown another."""

import numpy as np

from ...arrays import Floats, Mask
from ...evidence.layers import Subset
from ..tiles import Tile
from .convolutional import ConvolutionalLearner
from .networks.shapes import ring_shapes


class RingNetworks(ConvolutionalLearner):
    name = "networks"
    title = "the networks alone, on all layers"
    share = 0  # they add nothing on most real ground, and much where the signal is a shape
    architecture = "ring_training:RingArchitecture"
    shapes = staticmethod(ring_shapes)

    @staticmethod
    def networks_of(subset: Subset) -> list[Subset]:
        return [(group,) for group in subset]

    def attribute(self, tile: Tile, wanted: Mask) -> Floats:
        """The networks add up, so a group's part is its own network's."""
        return np.array([logits.mean(0) for logits in self.network_logits(tile)]) / len(self.spans)
