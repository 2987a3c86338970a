"""The fast recipe's network, which reads one group of layers, and its training.

A pointwise (1 × 1) convolution mixes the group's layers into a few channels of *level*. The magnitude of a depthwise
3 × 3 convolution of those is their *texture*. Both are averaged on concentric rings around the cell, and two dense
layers give the logit. The averaging makes the network nearly invariant to rotation, which a few dozen deposits could
never teach it.
"""

import math
from collections.abc import Hashable, Sequence
from functools import cache, cached_property

import numpy as np
import torch
from torch.nn import functional

from ...core.arrays import Floats, Ints
from ...core.progress import Progress
from ...search.learner import Arrays
from ..labels import REACH, SAMPLES, camps
from .operations import SparseMatrix, depthwise_convolution, exact, has_onednn, patch_dtype
from .patches import Job
from .shapes import CHANNELS, FEATURES, LEVEL_RINGS, SIDE, TEXTURE_RINGS, Ring, ring_kernels, ring_shapes
from .tasks import Task

NEGATIVE_SLOPE = 0.1  # of the leaky ReLU
BATCH = 78  # patches in a mini-batch, of which the first half are positives
PEAK_LEARNING_RATE = 0.02
WARM_UP = 0.2  # of the steps
SITE_JITTER = 0.4  # cells: enough for a site that is a little misplaced, and too little to smear a ring
LEVEL_JITTER = 0.5  # of a layer's standard deviation: it stops a network knowing a camp by its exact values
CENTRING_STEPS = 12  # whose negatives show a network's logit on ordinary ground
RIDGE = 0.1  # the strength of the L2 penalty
GROUP_LASSO = 0.2  # the strength of the penalty that drops whole layers


@cache
def _ring_means(device: torch.device) -> tuple[SparseMatrix, SparseMatrix]:
    """The rings as matrices that average a flattened patch of level, and of texture."""
    level, texture = ring_kernels()
    texture = texture[:, 1:-1, 1:-1]  # its convolution has no padding
    return SparseMatrix(level.reshape(len(level), -1), device), SparseMatrix(texture.reshape(len(texture), -1), device)


