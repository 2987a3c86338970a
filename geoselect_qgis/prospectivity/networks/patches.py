"""Scaled evidence on the device, the patches that are cut from it, and what an architecture does with them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch

from ...core.arrays import Floats, Ints, generator, windows
from ...core.layers import Evidence, Subset
from ...core.progress import Progress
from ...search.learner import Arrays
from ..labels import REACH, Sampler
from ..scaling import Scaling
from ..tiles import mirrored
from .shapes import SIDE, patch_cover
from .tasks import Task

CHUNK_VALUES = 1_000_000  # scaled at once, which bounds the temporary arrays
LIMIT = 10  # robust standard deviations from the centre, at which values are clipped


def asinh_scaled(values: Floats, scaling: Scaling, device: torch.device) -> torch.Tensor:
    """Standardise (layer, row, column), clip it, and take the inverse hyperbolic sine (Burbidge et al., 1988).

    That is linear for ordinary values, and logarithmic for the long tails of assays. A missing value becomes zero,
    which is the layer's centre.
    """
    centres = torch.tensor(scaling.centres, device=device).view(-1, 1, 1)
    gains = torch.tensor(scaling.gains, device=device).view(-1, 1, 1)
    scaled = torch.sub(torch.from_numpy(values).to(device), centres, out=centres.new_empty(values.shape))
    scaled.mul_(gains)
    scaled.nan_to_num_(0)
    scaled.clamp_(-LIMIT, LIMIT)
    # log(x + sqrt(1 + x²)), since torch.asinh is not vectorised on the CPU and takes several times as long.
    root = torch.addcmul(scaled.new_ones(()), scaled, scaled).sqrt_()
    return root.add_(scaled).log_()


@dataclass(frozen=True)
class Cube:
    """Some groups of the evidence, scaled."""

    values: torch.Tensor  # (row, column, layer), with a mirrored halo of REACH cells, and the layers ordered by group
    cover: Floats  # (group, row, column), without a halo: the factor on a network's logit, from 0 to 1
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
        """Scale the groups' layers onto the device. `scaling` is of all the evidence's layers.

        With `whole_patches`, a group's cover fades where any of its layers has gaps in the patch. Without, it is 1
        wherever one of its layers has a value.
        """
        indices = evidence.indices(groups)
        _, height, width = evidence.values.shape
        values = torch.empty((height + 2 * REACH, width + 2 * REACH, len(indices)), dtype=dtype, device=device)
        strips = windows((height, width), max(1, CHUNK_VALUES // width // len(indices)), width)
        for (rows, _), _ in progress.each(strips):
            strip = asinh_scaled(evidence.values[indices, rows], scaling.select(indices), device)
            values[REACH + rows.start : REACH + rows.stop, REACH:-REACH] = strip.permute(1, 2, 0)
        _mirror_halo(values)
        _mirror_halo(values.transpose(0, 1))
        cover = np.empty((len(groups), height, width), np.float32)
        for index, group in enumerate(groups):
            cover[index] = _group_cover(evidence, group, scaling, whole_patches)
        return cls(values, cover, {group: len(evidence.members[group]) for group in groups})

    def layers_of(self, groups: Subset) -> list[int]:
        """Where the groups' layers lie along the last axis of `values`, in the order of `groups`."""
        owners = [group for group, size in self.sizes.items() for _ in range(size)]
        return [layer for group in groups for layer, owner in enumerate(owners) if owner == group]

    def corners(self, cells: Ints) -> torch.Tensor:
        """The flat index in `values` of the top left of each cell's patch, from (..., 2) as row and column."""
        return torch.from_numpy(cells[..., 0] * self.values.shape[1] + cells[..., 1]).to(self.values.device)

    @cached_property
    def offsets(self) -> torch.Tensor:
        """(row, column): the flat index of each cell of a patch, counted from its corner."""
        return self.corners(np.moveaxis(np.indices((SIDE, SIDE)), 0, -1))

    def patches(self, corners: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
        """Cut the patches at `corners` (cell,), into `out` if it is given.

        They are (row, column, cell, layer), in which order mixing layers and averaging rings are one product each.
        """
        index = (self.offsets[..., None] + corners).flatten()
        flat_out = None if out is None else out.flatten(0, 2)
        patches = torch.index_select(self.values.flatten(0, 1), 0, index, out=flat_out)
        return patches.view(SIDE, SIDE, len(corners), -1)


def _mirror_halo(values: torch.Tensor) -> None:
    """Fill the first and last REACH rows in place, as a tile's halo is filled at the edge of the grid."""
    size = len(values) - 2 * REACH
    rows, _ = mirrored(slice(0, size), size, REACH)
    source = torch.from_numpy(rows + REACH).to(values.device)
    values[:REACH] = values[source[:REACH]]
    values[-REACH:] = values[source[-REACH:]]


def _group_cover(evidence: Evidence, group: str, scaling: Scaling, whole_patches: bool) -> Floats | float:
    """(row, column), or one number for the whole grid. A layer without gain is not read, so its gaps do not count."""
    read = [layer for layer in evidence.members[group] if scaling.gains[layer]]
    if not any(evidence.has_gaps[layer] for layer in read):
        return 1.0 if read else 0.0
    gaps = np.array([np.isnan(evidence.values[layer]) for layer in read])
    if whole_patches:
        return patch_cover(np.pad(gaps.any(0), REACH, "reflect"))
    return np.asarray(~gaps.all(0), np.float32)


@dataclass(frozen=True)
class Job:
    """A task with its training data. The cube may also hold groups that only other jobs read."""

    task: Task
    cube: Cube
    sampler: Sampler
    seed: int

    def random(self, *purpose: object) -> np.random.Generator:
        """A random stream that depends only on the seed, the task and `purpose`."""
        return generator(self.seed, *self.task, *purpose)


class Networks(Protocol):
    """Trained networks on a device."""

    def on_patches(self, patches: torch.Tensor) -> torch.Tensor:
        """Logits (network, cell), from scaled patches (row, column, cell, layer) of `SIDE` cells a side."""

    def on_tile(self, tile: torch.Tensor) -> torch.Tensor:
        """Logits (network, row, column), from a scaled tile (layer, row, column) with a halo of `REACH` cells."""


class Architecture(Protocol):
    """A kind of network, with its way of training."""

    is_large: bool  # whether one fit is quicker on several of the CPU's cores

    def train(self, jobs: Sequence[Job], epochs: int, progress: Progress) -> list[Arrays]:
        """Train the jobs in one batch. Returns each one's weights."""

    def load(self, networks: Sequence[Arrays], device: torch.device) -> Networks:
        """Put weights on the device. They are in the form that `train` returns, and all read the same layers."""

    def patch_dtype(self, device: torch.device) -> torch.dtype:
        """The precision in which the cube is held."""

    def batch_key(self, task: Task) -> Hashable:
        """Tasks can share a batch only if their keys are equal."""

    def jobs_at_once(self, device: torch.device, cells: int, layers: int) -> int:
        """The most jobs for one batch, on a GPU, with a cube of so many cells and layers."""
