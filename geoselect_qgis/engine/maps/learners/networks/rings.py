"""The fast recipe's network, one for each group.

A 1 × 1 convolution mixes the group's layers into a few channels of *level*, and the magnitude of a 3 × 3 convolution
of those is their *texture*. Both are averaged on rings around the cell, and two dense layers give the logit. Rings
make a pattern's bearing all but irrelevant, which a few dozen deposits could never teach.
"""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from ...patches import REACH
from ...training.device import exact
from ...training.fits import Arrays
from .coverage import SIDE
from .shapes import CHANNELS, FEATURES, LEVEL_RINGS, TEXTURE_RINGS, Ring
from .sparse import SparseMatrix

LEAK = 0.1


@cache
def _ring_means(device: torch.device) -> tuple[SparseMatrix, SparseMatrix]:
    """The rings as matrices that average a flattened patch of level, and of texture."""
    kernels = np.zeros((FEATURES, SIDE, SIDE), np.float32)
    kernels[0, REACH, REACH] = 1
    for kernel, ring in zip(kernels[1:], LEVEL_RINGS + TEXTURE_RINGS, strict=True):
        kernel[tuple(np.transpose(ring) + REACH)] = 1 / (9 * len(ring))
        kernel[:] = ndimage.convolve(kernel, np.ones((3, 3)), mode="constant")
    level, texture = np.split(kernels, [1 + len(LEVEL_RINGS)])
    texture = texture[:, 1:-1, 1:-1]
    return SparseMatrix(level.reshape(len(level), -1), device), SparseMatrix(texture.reshape(len(texture), -1), device)


