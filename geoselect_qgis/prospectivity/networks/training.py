"""Training networks in batches that suit the device, and running them on tiles."""

from collections.abc import Callable, Iterator, Sequence

import torch

from ...core.arrays import Floats, Ints
from ...core.gpu import taken_over
from ...core.layers import Subset
from ...core.progress import Progress
from ..features import Scaling
from ..fits import Arrays, Draw, Fit, FitKey
from ..labels import Folds
from ..trainer import Trainer
from .patches import Architecture, Cube, Job, Networks, squashed
from .shapes import SIDE, network_scaling

CELLS_AT_ONCE = {"cpu": 64, "cuda": 2048}

PATCHES_AT_ONCE = 64

Mapper = Callable[[Floats, bool], Floats]


def train_in_batches(
    trainer: Trainer, kind: Architecture, networks: Sequence[Subset], draws: Sequence[Draw], progress: Progress
) -> Iterator[dict[FitKey, Fit]]:
    """`networks` holds the groups that each reads. A batch that the GPU cannot hold is halved, and tried again."""
    groups = sum(networks, ())
    size = (trainer.labels.folds.size, len(trainer.evidence.indices(groups)), len(groups))
    cubes: dict[Folds, Cube] = {}
    done = 0
    while done < len(draws):
        device = torch.device(trainer.device)
        batch = draws[done : done + (trainer.jobs_at_once or kind.jobs_at_once(device, *size))]
        part = progress.part(done / len(draws), (done + len(batch)) / len(draws))
        cubes = {withheld: cubes[withheld] for withheld, _ in batch if withheld in cubes}
        try:
            for withheld in {draw.withheld for draw in batch} - set(cubes):
                scaling = network_scaling(trainer, withheld, kind.whole_patches)
                cubes[withheld] = Cube.of(
                    trainer.evidence, groups, scaling, device, part.still, kind.patch_dtype(device), kind.whole_patches
                )
            yield _train(trainer, kind, networks, batch, cubes, part)
            done += len(batch)
        except RuntimeError as error:
            cubes = {}
            if isinstance(error, torch.cuda.OutOfMemoryError) and len(batch) > 1:
                trainer.jobs_at_once = len(batch) // 2
            elif device.type == "cpu":
                raise
            else:
                trainer.device = "cpu"
                trainer.jobs_at_once = 1
                progress.warn(taken_over(error))


def _train(
    trainer: Trainer,
    kind: Architecture,
    networks: Sequence[Subset],
    draws: Sequence[Draw],
    cubes: dict[Folds, Cube],
    progress: Progress,
) -> dict[FitKey, Fit]:
    stage = progress.stages(training=9, scoring=1)
    jobs = [Job(cubes[draw.withheld], trainer.sampler(draw.withheld), trainer.seed, tuple(draw)) for draw in draws]
    trained = kind.train(jobs, trainer.epochs, stage["training"])
    fits = {}
    for (draw, weights), part in stage["scoring"].each(list(zip(draws, trained, strict=True))):
        cube = cubes[draw.withheld]
        loaded = kind.load([weights], cube.values.device)
        logits = {
            fold: _logits(loaded, cube, trainer.cells[fold].cells, step) for fold, step in part.each(draw.withheld)
        }
        for index, groups in enumerate(networks):
            fits[draw, groups] = Fit(weights[index], {fold: logits[fold][index] for fold in logits})
    return fits


def _logits(networks: Networks, cube: Cube, cells: Ints, progress: Progress) -> Floats:
    """(network, cell). A network abstains where its groups leave it no cover."""
    batches = cube.corners(cells).split(CELLS_AT_ONCE[cube.values.device.type])
    logits = torch.cat([networks.on_patches(cube.patches(each)) for each, _ in progress.each(batches)], 1)
    cover = cube.cover[:, cells[:, 0], cells[:, 1]]
    return logits.cpu().numpy() * cover.reshape(len(logits), -1, len(cells)).max(1)


def on_tiles(kind: Architecture, weights: Arrays, scaling: Scaling, device: str) -> Mapper:
    """One network of every member, as a function from a tile in its own units to logits (member, row, column).

    It is also told whether the tile is separate patches.
    """
    members = [[dict(zip(weights, own, strict=True))] for own in zip(*weights.values(), strict=True)]
    networks = kind.load(members, torch.device(device))

    def logits(tile: Floats, separate: bool) -> Floats:
        scaled = squashed(tile, scaling, torch.device(device))
        if not separate:
            return networks.on_tile(scaled).cpu().numpy()
        patches = scaled.view(len(tile), SIDE, -1, SIDE).permute(1, 3, 2, 0)
        centres = torch.cat([networks.on_patches(each.contiguous()) for each in patches.split(PATCHES_AT_ONCE, 2)], 1)
        return centres.cpu().numpy().repeat(SIDE, 1)[:, None, : 1 - SIDE]

    return logits
