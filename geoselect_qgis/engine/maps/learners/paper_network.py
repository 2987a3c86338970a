"""The paper's network, which reads all of a subset's layers."""

from ...evidence.layers import Subset
from .convolutional import ConvolutionalLearner
from .networks.shapes import paper_shapes


class PaperNetwork(ConvolutionalLearner):
    name = "paper"
    draws_travel_together = False  # each takes minutes
    architecture = "paper:PaperArchitecture"
    shapes = staticmethod(paper_shapes)

    @staticmethod
    def networks_of(subset: Subset) -> list[Subset]:
        return [subset]
