"""The steps of the map workflows that need torch. This module loads without it, and without GDAL."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..engine.arrays import Floats, generator
from ..engine.errors import InputError
from ..engine.evidence.layers import Layer, Subset
from ..engine.execution.budget import Budget, announcing_time_left
from ..engine.execution.journal import Journal
from ..engine.execution.portable import portable
from ..engine.execution.workers import workers_of
from ..engine.maps.applicability import Familiarity
from ..engine.maps.jobs import LEARNING, Searched, SearchPlan, TrainingData
from ..engine.progress import Progress

if TYPE_CHECKING:
    from ..engine.maps.training.trainer import Trainer


@portable(*LEARNING)
def search_and_train(data: TrainingData, plan: SearchPlan, model: Path | None, progress: Progress) -> Searched:
    """The model of what was selected is written too, if it is given a path."""
    from ..engine.maps.holdout import NestedSearch
    from ..engine.maps.training.fits import fingerprint

    trainer, journal = _trainer(data, progress), None
    if plan.journal:
        parts = (
            trainer.evidence,
            trainer.labels,
            trainer.recipe,
            data.seed,
            trainer.device.type,
            progress.part(0, 0.01),
        )
        trainer.resume(journal := Journal(plan.journal, fingerprint(*parts)))
        if trainer.resumed:
            progress.info(f"Resuming an earlier run, with {trainer.resumed} finished fits.")
    kind, end = "layers" if plan.single_layers else "groups", 0.92 if model else 1
    progress.info(f"Searching {plan.space.candidates} {kind} with the {plan.strategy.name} search, by {plan.metric}.")
    budget = Budget(plan.max_fits, plan.max_minutes)
    nested = NestedSearch(
        trainer, plan.strategy, plan.space, plan.metric, plan.members, budget, plan.single_layers, plan.priced
    )
    with workers_of(plan.cluster) as trainer.workers:
        selection = nested.run(announcing_time_left(progress.part(0.01, end)))
        if model:
            _write_final(trainer, selection.groups, plan.members, model, progress.part(end, 1))
    return Searched(replace(selection, fits=trainer.count), nested.held_out, str(journal.folder) if journal else "")


@portable(*LEARNING)
def train_on_everything(data: TrainingData, members: int, model: Path, progress: Progress) -> None:
    _write_final(_trainer(data, progress), data.evidence.groups, members, model, progress)


def _trainer(data: TrainingData, progress: Progress) -> "Trainer":
    from ..engine.maps.learners.networks.device import describe_device

    trainer = data.new_trainer()
    recipe, device = trainer.recipe, describe_device(trainer.device)
    progress.info(f"Training with the {recipe.name} recipe, for {recipe.epochs} epochs, on {device}.")
    return trainer


def _write_final(trainer: "Trainer", subset: Subset, members: int, path: Path, progress: Progress) -> None:
    from ..engine.maps.blend import learn_blend
    from ..engine.maps.model import PARTS
    from ..files.formats.model import write_model

    blend, labels = learn_blend(trainer, subset, None, progress.part(0, 0.5)), trainer.labels
    shares = ", ".join(f"{part} {share:.0%}" for part, share in zip(PARTS, blend.shares, strict=True))
    progress.info(f"Training {members} members for the map, with the shares: {shares}.")
    model = trainer.model(subset, labels.withheld(), members, progress.part(0.5, 1), blend)
    sites = np.zeros(labels.folds.shape, bool)
    sites[labels.sites.cells] = True
    values = [trainer.evidence.values[index] for index in trainer.evidence.indices(subset)]
    ground, rng = labels.training_ground(labels.withheld()), generator(trainer.seed, "familiarity")
    write_model(path, replace(model, familiarity=Familiarity.learn(values, model.layers, ground, sites, rng)))


@dataclass(frozen=True)
class OpenModel:
    layers: tuple[Layer, ...]
    patch_metres: tuple[float, float]
    # From (layer, row, column) with a halo to maps without: score, spread, any applicability, any attributions.
    predict: Callable[[Floats, Progress], Floats]


@portable(*LEARNING)
def open_model(path: Path, applicability: bool, attribution: bool, progress: Progress) -> OpenModel:
    from ..engine.maps.learners.networks.device import choose_device, describe_device
    from ..engine.maps.model import Predictor
    from ..engine.maps.patches import REACH
    from ..files.formats.model import read_model

    model, device = read_model(path), choose_device()
    if applicability and model.familiarity is None:
        raise InputError(
            f"'{path.name}' holds no sample of its training ground, so train it again to map applicability."
        )
    progress.info(f"Predicting on {describe_device(device)}.")
    predictor = Predictor(model, device)

    def predict(values: Floats, progress: Progress) -> Floats:
        maps, centre = (
            [predictor(values, progress.part(0, 0.4 if attribution else 1))],
            values[:, REACH:-REACH, REACH:-REACH],
        )
        if applicability and model.familiarity:
            blocks = np.array_split(centre.reshape(len(centre), -1), centre[0].size // 20_000 + 1, axis=1)
            familiar = [model.familiarity(block, model.layers) for block, _ in progress.part(0, 0).each(blocks)]
            maps.append(np.concatenate(familiar).reshape(1, *centre.shape[1:]))
        if attribution:
            maps.append(predictor.attribution(values, progress.part(0.4, 1)))
        return np.concatenate(maps, dtype=np.float32)

    return OpenModel(model.layers, model.patch_metres, predict)
