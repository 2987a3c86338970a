"""The patches that networks read, and what every architecture provides."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch

from ...core.arrays import Floats, Ints, generator, windows
from ...core.layers import Evidence, Subset
from ...core.progress import Progress
from ..features import Scaling
from ..fits import Arrays
from ..labels import REACH, Sampler
from ..tiles import mirrored
from .shapes import SIDE, patch_cover

CHUNK_VALUES = 1_000_000
LIMIT = 10  # spreads from the centre


def squashed(values: Floats, scaling: Scaling, device: torch.device) -> torch.Tensor:
    """From (layer, row, column), by asinh: linear for ordinary values, and logarithmic for the long tails of assays.

    A missing value becomes zero, the centre.
    """
    centres, gains = (torch.tensor(part, device=device).view(-1, 1, 1) for part in (scaling.centres, scaling.gains))
    scaled = torch.sub(torch.from_numpy(values).to(device), centres, out=centres.new_empty(values.shape))
    scaled.mul_(gains).nan_to_num_(0).clamp_(-LIMIT, LIMIT)
    # torch.asinh is not vectorised on the CPU, and takes several times as long.
    return torch.addcmul(scaled.new_ones(()), scaled, scaled).sqrt_().add_(scaled).log_()


@dataclass(frozen=True)
class Cube:
    values: torch.Tensor  # (row, column, layer), with a halo, and the layers ordered by group
    cover: Floats  # (group, row, column): how far a network may speak, from 0 to 1
    sizes: dict[str, int]  # layers in each group

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        groups: Subset,
        scaling: Scaling,
        device: torch.device,
        progress: Progress,
        dtype: torch.dtype = torch.float32,
        whole_patches: bool = False,
    ) -> "Cube":
        indices = evidence.indices(groups)
        _, height, width = evidence.values.shape
        values = torch.empty((height + 2 * REACH, width + 2 * REACH, len(indices)), dtype=dtype, device=device)
        strips = windows((height, width), max(1, CHUNK_VALUES // width // len(indices)), width)
        for (rows, _), _ in progress.each(strips):
            strip = squashed(evidence.values[indices, rows], scaling.of(indices), device)
            values[REACH + rows.start : REACH + rows.stop, REACH:-REACH] = strip.permute(1, 2, 0)
        for view, size in ((values, height), (values.transpose(0, 1), width)):
            source = torch.from_numpy(mirrored(slice(0, size), size, REACH)[0] + REACH).to(device)
            view[:REACH] = view[source[:REACH]]
            view[-REACH:] = view[source[-REACH:]]
        cover = np.zeros((len(groups), height, width), np.float32)
        for group, own in zip(groups, cover, strict=True):
            read = [layer for layer in evidence.members[group] if scaling.gains[layer]]
            if not any(evidence.has_gaps[layer] for layer in read):
                own[:] = bool(read)
                continue
            gaps = np.array([np.isnan(evidence.values[layer]) for layer in read])
            own[:] = patch_cover(np.pad(gaps.any(0), REACH, "reflect")) if whole_patches else ~gaps.all(0)
        return cls(values, cover, {group: len(evidence.members[group]) for group in groups})

    def corners(self, cells: Ints) -> torch.Tensor:
        """Where each cell's patch starts, for `patches`."""
        return torch.from_numpy(cells[..., 0] * self.values.shape[1] + cells[..., 1]).to(self.values.device)

    @cached_property
    def _offsets(self) -> torch.Tensor:
        return self.corners(np.moveaxis(np.indices((SIDE, SIDE, 1))[:2], 0, -1))

    def patches(self, corners: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
        """(row, column, cell, layer), an order in which mixing layers and averaging rings are one product each."""
        index = (self._offsets + corners).flatten()
        found = torch.index_select(self.values.flatten(0, 1), 0, index, out=None if out is None else out.flatten(0, 2))
        return found.view(SIDE, SIDE, len(corners), -1)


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
