"""What an architecture is given to train on, and what it provides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from ....arrays import generator
from ....progress import Progress
from ...labelling.sampling import Sampler
from ...training.fits import Arrays
from .cube import Cube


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


class Architecture(Protocol):
    whole_patches: bool  # whether its networks keep to ground that their layers cover all round

    def train(self, jobs: Sequence[Job], epochs: int, progress: Progress) -> list[list[Arrays]]:
        """For each job, the weights of each of its networks."""

    def load(self, jobs: Sequence[Sequence[Arrays]], device: torch.device) -> Networks:
        """Several jobs' networks for the same layers, in the form that `train` returns."""

    def patch_dtype(self, device: torch.device) -> torch.dtype: ...

    def jobs_at_once(self, device: torch.device, cells: int, layers: int, groups: int) -> int: ...