class Rings:
    """The networks of several groups side by side, for each of several jobs. Every tensor starts with the job."""

    def __init__(self, tensors: dict[str, torch.Tensor], sizes: Sequence[int]) -> None:
        self.tensors = tensors
        self.sizes = list(sizes)
        self.membership = torch.eye(len(sizes)).repeat_interleave(torch.tensor(sizes), 0).to(tensors["mix"].device)

    @classmethod
    def of(cls, jobs: Sequence[Sequence[Arrays]], device: torch.device) -> "Rings":
        tensors = {}
        for name in jobs[0][0]:
            join = np.concatenate if name == "mix" else np.stack
            joined = np.stack([join([network[name] for network in networks]) for networks in jobs])
            tensors[name] = torch.tensor(joined, dtype=torch.float32, device=device)
        return cls(tensors, [len(network["mix"]) for network in jobs[0]])

    def weights(self) -> list[list[Arrays]]:
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in self.tensors.items()}
        mixes = np.split(arrays.pop("mix"), np.cumsum(self.sizes)[:-1], axis=1)
        return [
            [{"mix": mix[job]} | {name: arrays[name][job, group] for name in arrays} for group, mix in enumerate(mixes)]
            for job in range(len(mixes[0]))
        ]

    def _mixing(self) -> torch.Tensor:
        """(job, layer, channel), and zero from a layer to another group's channels."""
        return (self.tensors["mix"][:, :, None] * self.membership[:, :, None]).flatten(2)

    def on_batches(self, patches: torch.Tensor) -> torch.Tensor:
        """From (job, row, column, cell, layer) to (job, group, cell)."""
        jobs, _, _, cells, _ = patches.shape
        tensors = self.tensors
        # Every channel of every patch becomes a channel of one image, which the convolution keeps apart.
        level = _mix(patches, self._mixing()).permute(1, 2, 0, 3, 4).reshape(1, SIDE, SIDE, -1)
        kernels, bias = (
            tensors[name][:, None].expand(-1, cells, *tensors[name].shape[1:]).flatten(0, 3)
            for name in ("texture", "texture_bias")
        )
        # On CUDA, channels last would go to cuDNN, which is not made for a hundred thousand groups.
        image = level.permute(0, 3, 1, 2).contiguous() if level.is_cuda else level.permute(0, 3, 1, 2)
        texture = functional.conv2d(image, kernels[:, None], bias, groups=len(bias))
        both = (level, texture.permute(0, 2, 3, 1).abs())
        means = [rings(planes.flatten(0, 2)) for rings, planes in zip(_ring_means(level.device), both, strict=True)]
        features = torch.cat(means).view(FEATURES, jobs, cells, -1, CHANNELS).permute(1, 3, 0, 4, 2)
        features = features.reshape(jobs, len(self.sizes), 1, -1, cells)
        hidden = functional.leaky_relu((tensors["hidden"][..., None] * features).sum(3) + tensors["hidden_bias"], LEAK)
        return (tensors["output"].transpose(2, 3) * hidden).sum(2) + tensors["output_bias"][:, :, 0]

    def on_patches(self, patches: torch.Tensor) -> torch.Tensor:
        with exact(patches.device):
            return self.on_batches(patches.expand(len(self.tensors["mix"]), *patches.shape)).flatten(0, 1)

    @cached_property
    def _tile_kernels(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The mixing, hidden and output layers as convolutions, laid out once for all tiles."""
        mixing = self._mixing().transpose(1, 2).flatten(0, 1)[:, :, None, None]
        sizes = mixing.new_tensor([1] + [9 * len(ring) for ring in LEVEL_RINGS + TEXTURE_RINGS])
        hidden = (self.tensors["hidden"].view(-1, FEATURES, CHANNELS, 1) / sizes[:, None, None]).transpose(1, 2)
        # As one dense kernel, mostly zeros, the last is quicker than as a group for each network.
        output = torch.block_diag(*self.tensors["output"].flatten(0, 1))[:, :, None, None]
        # torch misreads a grouped kernel that is not contiguous.
        return mixing.contiguous(), hidden.contiguous(), output

    def on_tile(self, tile: torch.Tensor) -> torch.Tensor:
        _, hidden, output = self._tile_kernels
        _, height, width = tile.shape
        with exact(tile.device):
            features = self._tile_features(tile)[None].permute(0, 3, 1, 2)
            planes = functional.conv2d(features, hidden, self.tensors["hidden_bias"].flatten(), groups=len(output))
            planes = functional.leaky_relu_(planes, LEAK)
            logits = functional.conv2d(planes, output, self.tensors["output_bias"].flatten()).view(len(output), -1)
        strides = (logits.stride(0), width * logits.stride(1), logits.stride(1))
        return logits.as_strided((len(output), height - 2 * REACH, width - 2 * REACH), strides)

    def _tile_features(self, tile: torch.Tensor) -> torch.Tensor:
        """Ring sums, as (feature, cell, channel). Cells stay in one run, so that a neighbour is a plain shift."""
        _, height, width = tile.shape
        first = REACH * width + REACH
        count = height * width - 2 * first
        level = functional.conv2d(_channels_last(tile[None]), self._tile_kernels[0])
        kernels = self.tensors["texture"].view(-1, 1, 3, 3)
        bias = self.tensors["texture_bias"].flatten()
        texture = functional.conv2d(_channels_last(level), kernels, bias, padding=1, groups=len(bias)).abs_()
        level, texture = (image.permute(0, 2, 3, 1).reshape(height * width, -1) for image in (level, texture))
        features = level.new_empty((FEATURES, count, len(bias)))
        features[0] = level[first : first + count]
        of_level, of_texture = features[1:].split([len(LEVEL_RINGS), len(TEXTURE_RINGS)])
        _sum_rings(level, LEVEL_RINGS, width, of_level)
        _sum_rings(texture, TEXTURE_RINGS, width, of_texture)
        return features


def _mix(patches: torch.Tensor, mixing: torch.Tensor) -> torch.Tensor:
    """Each job's layers into its channels, along the last axis."""
    if patches.is_cuda:
        return torch.bmm(patches.flatten(1, 3), mixing.to(patches.dtype)).float().view(*patches.shape[:-1], -1)
    mixed = [
        functional.conv2d(image.permute(0, 3, 1, 2), matrix.T[:, :, None, None]).permute(0, 2, 3, 1)
        for image, matrix in zip(patches, mixing, strict=True)
    ]
    return mixed[0][None] if len(mixed) == 1 else torch.stack(mixed)


def _channels_last(image: torch.Tensor) -> torch.Tensor:
    return image.contiguous(memory_format=torch.channels_last)


def _sum_rings(planes: torch.Tensor, rings: tuple[Ring, ...], width: int, out: torch.Tensor) -> None:
    """Overwrites `planes`. It and one scratch buffer take turns, so that the work stays in the cache."""
    scratch = torch.add(planes[:-2], planes[1:-1]).add_(planes[2:])
    blocks = torch.add(scratch[: -2 * width], scratch[width:-width], out=planes[: -2 * width - 2])
    blocks.add_(scratch[2 * width :])
    edge = REACH - 1
    count = out.shape[1]
    run = count + 2 * edge * width
    sums = out.unbind()
    started = set[int]()
    for x, rows_of_rings in _by_column(rings).items():
        # Every ring is its own mirror image, so columns to the left and right are summed once for all of them.
        columns = blocks.narrow(0, edge + x, run)
        if x:
            columns = torch.add(columns, blocks.narrow(0, edge - x, run), out=scratch[:run])
        for index, rows in rows_of_rings.items():
            parts = [columns.narrow(0, (edge + y) * width, count) for y in rows]
            if index not in started:
                started.add(index)
                torch.add(parts.pop(), parts.pop(), out=sums[index]) if parts[1:] else sums[index].copy_(parts.pop())
            for part in parts:
                sums[index].add_(part)


@cache
def _by_column(rings: tuple[Ring, ...]) -> dict[int, dict[int, list[int]]]:
    """For each column from the centre rightwards, the rows in it of each ring."""
    columns: dict[int, dict[int, list[int]]] = {}
    for index, ring in enumerate(rings):
        for y, x in ring:
            if x >= 0:
                columns.setdefault(x, {}).setdefault(index, []).append(y)
    return columns
