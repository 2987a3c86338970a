"""The paper's recipe (Table A1): one network over all of a subset's layers.

The paper gives no layer order, so "depth 5, FC depth 2" is read as three convolutions and two dense layers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from ....progress import Progress
from ...patches import PATCH_CELLS
from .architecture import SAMPLES, Job, Weights
from .device import exact

MAPS, DENSE, KERNEL, LEAK = 64, 16, 3, 0.1
DROPOUT, RATE, BATCH = 0.1, 1e-4, 32

Tensors = dict[str, torch.Tensor]


def _logits(tensors: Tensors, image: torch.Tensor, dense: bool, kept: torch.Tensor | None = None) -> torch.Tensor:
    """Dense, the pooling keeps every cell and later layers dilate instead, which gives each patch's answer."""

    def layer(name: str, planes: torch.Tensor, dilation: int = 1) -> torch.Tensor:
        return functional.conv2d(planes, tensors[name], tensors[f"{name}_bias"], dilation=dilation)

    planes = functional.max_pool2d(functional.leaky_relu(layer("first", image), LEAK), 2, 1 if dense else 2)
    for name in ("second", "third", "dense"):
        planes = functional.leaky_relu(layer(name, planes, 2 if dense else 1), LEAK)
    return layer("output", planes if kept is None else planes * kept)[:, 0]


def _image(patches: torch.Tensor) -> torch.Tensor:
    return patches[:PATCH_CELLS, :PATCH_CELLS].permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)


@dataclass(frozen=True)
class PaperNetworks:
    each: list[Tensors]

    def on_patches(self, patches: torch.Tensor) -> torch.Tensor:
        with exact(patches.device):
            return torch.stack([_logits(tensors, _image(patches), dense=False).flatten() for tensors in self.each])

    def on_tile(self, tile: torch.Tensor) -> torch.Tensor:
        image = tile[None, :, :-1, :-1].contiguous(memory_format=torch.channels_last)
        with exact(tile.device):
            return torch.cat([_logits(tensors, image, dense=True) for tensors in self.each])


@dataclass
class PaperRecipe:
    epochs: int = 100
    name: str = "paper"
    per_group: bool = False

    def shapes(self, layers: int) -> dict[str, tuple[int, ...]]:
        kernels = {
            "first": (MAPS, layers, KERNEL, KERNEL),
            "second": (MAPS, MAPS, KERNEL, KERNEL),
            "third": (MAPS, MAPS, KERNEL, KERNEL),
            "dense": (DENSE, MAPS, 3, 3),  # all that is left of the patch
            "output": (1, DENSE, 1, 1),
        }
        return {**kernels, **{f"{name}_bias": shape[:1] for name, shape in kernels.items()}}

    def load(self, jobs: Sequence[Sequence[Weights]], device: torch.device) -> PaperNetworks:
        return PaperNetworks(
            [{name: torch.tensor(only[name], dtype=torch.float32, device=device) for name in only} for (only,) in jobs]
        )

    def train(self, jobs: Sequence[Job], progress: Progress) -> list[list[Weights]]:
        return [[self._train(job, part)] for job, part in progress.each(jobs)]

    def _train(self, job: Job, progress: Progress) -> Weights:
        rng, device = job.random(tuple(job.cube.sizes)), job.cube.values.device
        shapes = self.shapes(job.cube.values.shape[2])
        bounds = {name: math.prod(shapes[name.removesuffix("_bias")][1:]) ** -0.5 for name in shapes}
        initial = {name: rng.uniform(-1, 1, shapes[name]) * bounds[name] for name in shapes}
        (tensors,) = self.load([[initial]], device).each
        optimiser = torch.optim.Adam([tensor.requires_grad_() for tensor in tensors.values()], RATE)
        cells = np.concatenate([job.sampler.positives(SAMPLES // 2, rng), job.sampler.negatives(SAMPLES // 2, rng)])
        corners, positive = job.cube.corners(cells), (torch.arange(SAMPLES, device=device) < SAMPLES // 2).float()
        with torch.enable_grad(), exact(device):
            for _, epoch in progress.each(range(self.epochs)):
                order = torch.from_numpy(rng.permutation(SAMPLES)).to(device)
                kept = torch.from_numpy(rng.random((SAMPLES, DENSE, 1, 1)) > DROPOUT).to(device) / (1 - DROPOUT)
                for batch, _ in epoch.each(order.split(BATCH)):
                    logits = _logits(tensors, _image(job.cube.patches(corners[batch])), False, kept[batch]).flatten()
                    optimiser.zero_grad()
                    functional.binary_cross_entropy_with_logits(logits, positive[batch]).backward()
                    optimiser.step()
        return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