class Rings:
    """Networks that read the same layers. See `Networks`. The tensors are those of `ring_shapes`, after the network."""

    def __init__(self, networks: Sequence[Arrays], device: torch.device) -> None:
        self.tensors = {name: _stacked([network[name] for network in networks], device) for name in networks[0]}

    def weights(self) -> list[Arrays]:
        """Each network's weights, as it was made from."""
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in self.tensors.items()}
        return [dict(zip(arrays, own, strict=True)) for own in zip(*arrays.values(), strict=True)]

    def on_batches(self, patches: torch.Tensor) -> torch.Tensor:
        """Logits (network, cell), from each network's own scaled patches (network, row, column, cell, layer)."""
        networks, _, _, cells, _ = patches.shape
        tensors = self.tensors

        # Every channel of every patch becomes a channel of one image, which a depthwise convolution keeps apart.
        level = _pointwise_convolution(patches, tensors["mix"])
        level = level.permute(1, 2, 0, 3, 4).reshape(SIDE, SIDE, -1)
        kernels = _for_each_cell(tensors["texture"], cells)
        bias = _for_each_cell(tensors["texture_bias"], cells)
        texture = depthwise_convolution(level, kernels, bias).abs()

        level_means, texture_means = _ring_means(level.device)
        features = torch.cat([level_means(level.flatten(0, 1)), texture_means(texture.flatten(0, 1))])
        features = features.view(FEATURES, networks, cells, CHANNELS).permute(1, 0, 3, 2)
        features = features.reshape(networks, 1, FEATURES * CHANNELS, cells)

        # The dense layers are sums of products, because the CPU must call no matrix product (see `operations`).
        hidden = (tensors["hidden"][..., None] * features).sum(2) + tensors["hidden_bias"]
        hidden = functional.leaky_relu(hidden, NEGATIVE_SLOPE)
        return (tensors["output"].transpose(1, 2) * hidden).sum(1) + tensors["output_bias"][:, 0]

    def on_patches(self, patches: torch.Tensor) -> torch.Tensor:
        """Logits (network, cell), from scaled patches (row, column, cell, layer) that they all read."""
        networks = len(self.tensors["mix"])
        with exact(patches.device):
            return self.on_batches(patches.expand(networks, *patches.shape))

    @cached_property
    def _tile_kernels(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The mixing, hidden and output layers as convolutions, laid out once for all tiles."""
        mixing = self.tensors["mix"].transpose(1, 2).flatten(0, 1)[:, :, None, None]
        # Tiles give ring sums, so the division that makes them means goes into the hidden layer.
        ring_cells = mixing.new_tensor([1] + [9 * len(ring) for ring in LEVEL_RINGS + TEXTURE_RINGS])
        hidden = (self.tensors["hidden"].view(-1, FEATURES, CHANNELS, 1) / ring_cells[:, None, None]).transpose(1, 2)
        # As one dense kernel, mostly zeros, the last is quicker than as a group for each network.
        output = torch.block_diag(*self.tensors["output"])[:, :, None, None]
        # torch misreads a grouped kernel that is not contiguous.
        return mixing.contiguous(), hidden.contiguous(), output

    def on_tile(self, tile: torch.Tensor) -> torch.Tensor:
        """Logits (network, row, column), from a scaled tile (layer, row, column) with a halo of REACH cells."""
        _, hidden, output = self._tile_kernels
        networks = len(output)
        _, height, width = tile.shape
        with exact(tile.device):
            features = self._tile_features(tile)[None].permute(0, 3, 1, 2)
            planes = functional.conv2d(features, hidden, self.tensors["hidden_bias"].flatten(), groups=networks)
            planes = functional.leaky_relu_(planes, NEGATIVE_SLOPE)
            logits = functional.conv2d(planes, output, self.tensors["output_bias"].flatten()).view(networks, -1)
        # The run of cells passes through the halo between one row and the next, which these strides skip.
        strides = (logits.stride(0), width * logits.stride(1), logits.stride(1))
        return logits.as_strided((networks, height - 2 * REACH, width - 2 * REACH), strides)

    def _tile_features(self, tile: torch.Tensor) -> torch.Tensor:
        """Ring sums, as (feature, cell, channel). Cells are in row-major order, so a neighbour is a plain shift."""
        _, height, width = tile.shape
        first = REACH * width + REACH
        count = height * width - 2 * first
        mixing, _, _ = self._tile_kernels
        image = tile[None].contiguous(memory_format=torch.channels_last)
        level = functional.conv2d(image, mixing)[0].permute(1, 2, 0)
        kernels = self.tensors["texture"].view(-1, 3, 3)
        bias = self.tensors["texture_bias"].flatten()
        texture = depthwise_convolution(level, kernels, bias, padding=1).abs_()
        level = level.flatten(0, 1)
        features = level.new_empty((FEATURES, count, len(bias)))
        features[0] = level[first : first + count]
        level_sums, texture_sums = features[1:].split([len(LEVEL_RINGS), len(TEXTURE_RINGS)])
        _sum_rings(level, LEVEL_RINGS, width, level_sums)
        _sum_rings(texture.flatten(0, 1), TEXTURE_RINGS, width, texture_sums)
        return features


def _pointwise_convolution(patches: torch.Tensor, mixing: torch.Tensor) -> torch.Tensor:
    """From (network, row, column, cell, layer) to (network, row, column, cell, channel), by each one's matrix."""
    if patches.is_cuda:
        mixed = torch.bmm(patches.flatten(1, 3), mixing.to(patches.dtype))
        return mixed.float().view(*patches.shape[:-1], -1)
    # Each row passes as an image, which suits oneDNN. Without it, torch would give so many images to NNPACK, which
    # takes several times as long as it does over a single one.
    images = patches if has_onednn() else patches.flatten(1, 2)[:, None]
    each_network = [
        functional.conv2d(image.permute(0, 3, 1, 2), matrix.T[:, :, None, None]).permute(0, 2, 3, 1)
        for image, matrix in zip(images, mixing, strict=True)
    ]
    # Stacking copies, which the usual single network can do without.
    mixed = each_network[0][None] if len(each_network) == 1 else torch.stack(each_network)
    return mixed.reshape(*patches.shape[:-1], -1)


def _for_each_cell(weights: torch.Tensor, cells: int) -> torch.Tensor:
    """Repeat (network, channel, ...) for each cell, as (network × cell × channel, ...)."""
    return weights[:, None].expand(-1, cells, *weights.shape[1:]).flatten(0, 2)


def _sum_rings(planes: torch.Tensor, rings: tuple[Ring, ...], width: int, out: torch.Tensor) -> None:
    """Sum `planes` (cell, channel), in rows of `width` cells, on each ring into `out` (ring, cell, channel).

    Overwrites `planes`. It and one scratch buffer take turns, so that the work stays in the cache.
    """
    # A separable box filter gives the sum of every 3 × 3 block.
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
            # A ring's first terms overwrite its sum, which saves a pass to zero it.
            if index not in started and len(parts) > 1:
                torch.add(parts.pop(), parts.pop(), out=sums[index])
            elif index not in started:
                sums[index].copy_(parts.pop())
            started.add(index)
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
    """The ring networks and their training. See `Architecture`. A job's cube holds its one group."""

    is_large = False
    load = Rings
    patch_dtype = staticmethod(patch_dtype)

    def batch_key(self, task: Task) -> Hashable:
        """Any folds and repeats can share a batch, if they are of the same group."""
        return task.groups

    def jobs_at_once(self, device: torch.device, cells: int, layers: int) -> int:
        """As many as half of the GPU's free memory holds."""
        step_values = BATCH * SIDE**2 * (2 * layers + 40)
        jitter_values = 8000 * layers
        job_bytes = 4 * (step_values + jitter_values)
        free_bytes, _ = torch.cuda.mem_get_info()
        return max(1, int(free_bytes / 2 / job_bytes))

    def train(self, jobs: Sequence[Job], epochs: int, progress: Progress) -> list[Arrays]:
        """Minimise the penalised binary cross-entropy with Adam. An epoch is SAMPLES patches, drawn afresh."""
        device = jobs[0].cube.values.device
        steps = math.ceil(epochs * SAMPLES / BATCH)
        layers = jobs[0].cube.values.shape[2]
        networks = Rings([_initial_weights(job, layers) for job in jobs], device)
        drawn = [(job, _draw_cells(job, steps)) for job in jobs]
        corners = [job.cube.corners(cells) for job, cells in drawn]
        sample_weights = _stacked([_sample_weights(job, cells) for job, cells in drawn], device)
        camp_counts = torch.tensor([float(_camp_count(job)) for job in jobs], device=device)
        jitter = torch.stack([_level_jitter(job, cells) for job, cells in drawn])
        labels = (torch.arange(BATCH, device=device) < BATCH // 2).float().expand(len(jobs), BATCH)
        buffer = jobs[0].cube.values.new_empty((len(jobs), SIDE, SIDE, BATCH, layers))

        def patches_of(step: int) -> torch.Tensor:
            for job, job_corners, out in zip(jobs, corners, buffer, strict=True):
                job.cube.patches(job_corners[step], out)
            return buffer

        optimiser = _Adam(networks.tensors)
        with torch.enable_grad(), exact(device):
            for step in range(steps):
                progress.update(step / steps)
                patches = patches_of(step).add_(jitter[:, step, None, None])
                logits = networks.on_batches(patches)
                weights = sample_weights[:, step]
                loss = functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
                (loss / BATCH + _penalty(networks, camp_counts)).backward()
                optimiser.step(_one_cycle_rate((step + 0.5) / steps))

        with torch.no_grad(), exact(device):
            # Ordinary ground gets a logit of zero, as a gap does, or a survey's outline would show as a step.
            negative_weights = sample_weights[:, -CENTRING_STEPS:] * (1 - labels[:, None])
            totals = torch.zeros_like(camp_counts)
            for step in range(-negative_weights.shape[1], 0):
                totals += (networks.on_batches(patches_of(step)) * negative_weights[:, step]).sum(1)
            mean_logits = totals / negative_weights.sum((1, 2)).clamp(min=1e-9)
            networks.tensors["output_bias"].sub_(mean_logits[..., None, None])

            # A group that covers only one class of the training ground can have learnt nothing, and stays neutral.
            has_both_classes = sample_weights.sum((1, 2)) > 0
            for name in ("output", "output_bias"):
                networks.tensors[name].mul_(has_both_classes[..., None, None])
        return networks.weights()


def _stacked(arrays: Sequence[Floats], device: torch.device) -> torch.Tensor:
    return torch.tensor(np.stack(arrays), dtype=torch.float32, device=device)


def _initial_weights(job: Job, layers: int) -> Arrays:
    """Normal, with zero biases. The texture kernels sum to zero, so that they start as high-pass filters."""
    rng = job.random("weights")
    shapes = ring_shapes(layers)
    deviations = {"mix": 0.3 * layers**-0.25, "texture": 0.6, "hidden": shapes["hidden"][1] ** -0.5, "output": 0.1}
    weights: Arrays = {name: rng.normal(0, deviations.get(name, 0), shape) for name, shape in shapes.items()}
    weights["texture"] -= weights["texture"].mean((1, 2), keepdims=True)
    return weights


def _draw_cells(job: Job, steps: int) -> Ints:
    """(step, cell, 2), with the positives first in each step. Every step meets fresh negatives."""
    rng = job.random("cells")
    count = steps * BATCH // 2
    positives = job.sampler.near_sites(count, SITE_JITTER, rng, reweigh_camps=True)
    negatives = job.sampler.negatives(count, rng)
    return np.concatenate([cells.reshape(steps, -1, 2) for cells in (positives, negatives)], axis=1)


def _sample_weights(job: Job, cells: Ints) -> Floats:
    """(step, cell). The classes balance within the group's coverage, so that a survey's outline tells nothing."""
    cover = job.cube.cover[0, cells[..., 0], cells[..., 1]]
    by_class = cover.reshape(len(cells), 2, -1)
    class_cover = by_class.mean((0, 2), keepdims=True)
    has_both_classes = class_cover.min() > 0
    return (by_class / class_cover.clip(min=1e-9) * has_both_classes).reshape(cover.shape)


def _camp_count(job: Job) -> int:
    """How many camps the group covers, and at least one."""
    sites = job.sampler.sites
    covered = job.cube.cover[0][sites.cells] > 0
    return max(1, len(np.unique(camps(sites, REACH)[covered])))


def _level_jitter(job: Job, cells: Ints) -> torch.Tensor:
    """(step, cell, layer): a random offset for each whole patch, as data augmentation.

    A layer's standard deviation is taken on the negatives, which are training ground.
    """
    device = job.cube.values.device
    negatives = cells[:, BATCH // 2 :].reshape(-1, 2)
    rows, columns = torch.from_numpy(negatives.T + REACH).to(device)
    deviations = job.cube.values[rows, columns].float().std(0)
    noise = job.random("shifts").standard_normal((*cells.shape[:2], len(deviations)), np.float32)
    return torch.from_numpy(noise).to(device) * deviations * LEVEL_JITTER


def _penalty(networks: Rings, camp_counts: torch.Tensor) -> torch.Tensor:
    """Ridge on all but the texture and biases, and a group lasso (Yuan and Lin, 2006) on each layer's mixing weights.

    Both are stronger where there are few camps to learn from. `camp_counts` is (network,).
    """
    tensors = networks.tensors
    layers = tensors["mix"].shape[1]
    layer_squares = tensors["mix"].square().sum(2)
    squares = layer_squares.sum(1) * layers**0.5
    squares = squares + tensors["hidden"].square().sum((1, 2)) + tensors["output"].square().sum((1, 2))
    layer_norms = (layer_squares + 1e-8).sqrt()  # the constant keeps the gradient finite at zero
    norms = layer_norms.sum(1) * layers**0.25
    return (RIDGE * squares / camp_counts + GROUP_LASSO * norms / camp_counts.sqrt()).sum()


def _one_cycle_rate(done: float) -> float:
    """The learning rate after this share of the steps: up to the peak, then down to zero (Smith and Topin, 2019)."""
    phase = 1 - done / WARM_UP if done < WARM_UP else (done - WARM_UP) / (1 - WARM_UP)
    return PEAK_LEARNING_RATE * (1 + math.cos(math.pi * phase)) / 2


class _Adam:
    """Adam (Kingma and Ba, 2015) with its usual constants, over one flat buffer of which `tensors` become views.

    Importing torch.optim's takes longer than a fit, and cannot be cancelled.
    """

    def __init__(self, tensors: dict[str, torch.Tensor]) -> None:
        self.values = torch.cat([tensor.flatten() for tensor in tensors.values()])
        self.gradients = torch.zeros_like(self.values)
        self.first_moment = torch.zeros_like(self.values)
        self.second_moment = torch.zeros_like(self.values)
        self.steps = 0
        sizes = [tensor.numel() for tensor in tensors.values()]
        for name, value, gradient in zip(tensors, self.values.split(sizes), self.gradients.split(sizes), strict=True):
            tensors[name] = value.view_as(tensors[name]).detach().requires_grad_()
            tensors[name].grad = gradient.view_as(tensors[name])

    def step(self, learning_rate: float) -> None:
        """Update the values, and clear the gradients."""
        self.steps += 1
        self.first_moment.lerp_(self.gradients, 0.1)
        self.second_moment.lerp_(self.gradients.square(), 0.001)
        scale = (self.second_moment / (1 - 0.999**self.steps)).sqrt_().add_(1e-8)
        self.values.addcdiv_(self.first_moment, scale, value=-learning_rate / (1 - 0.9**self.steps))
        self.gradients.zero_()
