"""Trains each network once, in batches that suit the device, and remembers it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
import torch

from ...arrays import Floats, Ints, generator
from ...evidence.layers import Evidence, Subset
from ...execution.journal import Journal
from ...execution.workers import HERE, Workers
from ...progress import SILENT, Progress
from ..jobs import TrainingData
from ..labelling.labels import Folds, Labels
from ..labelling.sampling import Sampler
from ..labelling.validation_cells import FoldProbes
from ..learners.networks.architecture import Job, Recipe, Weights, networks_of
from ..learners.networks.cube import SIDE, Cube
from ..learners.networks.device import patch_dtype
from ..learners.networks.ring_training import BATCH
from ..learners.per_cell import draw_cells, fit_cell_models
from ..model import NETWORKS_ONLY, Blend, Model
from .fits import Draw, Fit, FitKey, read_fits, record_fits
from .scaling import Scaling

NETWORKS_AT_ONCE = 8  # side by side, each also multiplies the others' layers by zero
PROBES_AT_ONCE = {"cpu": 64, "cuda": 2048}


class Trainer:
    def __init__(self, evidence: Evidence, labels: Labels, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.evidence, self.labels, self.recipe, self.seed, self.device = evidence, labels, recipe, seed, device
        self.fits: dict[FitKey, Fit] = {}
        self.count = self.resumed = 0
        self.workers: Workers = HERE
        self._journal: Journal | None = None
        self._cell_models: dict[FitKey, Weights] = {}
        self._samplers: dict[Folds, Sampler] = {}
        self._scalings: dict[Folds, Scaling] = {}
        self.jobs_at_once: int | None = None  # by default, what suits the device

    def resume(self, journal: Journal) -> None:
        self._journal, self.fits = journal, read_fits(journal)
        self.resumed = len(self.fits)

    @cached_property
    def probes(self) -> dict[int, FoldProbes]:
        return {fold: FoldProbes(self.labels, fold, self.seed) for fold in self.labels.fold_numbers}

    def scaling(self, withheld: Folds) -> Scaling:
        if withheld not in self._scalings:
            ground, rng = self._sampler(withheld).ground, generator(self.seed, "scaling", withheld)
            self._scalings[withheld] = Scaling.learn(self.evidence, ground, rng)
        return self._scalings[withheld]

    def _sampler(self, withheld: Folds) -> Sampler:
        if withheld not in self._samplers:
            self._samplers[withheld] = Sampler(self.labels, self.labels.training_ground(withheld))
        return self._samplers[withheld]

    def values_at(self, indices: Sequence[int], rows: Ints, columns: Ints) -> Floats:
        return self.evidence.values[np.array(indices)[:, None], rows, columns]

    def cell_models(self, subset: Subset, draw: Draw) -> Weights:
        if (draw, subset) not in self._cell_models:
            indices, rng = self.evidence.indices(subset), generator(self.seed, "cell models", tuple(draw))
            values = self.values_at(indices, *draw_cells(self._sampler(draw.withheld), rng))
            samples = self.scaling(draw.withheld).of(indices).standardised(values)
            self._cell_models[draw, subset] = fit_cell_models(samples, rng)
        return self._cell_models[draw, subset]

    def model(
        self, subset: Subset, withheld: Folds, members: int, progress: Progress, blend: Blend = NETWORKS_ONLY
    ) -> Model:
        draws, indices = [Draw(withheld, repeat) for repeat in range(members)], self.evidence.indices(subset)
        self.train(subset, draws, progress.part(0, 0.85))
        weights = [[self.fits[draw, groups].weights for groups in networks_of(self.recipe, subset)] for draw in draws]
        cell_models = [self.cell_models(subset, draw) for draw, _ in progress.part(0.85, 1).each(draws)]
        layers, scaling = tuple(self.evidence.layers[index] for index in indices), self.scaling(withheld).of(indices)
        return Model(self.recipe, layers, scaling, weights, cell_models, blend, self.labels.rule.patch, self.seed)

    def train(self, subset: Subset, draws: Iterable[Draw], progress: Progress, keep_weights: bool = True) -> None:
        """Train whichever of the subset's networks these draws still lack."""
        draws, networks, work = sorted(set(draws)), networks_of(self.recipe, subset), []
        for start in range(0, len(networks), NETWORKS_AT_ONCE):
            block = networks[start : start + NETWORKS_AT_ONCE]
            if missing := [
                draw for draw in draws if not all(self._has(draw, groups, keep_weights) for groups in block)
            ]:
                work.append((block, missing))
        self._run(work, keep_weights, progress)

    def train_each(self, wanted: Iterable[FitKey], progress: Progress) -> None:
        """Networks that each read a whole subset, and are wanted only for their scores."""
        self._run([([groups], [draw]) for draw, groups in wanted if (draw, groups) not in self.fits], False, progress)

    def _run(self, work: Sequence[tuple[list[Subset], list[Draw]]], keep_weights: bool, progress: Progress) -> None:
        if self.workers is HERE:
            for (networks, draws), part in progress.each(work):
                for fits in self.trained(networks, draws, keep_weights, part):
                    self._keep(fits)
            return
        # Draws that withhold the same folds share their scaled layers, so they travel together.
        tasks = [
            (networks, list(together), keep_weights)
            for networks, draws in work
            for _, together in groupby(draws, lambda draw: draw.withheld if self.recipe.per_group else draw)
        ]
        for _, fits in self.workers.map(_train_on_a_worker, self._data, tasks, progress):
            self._keep(fits)

    @cached_property
    def _data(self) -> TrainingData:
        return TrainingData(self.evidence, self.labels, self.recipe.name, self.recipe.epochs, self.seed)

    def _keep(self, fits: dict[FitKey, Fit]) -> None:
        self.fits |= fits
        self.count += len(fits)
        if self._journal:
            record_fits(self._journal, fits)

    def _has(self, draw: Draw, groups: Subset, with_weights: bool) -> bool:
        return (draw, groups) in self.fits and bool(self.fits[draw, groups].weights or not with_weights)

    def trained(
        self, networks: Sequence[Subset], draws: Sequence[Draw], keep_weights: bool, progress: Progress
    ) -> Iterator[dict[FitKey, Fit]]:
        """A batch at a time, on this machine."""
        groups = tuple(group for network in networks for group in network)
        cubes: dict[Folds, Cube] = {}
        done = 0
        while done < len(draws):
            batch = draws[done : done + (self.jobs_at_once or self._fitting_jobs(groups))]
            part = progress.part(done / len(draws), (done + len(batch)) / len(draws))
            cubes = {withheld: cubes[withheld] for withheld, _ in batch if withheld in cubes}
            dtype = patch_dtype(self.device) if self.recipe.per_group else torch.float32
            try:
                for withheld in {draw.withheld for draw in batch} - set(cubes):
                    scaling = self.scaling(withheld)
                    cubes[withheld] = Cube.of(self.evidence, groups, scaling, self.device, part.part(0, 0), dtype)
                yield self._train_batch(networks, batch, cubes, keep_weights, part)
                done += len(batch)
            except torch.cuda.OutOfMemoryError:
                cubes, self.jobs_at_once = {}, max(1, len(batch) // 2)
                if len(batch) == 1:
                    self.device = torch.device("cpu")
                    progress.warn("The GPU has too little free memory for one fit, so the CPU takes over.")

    def _fitting_jobs(self, groups: Subset) -> int:
        """One job already fills a CPU's cache. A GPU takes as many as half of its free memory holds."""
        if self.device.type == "cpu" or not self.recipe.per_group:
            return 1
        layers = len(self.evidence.indices(groups))
        values = self.labels.folds.size * layers / 2 + BATCH * SIDE**2 * (2 * layers + 40 * len(groups)) + 8000 * layers
        return max(1, int(torch.cuda.mem_get_info()[0] / 2 / (4 * values)))

    def _train_batch(
        self,
        networks: Sequence[Subset],
        draws: Sequence[Draw],
        cubes: dict[Folds, Cube],
        keep_weights: bool,
        progress: Progress,
    ) -> dict[FitKey, Fit]:
        jobs = [Job(cubes[draw.withheld], self._sampler(draw.withheld), self.seed, tuple(draw)) for draw in draws]
        trained, fits = self.recipe.train(jobs, progress.part(0, 0.9)), {}
        for (draw, job, weights), part in progress.part(0.9, 1).each(list(zip(draws, jobs, trained, strict=True))):
            logits = {fold: self._probe(job.cube, weights, fold, step) for fold, step in part.each(draw.withheld)}
            for index, groups in enumerate(networks):
                kept = weights[index] if keep_weights else {}
                fits[draw, groups] = Fit(kept, {fold: logits[fold][index] for fold in logits})
        return fits

    def _probe(self, cube: Cube, weights: Sequence[Weights], fold: int, progress: Progress) -> Floats:
        cells, loaded = self.probes[fold].cells, self.recipe.load([weights], self.device)
        batches = cube.corners(cells).split(PROBES_AT_ONCE[self.device.type])
        logits = torch.cat([loaded.on_patches(cube.patches(each)) for each, _ in progress.each(batches)], 1)
        known = cube.known[:, cells[:, 0], cells[:, 1]]
        return logits.cpu().numpy() * (known if self.recipe.per_group else known.any(0))


def _train_on_a_worker(data: TrainingData, task: tuple[list[Subset], list[Draw], bool]) -> dict[FitKey, Fit]:
    return {key: fit for fits in data.trainer.trained(*task, SILENT) for key, fit in fits.items()}
