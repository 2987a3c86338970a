"""What a recipe provides: a network, and the way to train it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from ....arrays import Floats, generator
from ....evidence.layers import Subset
from ....progress import Progress
from ...labelling.sampling import Sampler
from .cube import Cube

Weights = dict[str, Floats]

SAMPLES = 1950  # the paper's patches per epoch


@dataclass(frozen=True)
class Job:
    """One repeat, on one training ground, of the networks for all the cube's groups."""

    cube: Cube
    sampler: Sampler
    seed: int
    identity: tuple[object, ...]

    def random(self, *purpose: object) -> np.random.Generator:
        return generator(self.seed, *self.identity, *purpose)


class Networks(Protocol):
    """Trained networks on a device. Their logits come job by job, and within a job network by network."""

    def on_patches(self, patches: torch.Tensor) -> torch.Tensor:
        """From (row, column, cell, layer) to logits (network, cell)."""

    def on_tile(self, tile: torch.Tensor) -> torch.Tensor:
        """From (layer, row, column) with a halo to logits (network, row, column) without."""


class Recipe(Protocol):
    name: str
    epochs: int
    per_group: bool  # each group has a network of its own, so that all subsets share their fits

    def train(self, jobs: Sequence[Job], progress: Progress) -> list[list[Weights]]:
        """For each job, the weights of each of its networks."""

    def load(self, jobs: Sequence[Sequence[Weights]], device: torch.device) -> Networks:
        """Several jobs' networks for the same layers, in the form that `train` returns."""

    def shapes(self, layers: int) -> dict[str, tuple[int, ...]]:
        """The weights of a network that reads so many layers."""


def networks_of(recipe: Recipe, subset: Subset) -> list[Subset]:
    """The groups that each network reads. A subset's logit is the mean of these networks'."""
    return [(group,) for group in subset] if recipe.per_group else [subset]
