"""Training networks in batches that suit the device, and running trained ones on tiles."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from typing import Protocol

import numpy as np
import torch

from ...core.arrays import Floats, Ints
from ...core.gpu import taken_over
from ...core.layers import Subset
from ...core.progress import Progress
from ...core.threads import MOST_CORES, MOST_THREADS, as_finished, thread_count
from ...search.learner import Arrays
from ..labels import Sampler
from ..scaling import Scaling
from .operations import one_torch_thread
from .paper import PaperArchitecture
from .patches import Architecture, Cube, Job, Networks, asinh_scaled
from .rings import RingArchitecture
from .shapes import SIDE
from .tasks import Fit, NetworkData, Task

ARCHITECTURES: dict[str, Architecture] = {"networks": RingArchitecture(), "paper": PaperArchitecture()}
PATCHES_AT_ONCE = {"cpu": 256, "cuda": 2048}  # in one forward pass


class Hardware(Protocol):
    """Where networks train. `train_in_batches` changes both values after a failure, so that it does not recur."""

    device: str  # "cpu" or "cuda"
    jobs_at_once: int | None  # in one training step; None leaves it to the device


def batch_size(data: NetworkData, groups: Subset, hardware: Hardware) -> int:
    """How many tasks that together read these groups are trained at once: in one step, or one on each core."""
    if hardware.jobs_at_once:
        return hardware.jobs_at_once
    if hardware.device == "cpu":
        return thread_count(_most_threads(data))
    size = (data.labels.folds.size, len(data.evidence.indices(groups)))
    try:
        return ARCHITECTURES[data.architecture].jobs_at_once(torch.device(hardware.device), *size)
    except RuntimeError:
        # A GPU that cannot tell its free memory has failed. Training will find that too, and turn to the CPU.
        return 1


def train_in_batches(
    data: NetworkData, tasks: Sequence[Task], hardware: Hardware, progress: Progress
) -> Iterator[dict[Task, Fit]]:
    """Train the tasks, and yield their fits as they finish. Neighbouring tasks share a batch where they can.

    Up to rounding, a fit does not depend on the rest of its batch. A batch that the GPU cannot hold is halved and tried
    again. After any other failure there, the CPU takes over.
    """
    architecture = ARCHITECTURES[data.architecture]
    done = 0
    while done < len(tasks):
        _, alike = next(groupby(tasks[done:], architecture.batch_key))
        batch = list(alike)
        on_the_cores = hardware.device == "cpu" and not hardware.jobs_at_once
        if not on_the_cores:
            batch = batch[: batch_size(data, _groups_of(batch), hardware)]
        part = progress.part(done / len(tasks), (done + len(batch)) / len(tasks))
        try:
            yield from _train_batch(data, batch, hardware.device, on_the_cores, part)
            done += len(batch)
        except RuntimeError as error:
            if isinstance(error, torch.cuda.OutOfMemoryError) and len(batch) > 1 and not on_the_cores:
                hardware.jobs_at_once = len(batch) // 2
            elif hardware.device == "cpu":
                raise
            else:
                hardware.device = "cpu"
                hardware.jobs_at_once = None
                progress.warn(taken_over(error))


def _train_batch(
    data: NetworkData, batch: Sequence[Task], device: str, on_the_cores: bool, progress: Progress
) -> Iterator[dict[Task, Fit]]:
    # Small operations are not worth dividing, but a lone large network would leave the other cores idle.
    is_divided = len(batch) == 1 and ARCHITECTURES[data.architecture].is_large
    with nullcontext() if is_divided else one_torch_thread():
        jobs = _jobs(data, batch, torch.device(device), progress.still)
        together = [[job] for job in jobs] if on_the_cores else [jobs]
        for _, fits in as_finished(partial(_train, data), together, progress, _most_threads(data)):
            yield fits


def _most_threads(data: NetworkData) -> int:
    """A large network's steps are long enough to keep a thread on every core busy."""
    return MOST_CORES if ARCHITECTURES[data.architecture].is_large else MOST_THREADS


def _groups_of(tasks: Sequence[Task]) -> Subset:
    return tuple(dict.fromkeys(group for task in tasks for group in task.groups))


def _jobs(data: NetworkData, batch: Sequence[Task], device: torch.device, progress: Progress) -> list[Job]:
    """The tasks with their data. Training grounds share a cube, unless they ignore different layers."""
    groups = _groups_of(batch)
    layers = data.evidence.indices(groups)
    dtype = ARCHITECTURES[data.architecture].patch_dtype(device)
    cubes: dict[bytes, Cube] = {}
    by_ground = {}
    for withheld, _ in progress.each(dict.fromkeys(task.withheld for task in batch)):
        scaling = data.scaling_without(withheld)
        key = scaling.gains[layers].tobytes()
        if key not in cubes:
            cubes[key] = Cube.of(data.evidence, groups, scaling, device, progress, dtype, data.whole_patches)
        by_ground[withheld] = cubes[key], Sampler(data.labels, data.labels.training_ground(withheld))
    return [Job(task, *by_ground[task.withheld], data.seed) for task in batch]


def _train(data: NetworkData, jobs: Sequence[Job], progress: Progress) -> dict[Task, Fit]:
    """Train the jobs in one step, and score each on its withheld folds."""
    architecture = ARCHITECTURES[data.architecture]
    stage = progress.stages(training=9, scoring=1)
    trained = architecture.train(jobs, data.epochs, stage["training"])
    fits = {}
    for (job, weights), part in stage["scoring"].each(list(zip(jobs, trained, strict=True))):
        network = architecture.load([weights], job.cube.values.device)
        folds = part.each(job.task.withheld)
        fits[job.task] = Fit(weights, {fold: _logits(network, job, data.validation_places[fold]) for fold, _ in folds})
    return fits


def _logits(network: Networks, job: Job, places: Ints) -> Floats:
    """(cell,). A network abstains, with a logit of zero, where none of its groups has cover."""
    cube = job.cube
    # A slice makes no copy, where a list of every layer would.
    layers = slice(None) if job.task.groups == tuple(cube.sizes) else cube.layers_of(job.task.groups)
    chunks = cube.corners(places).split(PATCHES_AT_ONCE[cube.values.device.type])
    logits = torch.cat([network.on_patches(cube.patches(corners)[..., layers])[0] for corners in chunks])
    read = [group in job.task.groups for group in cube.sizes]
    return logits.cpu().numpy() * cube.cover[:, places[:, 0], places[:, 1]][read].max(0)


def on_tiles(architecture: str, weights: Arrays, scaling: Scaling, device: str) -> Callable[[Floats, bool], Floats]:
    """Load one network of every member of an ensemble. The first axis of each array in `weights` is the member.

    The function that is returned takes a tile (layer, row, column), in the layers' own units and with a halo of REACH
    cells, and whether the tile is a row of separate patches. It gives logits (member, row, column) without the halo.
    """
    members = [dict(zip(weights, arrays, strict=True)) for arrays in zip(*weights.values(), strict=True)]
    networks = ARCHITECTURES[architecture].load(members, torch.device(device))

    def logits(tile: Floats, separate: bool) -> Floats:
        scaled = asinh_scaled(tile, scaling, torch.device(device))
        if not separate:
            return networks.on_tile(scaled).cpu().numpy()
        patches = scaled.view(len(tile), SIDE, -1, SIDE).permute(1, 3, 2, 0)
        centres = networks.on_patches(patches.contiguous()).cpu().numpy()
        # Only the patches' centres are wanted, so the columns between them merely repeat the last one.
        return np.repeat(centres, SIDE, axis=1)[:, None, : 1 - SIDE]

    return logits
