"""The first paper's convolutional network (its Table A1), which reads all of a subset's layers.

The paper gives no layer order, so "depth 5, FC depth 2" is read as three convolutions and two dense layers.

One such network leaves a GPU nearly idle, so many are trained in one step, with their weights stacked along a first
axis (horizontal fusion: Wang et al., 2021, MLSys). Each has its own patches, initial weights, order and dropout. The
loss is the sum of theirs and Adam works element by element, so none affects another.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from ...core.arrays import Ints, Mask
from ...core.progress import Progress
from ...search.learner import Arrays
from ..labels import PATCH_CELLS, SAMPLES
from .operations import GraphedStep, exact, patch_dtype
from .patches import Job
from .shapes import DENSE, MAPS, paper_shapes
from .tasks import Task

NEGATIVE_SLOPE = 0.1  # of the leaky ReLU
DROPOUT = 0.1
LEARNING_RATE = 1e-4
BATCH = 32  # patches in a mini-batch
STEPS = math.ceil(SAMPLES / BATCH)  # in an epoch
LAYER_MULTIPLE = 8  # tensor cores need rows of a multiple of 16 bytes

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class PaperNetworks:
    """Trained networks that read the same layers, in single precision. See `Networks`."""

    each: list[Tensors]

    def on_patches(self, patches: torch.Tensor) -> torch.Tensor:
        """Logits (network, cell), from scaled patches (row, column, cell, layer)."""
        images = patches[:PATCH_CELLS, :PATCH_CELLS].permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
        with exact(patches.device):
            return torch.stack([_predict(weights, images, dense=False).flatten() for weights in self.each])

    def on_tile(self, tile: torch.Tensor) -> torch.Tensor:
        """Logits (network, row, column), from a scaled tile (layer, row, column) with a halo."""
        # A patch has an even side, so it reaches one cell less below and to the right.
        image = tile[None, :, :-1, :-1].contiguous(memory_format=torch.channels_last)
        with exact(tile.device):
            return torch.cat([_predict(weights, image, dense=True) for weights in self.each])


def _predict(weights: Tensors, images: torch.Tensor, dense: bool) -> torch.Tensor:
    """One network's logits (image, row, column), from (image, layer, row, column).

    If `dense`, the pooling keeps every cell and later layers are dilated instead, which gives the logit of every patch
    of the image in one pass (Li, Zhao and Wang, 2014, arXiv:1412.4526).
    """
    planes = functional.conv2d(images, weights["first"], weights["first_bias"])
    planes = functional.leaky_relu(planes, NEGATIVE_SLOPE)
    planes = functional.max_pool2d(planes, 2, stride=1 if dense else 2)
    for name in ("second", "third", "dense"):
        planes = functional.conv2d(planes, weights[name], weights[f"{name}_bias"], dilation=2 if dense else 1)
        planes = functional.leaky_relu(planes, NEGATIVE_SLOPE)
    return functional.conv2d(planes, weights["output"], weights["output_bias"])[:, 0]


class PaperArchitecture:
    """The paper's network and its training. See `Architecture`."""

    is_large = True

    def load(self, networks: Sequence[Arrays], device: torch.device) -> PaperNetworks:
        """Put each network's weights, shaped as `paper_shapes` says, on the device."""
        return PaperNetworks(
            [{name: torch.tensor(own[name], dtype=torch.float32, device=device) for name in own} for own in networks]
        )

    def patch_dtype(self, device: torch.device) -> torch.dtype:
        """Single precision, so that a fit is scored as it will map. Training makes its own copy."""
        return torch.float32

    def batch_key(self, task: Task) -> Hashable:
        """Any subsets and repeats can share a batch, if they share a cube."""
        return task.withheld

    def jobs_at_once(self, device: torch.device, cells: int, layers: int) -> int:
        """As many as half of the GPU's spare memory holds, and at most one for each multiprocessor.

        More would be hardly quicker, and a slow card would take long to heed Cancel or to reach the journal.
        """
        value_bytes = patch_dtype(device).itemsize
        layers += LAYER_MULTIPLE
        cube_bytes = cells * layers * (4 + 2 * value_bytes)
        # The unfolded patches take most. The rest is an allowance for activations, gradients and Adam's moments.
        job_bytes = BATCH * PATCH_CELLS**2 * (9 * layers + 16 * MAPS) * value_bytes
        free_bytes, _ = torch.cuda.mem_get_info(device)
        cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        fitting = (free_bytes + cached_bytes - cube_bytes) // (2 * job_bytes)
        return max(1, min(fitting, torch.cuda.get_device_properties(device).multi_processor_count))

    def train(self, jobs: Sequence[Job], epochs: int, progress: Progress) -> list[Arrays]:
        """Minimise the binary cross-entropy with Adam (Kingma and Ba, 2015), on SAMPLES patches for each job.

        Where the GPU has bfloat16, patches and activations use it, while the weights, the output layer and the loss
        stay in single precision (mixed precision: Micikevicius et al., 2018).
        """
        cube = jobs[0].cube
        device = cube.values.device
        on_gpu = device.type == "cuda"
        values = _training_values(cube.values)
        offsets = cube.offsets[:PATCH_CELLS, :PATCH_CELLS]

        rngs = [job.random() for job in jobs]
        layers = [cube.layers_of(job.task.groups) for job in jobs]
        # On the CPU one network is trained at a time, and is spared the layers that only its neighbours read.
        read = None
        if len(jobs) == 1 and not on_gpu and len(layers[0]) < values.shape[1]:
            read = torch.tensor(layers[0])
            layers = [list(range(len(read)))]
        width = values.shape[1] if read is None else len(read)
        initial = [_initial_weights(len(own), rng) for own, rng in zip(layers, rngs, strict=True)]
        cells = [_training_cells(job, rng) for (job, rng), _ in progress.still.each(list(zip(jobs, rngs, strict=True)))]
        corners = cube.corners(np.stack(cells))
        weights = _stacked(initial, layers, width, device)
        optimiser = torch.optim.Adam(weights.values(), LEARNING_RATE, fused=on_gpu, capturable=on_gpu)

        # Every network is given all the cube's layers. Its weights on those outside its subset start at zero, and stay
        # there because their gradients are masked.
        layer_mask = values.new_zeros((len(jobs), 1, 1, 1, width), dtype=torch.float32)
        for mask, own in zip(layer_mask, layers, strict=True):
            mask[..., own] = 1

        def step(samples: torch.Tensor, kept: torch.Tensor, loss_weights: torch.Tensor) -> None:
            index = corners.gather(1, samples)[..., None, None] + offsets
            cells = values.index_select(0, index.flatten())
            patches = (cells if read is None else cells.index_select(1, read)).view(*index.shape, -1)
            logits = _training_logits(weights | {"first": weights["first"] * layer_mask}, patches, kept)
            labels = (samples < SAMPLES // 2).float()
            loss = functional.binary_cross_entropy_with_logits(logits, labels, loss_weights, reduction="sum")
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

        run_step: Callable[..., None] = GraphedStep(step) if on_gpu else step
        loss_weights = _loss_weights(device)
        with torch.enable_grad():
            for _, epoch in progress.each(range(epochs)):
                orders, masks = zip(*map(_shuffled_epoch, rngs), strict=True)
                samples = torch.from_numpy(np.stack(orders, axis=1)).to(device)
                kept = torch.from_numpy(np.stack(masks, axis=1)).to(device)
                for number, _ in epoch.each(range(STEPS)):
                    run_step(samples[number], kept[number], loss_weights[number])
        return _unstacked(weights, layers)


def _training_values(values: torch.Tensor) -> torch.Tensor:
    """A cube's values as (cell, layer). On a GPU they are in its training precision, and padded with zero layers."""
    flat = values.flatten(0, 1)
    if not flat.is_cuda:
        return flat
    return functional.pad(flat.to(patch_dtype(flat.device)), (0, -flat.shape[1] % LAYER_MULTIPLE))


def _initial_weights(layers: int, rng: np.random.Generator) -> Arrays:
    """Uniform within 1 / sqrt(fan-in), as PyTorch's layers start."""
    shapes = paper_shapes(layers)
    weights = {}
    for name, shape in shapes.items():
        fan_in = math.prod(shapes[name.removesuffix("_bias")][1:])
        weights[name] = rng.uniform(-1, 1, shape) * fan_in**-0.5
    return weights


def _training_cells(job: Job, rng: np.random.Generator) -> Ints:
    """(sample, 2) as row and column. The first half are the positives."""
    positives = job.sampler.positives(SAMPLES // 2, rng)
    negatives = job.sampler.negatives(SAMPLES // 2, rng)
    return np.concatenate([positives, negatives])


def _shuffled_epoch(rng: np.random.Generator) -> tuple[Ints, Mask]:
    """The samples (step, cell) of one network's epoch, and the units (step, cell, unit) that dropout keeps.

    A CUDA graph needs one shape, so the last mini-batch is filled up with samples to which `_loss_weights` gives none.
    """
    order = np.resize(rng.permutation(SAMPLES), (STEPS, BATCH))
    kept = rng.random((SAMPLES, DENSE)) > DROPOUT
    return order, kept[order]


def _loss_weights(device: torch.device) -> torch.Tensor:
    """(step, cell): the weights that make a sum the mean over each mini-batch's real samples."""
    real = torch.arange(STEPS * BATCH, device=device).view(STEPS, BATCH) < SAMPLES
    return real / real.sum(1, keepdim=True)


def _stacked(networks: Sequence[Arrays], layers: Sequence[list[int]], width: int, device: torch.device) -> Tensors:
    """Trainable biases (network, output) and kernels (network, output, row, column, input).

    Each network's first kernel is widened to `width` inputs, among which `layers` says where its own lie.
    """
    first = np.zeros((len(networks), MAPS, width, 3, 3), np.float32)
    for widened, network, own in zip(first, networks, layers, strict=True):
        widened[:, own] = network["first"]
    tensors = {}
    for name in networks[0]:
        array = first if name == "first" else np.stack([network[name] for network in networks])
        if not name.endswith("_bias"):
            array = np.moveaxis(array, 2, -1)
        tensors[name] = torch.tensor(array.astype(np.float32, order="C"), device=device, requires_grad=True)
    return tensors


def _unstacked(weights: Tensors, layers: Sequence[list[int]]) -> list[Arrays]:
    """The inverse of `_stacked`: each network's weights, shaped as `paper_shapes` says."""
    networks: list[Arrays] = [{} for _ in layers]
    for name, tensor in weights.items():
        for network, array, own in zip(networks, tensor.detach().cpu().numpy(), layers, strict=True):
            if name == "first":
                array = array[..., own]
            network[name] = (array if name.endswith("_bias") else np.moveaxis(array, -1, 1)).copy()
    return networks


def _training_logits(weights: Tensors, patches: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
    """Logits (network, cell), from patches (network, cell, row, column, layer) and dropout (network, cell, unit)."""
    convolve = _convolve_by_product if patches.is_cuda else _convolve_in_turn
    planes = patches
    for name in ("first", "second", "third", "dense"):
        planes = convolve(planes, weights[name].to(planes.dtype))
        if name == "first":
            # The maximum commutes with the bias and the activation, which then have a quarter of the cells to do.
            planes = _max_pool(planes)
        planes = planes + weights[f"{name}_bias"][:, None, None, None].to(planes.dtype)
        planes = functional.leaky_relu(planes, NEGATIVE_SLOPE)
    units = planes.flatten(2).float() * kept / (1 - DROPOUT)
    return (units * weights["output"].flatten(2)).sum(2) + weights["output_bias"]


def _max_pool(planes: torch.Tensor) -> torch.Tensor:
    """Over 2 × 2 cells of (network, cell, row, column, channel)."""
    pooled = functional.max_pool2d(planes.flatten(0, 1).permute(0, 3, 1, 2), 2)
    return pooled.permute(0, 2, 3, 1).unflatten(0, planes.shape[:2])


def _convolve_in_turn(planes: torch.Tensor, kernels: torch.Tensor) -> torch.Tensor:
    """Convolve each network's (cell, row, column, input) with its (output, 3, 3, input), with no matrix product."""
    if len(planes) > 1:
        return torch.cat([_convolve_in_turn(*pair) for pair in zip(planes.split(1), kernels.split(1), strict=True)])
    convolved = functional.conv2d(planes.squeeze(0).permute(0, 3, 1, 2), kernels.squeeze(0).permute(0, 3, 1, 2))
    return convolved.permute(0, 2, 3, 1).unsqueeze(0)


def _convolve_by_product(planes: torch.Tensor, kernels: torch.Tensor) -> torch.Tensor:
    """The same for all networks in one batched matrix product (im2col: Chellapilla, Puri and Simard, 2006)."""
    networks, cells, height, width, inputs = planes.shape
    if planes.requires_grad:
        unfolded = _unfold(planes)
    else:
        # A strided copy takes its time by the element, so the patches are moved as elements of 16 bytes.
        unfolded = _unfold(planes.view(torch.complex128)).view(planes.dtype)
    convolved = torch.bmm(unfolded.view(networks, -1, 9 * inputs), kernels.flatten(2).transpose(1, 2))
    return convolved.view(networks, cells, height - 2, width - 2, -1)


def _unfold(planes: torch.Tensor) -> torch.Tensor:
    """Every 3 × 3 window, as (network, cell, row, column, 3, 3, channel)."""
    return planes.unfold(2, 3, 1).unfold(3, 3, 1).movedim(4, -1).contiguous()
