"""The paper's recipe (Table A1): one network over all of a subset's layers.

The paper gives no layer order, so "depth 5, FC depth 2" is read as three convolutions and two dense layers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from ...core.progress import Progress
from ..fits import Arrays
from ..labels import PATCH_CELLS, SAMPLES
from .device import exact
from .patches import Job
from .shapes import DENSE, paper_shapes

LEAK = 0.1
DROPOUT = 0.1
RATE = 1e-4
BATCH = 32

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


class PaperArchitecture:
    whole_patches = False

    def load(self, jobs: Sequence[Sequence[Arrays]], device: torch.device) -> PaperNetworks:
        return PaperNetworks(
            [{name: torch.tensor(only[name], dtype=torch.float32, device=device) for name in only} for (only,) in jobs]
        )

    def patch_dtype(self, device: torch.device) -> torch.dtype:
        return torch.float32

    def jobs_at_once(self, device: torch.device, cells: int, layers: int, groups: int) -> int:
        return 1

    def train(self, jobs: Sequence[Job], epochs: int, progress: Progress) -> list[list[Arrays]]:
        return [[self._train(job, epochs, part)] for job, part in progress.each(jobs)]

    def _train(self, job: Job, epochs: int, progress: Progress) -> Arrays:
        rng = job.random(tuple(job.cube.sizes))
        device = job.cube.values.device
        shapes = paper_shapes(job.cube.values.shape[2])
        bounds = {name: math.prod(shapes[name.removesuffix("_bias")][1:]) ** -0.5 for name in shapes}
        initial = {name: rng.uniform(-1, 1, shapes[name]) * bounds[name] for name in shapes}
        (tensors,) = self.load([[initial]], device).each
        optimiser = torch.optim.Adam([tensor.requires_grad_() for tensor in tensors.values()], RATE)
        cells = np.concatenate([job.sampler.positives(SAMPLES // 2, rng), job.sampler.negatives(SAMPLES // 2, rng)])
        corners = job.cube.corners(cells)
        positive = (torch.arange(SAMPLES, device=device) < SAMPLES // 2).float()
        with torch.enable_grad(), exact(device):
            for _, epoch in progress.each(range(epochs)):
                order = torch.from_numpy(rng.permutation(SAMPLES)).to(device)
                kept = torch.from_numpy(rng.random((SAMPLES, DENSE, 1, 1)) > DROPOUT).to(device) / (1 - DROPOUT)
                for batch, _ in epoch.each(order.split(BATCH)):
                    logits = _logits(tensors, _image(job.cube.patches(corners[batch])), False, kept[batch]).flatten()
                    optimiser.zero_grad()
                    functional.binary_cross_entropy_with_logits(logits, positive[batch]).backward()
                    optimiser.step()
        return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
