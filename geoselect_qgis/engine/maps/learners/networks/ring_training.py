"""The fast recipe: a small network for each group, trained briefly, with many trained in one step."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from ....arrays import Floats, Ints
from ....progress import Progress
from ...labelling.sampling import SAMPLES, camps
from ...patches import REACH
from ...training.device import exact, patch_dtype
from ...training.fits import Arrays
from .coverage import SIDE
from .jobs import Job
from .rings import Rings
from .shapes import ring_shapes

BATCH = 78
PEAK_RATE = 0.02
WARM_UP = 0.2  # of the steps
SITE_SPREAD = 0.4  # cells: enough for a site that is a little misplaced, and too little to smear a ring
LEVEL_NOISE = 0.5  # of a layer's spread: shifting whole patches stops a network knowing a camp by its exact values
CENTRING_STEPS = 12  # whose negatives show a network's logit on ordinary ground
RIDGE, LASSO = 0.1, 0.2  # against few camps these bite harder, and the lasso silences whole layers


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
