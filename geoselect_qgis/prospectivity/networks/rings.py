"""The default recipe's network, one for each group, and its training.

A 1 × 1 convolution mixes the group's layers into a few channels of *level*, and the magnitude of a 3 × 3 convolution
of those is their *texture*. Both are averaged on rings around the cell, and two dense layers give the logit. Rings
make a pattern's bearing all but irrelevant, which a few dozen deposits could never teach.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from scipy import ndimage, sparse
from torch.nn import functional

from ...core.arrays import Floats, Ints
from ...core.progress import Progress
from ..fits import Arrays
from ..labels import REACH, SAMPLES, camps
from .device import exact, patch_dtype
from .patches import Job
from .shapes import CHANNELS, FEATURES, LEVEL_RINGS, SIDE, TEXTURE_RINGS, Ring, ring_shapes

LEAK = 0.1

BATCH = 78
PEAK_RATE = 0.02
WARM_UP = 0.2  # of the steps
SITE_SPREAD = 0.4  # cells: enough for a site that is a little misplaced, and too little to smear a ring
LEVEL_NOISE = 0.5  # of a layer's spread: shifting whole patches stops a network knowing a camp by its exact values
CENTRING_STEPS = 12  # whose negatives show a network's logit on ordinary ground
RIDGE, LASSO = 0.1, 0.2  # against few camps these bite harder, and the lasso silences whole layers


class _RowSums:
    def __init__(self, matrix: Floats, device: torch.device) -> None:
        rows = sparse.csr_matrix(matrix)
        parts = (rows.indices, rows.indptr[:-1], rows.data)
        self._columns, self._starts, self._weights = (torch.tensor(part, device=device) for part in parts)

    def __call__(self, dense: torch.Tensor) -> torch.Tensor:
        rows = dense.detach().contiguous()
        return functional.embedding_bag(self._columns, rows, self._starts, mode="sum", per_sample_weights=self._weights)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: torch.Tensor, matrix: _RowSums, transposed: _RowSums) -> torch.Tensor:
        context.transposed = transposed
        return matrix(dense)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return context.transposed(gradients[0]), None, None


class SparseMatrix:
    def __init__(self, matrix: Floats, device: torch.device) -> None:
        self._ways = _RowSums(matrix, device), _RowSums(matrix.T, device)

    def __call__(self, dense: torch.Tensor) -> torch.Tensor:
        return _Product.apply(dense, *self._ways)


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


class RingArchitecture:
    whole_patches = True
    load = staticmethod(Rings.of)
    patch_dtype = staticmethod(patch_dtype)

    def jobs_at_once(self, device: torch.device, cells: int, layers: int, groups: int) -> int:
        """One job already fills a CPU's cache. A GPU takes as many as half of its free memory holds."""
        if device.type == "cpu":
            return 1
        values = cells * layers / 2 + BATCH * SIDE**2 * (2 * layers + 40 * groups) + 8000 * layers
        return max(1, int(torch.cuda.mem_get_info()[0] / 2 / (4 * values)))

    def train(self, jobs: Sequence[Job], epochs: int, progress: Progress) -> list[list[Arrays]]:
        device = jobs[0].cube.values.device
        steps = math.ceil(epochs * SAMPLES / BATCH)
        networks = Rings.of([[_initial(job, *group) for group in job.cube.sizes.items()] for job in jobs], device)
        cells = [_draw_cells(job, steps) for job in jobs]
        corners = [job.cube.corners(drawn) for job, drawn in zip(jobs, cells, strict=True)]

        def joined(arrays: Sequence[Floats]) -> torch.Tensor:
            return torch.tensor(np.stack(arrays), dtype=torch.float32, device=device)

        counted = joined([_sample_weights(job, drawn) for job, drawn in zip(jobs, cells, strict=True)])
        camp_counts = joined([_camp_counts(job) for job in jobs])
        shifts = torch.stack([_shifts(job, drawn) for job, drawn in zip(jobs, cells, strict=True)])
        positive = (torch.arange(BATCH, device=device) < BATCH // 2).float().expand(*camp_counts.shape, BATCH)
        patches = jobs[0].cube.values.new_empty((len(jobs), SIDE, SIDE, BATCH, sum(networks.sizes)))
        optimiser = _Adam(networks.tensors)
        with torch.enable_grad(), exact(device):
            for step in range(steps):
                progress.update(step / steps)
                for job, job_corners, out in zip(jobs, corners, patches, strict=True):
                    job.cube.patches(job_corners[step], out)
                logits = networks.on_batches(patches.add_(shifts[:, step, None, None]))
                loss = functional.binary_cross_entropy_with_logits(
                    logits, positive, counted[:, :, step], reduction="sum"
                )
                (loss / BATCH + _penalty(networks, camp_counts)).backward()
                optimiser.step(_rate((step + 0.5) / steps))
        # Ordinary ground gets a logit of zero, as a gap does, or the outline would show as a step.
        totals = torch.zeros_like(camp_counts)
        negatives = counted[:, :, -CENTRING_STEPS:] * (1 - positive[:, :, None])
        with torch.no_grad(), exact(device):
            for step in range(-negatives.shape[2], 0):
                for job, job_corners, out in zip(jobs, corners, patches, strict=True):
                    job.cube.patches(job_corners[step], out)
                totals += (networks.on_batches(patches) * negatives[:, :, step]).sum(2)
        networks.tensors["output_bias"].detach().sub_((totals / negatives.sum((2, 3)).clamp(min=1e-9))[..., None, None])
        # A group that covers only one class of the training ground can have learnt nothing, and stays neutral.
        for name in ("output", "output_bias"):
            networks.tensors[name].detach().mul_((counted.sum((2, 3)) > 0)[..., None, None])
        return networks.weights()


def _initial(job: Job, group: str, layers: int) -> Arrays:
    rng = job.random("weights", group)
    shapes = ring_shapes(layers)
    spreads = {"mix": 0.3 * layers**-0.25, "texture": 0.6, "hidden": shapes["hidden"][1] ** -0.5, "output": 0.1}
    weights: Arrays = {name: rng.normal(0, spreads.get(name, 0), shape) for name, shape in shapes.items()}
    weights["texture"] -= weights["texture"].mean((1, 2), keepdims=True)
    return weights


def _draw_cells(job: Job, steps: int) -> Ints:
    """(step, cell, 2), with the positives first in each step. Every step meets fresh negatives."""
    rng = job.random("cells")
    count = steps * BATCH // 2
    positives = job.sampler.near_sites(count, SITE_SPREAD, rng, reweigh_camps=True)
    negatives = job.sampler.negatives(count, rng)
    return np.concatenate([cells.reshape(steps, -1, 2) for cells in (positives, negatives)], 1)


def _sample_weights(job: Job, cells: Ints) -> Floats:
    """(group, step, cell). Classes balance within each group's coverage, so that a survey's outline tells nothing."""
    cover = job.cube.cover[:, cells[..., 0], cells[..., 1]].reshape(len(job.cube.cover), len(cells), 2, -1)
    shares = cover.mean((1, 3), keepdims=True)
    return (cover / shares.clip(min=1e-9) * (shares.min(2, keepdims=True) > 0)).reshape(len(cover), len(cells), -1)


def _camp_counts(job: Job) -> Floats:
    camp = camps(job.sampler.sites, REACH)
    rows, columns = job.sampler.sites.cells
    return np.array([max(1, len(np.unique(camp[own > 0]))) for own in job.cube.cover[:, rows, columns]], float)


def _shifts(job: Job, cells: Ints) -> torch.Tensor:
    """(step, cell, layer). A layer's spread is taken on the negatives, which are training ground."""
    rows, columns = torch.from_numpy(cells[:, BATCH // 2 :].reshape(-1, 2).T + REACH).to(job.cube.values.device)
    spreads = job.cube.values[rows, columns].float().std(0)
    noise = [
        job.random("shifts", group).standard_normal((*cells.shape[:2], layers), np.float32)
        for group, layers in job.cube.sizes.items()
    ]
    return torch.from_numpy(np.concatenate(noise, 2)).to(spreads.device) * spreads * LEVEL_NOISE


def _penalty(networks: Rings, camp_counts: torch.Tensor) -> torch.Tensor:
    tensors = networks.tensors
    sizes = networks.membership.sum(0)
    per_layer = tensors["mix"].square().sum(2)
    squares = (per_layer[..., None] * networks.membership).sum(1) * sizes.sqrt()
    squares = squares + tensors["hidden"].square().sum((2, 3)) + tensors["output"].square().sum((2, 3))
    lengths = ((per_layer[..., None] + 1e-8).sqrt() * networks.membership).sum(1) * sizes**0.25
    return (RIDGE * squares / camp_counts + LASSO * lengths / camp_counts.sqrt()).sum()


def _rate(done: float) -> float:
    """One cycle: up to the peak, then down to nothing."""
    phase = 1 - done / WARM_UP if done < WARM_UP else (done - WARM_UP) / (1 - WARM_UP)
    return PEAK_RATE * (1 + math.cos(math.pi * phase)) / 2


class _Adam:
    """Adam over one flat buffer. Importing torch.optim's takes longer than a fit, and cannot be cancelled."""

    def __init__(self, tensors: dict[str, torch.Tensor]) -> None:
        self.values = torch.cat([tensor.flatten() for tensor in tensors.values()])
        self.gradients, self.mean, self.square = torch.zeros((3, len(self.values)), device=self.values.device)
        self.steps = 0
        sizes = [tensor.numel() for tensor in tensors.values()]
        for name, value, gradient in zip(tensors, self.values.split(sizes), self.gradients.split(sizes), strict=True):
            tensors[name] = value.view_as(tensors[name]).detach().requires_grad_()
            tensors[name].grad = gradient.view_as(tensors[name])

    def step(self, rate: float) -> None:
        self.steps += 1
        self.mean.lerp_(self.gradients, 0.1)
        self.square.lerp_(self.gradients.square(), 0.001)
        scale = (self.square / (1 - 0.999**self.steps)).sqrt_().add_(1e-8)
        self.values.addcdiv_(self.mean, scale, value=-rate / (1 - 0.9**self.steps))
        self.gradients.zero_()
