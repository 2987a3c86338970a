"""The way in to the map method: searching, training and predicting, each of which can run in another interpreter."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Floats, generator
from ..decisions.success_rate import Standing
from ..evidence.layers import Evidence, Subset
from ..execution.budget import Budget, announcing_time_left
from ..execution.dask_workers import workers_of
from ..execution.journal import Journal
from ..execution.portable import LEARNING, portable
from ..progress import Progress
from ..search.strategy import Space
from .applicability import Applicability
from .blend import learn_blend
from .calibration import calibrated
from .holdout import NestedSearch
from .labelling.labels import Labels
from .model import Model, Predictor, fit_model
from .recipes.recipe import Recipe
from .recipes.registry import recipe_named
from .selection.findings import Selection
from .settings import Searching, Training
from .tiles import Tile
from .training.fits import fingerprint
from .training.trainer import Trainer

CELLS_AT_ONCE = 20_000  # for applicability


@dataclass(frozen=True)
class TrainingData:
    evidence: Evidence
    labels: Labels
    training: Training
    seed: int


@dataclass(frozen=True)
class Searched:
    selection: Selection
    held_out: Floats  # on the labels' grid, while each fold was hidden: the score, and all layers' score
    standings: dict[str, Standing]  # of the hidden deposits, for "selected" and each rival
    model: Model | None
    journal: str
    other_maps: dict[str, Standing] = field(default_factory=dict)  # the user's, on the same ground


@portable(*LEARNING)
def search_and_train(
    data: TrainingData, space: Space, searching: Searching, with_model: bool, progress: Progress
) -> Searched:
    stage = progress.stages(journal=1, search=91, model=8 * with_model)
    trainer, recipe = _start(data, progress)
    journal = None
    if searching.journal and trainer.epochs:
        settings = (recipe.name, trainer.epochs, data.seed, trainer.device)
        journal = Journal(str(searching.journal), fingerprint(data.evidence, data.labels, settings, stage["journal"]))
        trainer.resume(journal)
    if trainer.resumed:
        progress.info(f"Resuming an earlier run, with {trainer.resumed} finished fits.")
    kind = "layers" if searching.single_layers else "groups"
    progress.info(
        f"Searching {space.candidates} {kind} with the {searching.strategy.name} search, by {searching.metric}."
    )
    trainer.budget = Budget(searching.max_fits, searching.max_minutes)
    nested = NestedSearch(trainer, recipe, space, searching, data.training.members)
    with workers_of(searching.cluster) as trainer.workers:
        selection = nested.run(announcing_time_left(stage["search"]))
        model = _final_model(trainer, recipe, selection.groups, nested.members, stage["model"]) if with_model else None
    folder = str(journal.folder) if journal else ""
    return Searched(replace(selection, fits=trainer.count), nested.held_out, nested.standings, model, folder)


@portable(*LEARNING)
def train_on_everything(data: TrainingData, progress: Progress) -> Model:
    return _final_model(*_start(data, progress), data.evidence.groups, data.training.members, progress)


def _start(data: TrainingData, progress: Progress) -> tuple[Trainer, Recipe]:
    recipe = recipe_named(data.training.recipe, progress)
    trainer = Trainer(data.evidence, data.labels, recipe.epochs and (data.training.epochs or recipe.epochs), data.seed)
    networks = ""
    if trainer.epochs:
        trainer.device, described = _device(progress)
        networks = f", for {trainer.epochs} epochs, on {described}"
    progress.info(f"Training with the {recipe.name} recipe{networks}.")
    if muted := [data.evidence.layers[index].name for index in np.flatnonzero(trainer.muted(data.labels.withheld()))]:
        progress.warn(
            f"These count for nothing: {', '.join(muted)}. Their coverage follows the known deposits, and within it "
            "their values do not."
        )
    return trainer, recipe


def _final_model(trainer: Trainer, recipe: Recipe, subset: Subset, members: int, progress: Progress) -> Model:
    stage = progress.stages(blend=4, fit=4, calibrate=1)
    labels = trainer.labels
    blend = learn_blend(trainer, recipe.learners(), subset, None, stage["blend"])
    progress.info(f"Training {members} members for the map, with the shares: {blend.in_words()}.")
    model = fit_model(trainer, subset, labels.withheld(), members, blend, stage["fit"])
    sites = np.zeros(labels.folds.shape, bool)
    sites[labels.sites.cells] = True
    layers = trainer.evidence.indices(subset)
    model = calibrated(model, trainer, layers, stage["calibrate"])
    values = [trainer.evidence.values[index] for index in layers]
    ground = labels.training_ground(labels.withheld())
    rng = generator(trainer.seed, "familiarity")
    applicability = Applicability.learn(values, model.layers, ground, sites, rng)
    provenance = {"recipe": recipe.name, "epochs": trainer.epochs, "members": members, "seed": trainer.seed}
    return replace(model, applicability=applicability, provenance=provenance)


@portable(*LEARNING)
def mapper(
    model: Model, applicability: bool, attribution: bool, progress: Progress
) -> Callable[[Tile, Progress], Floats]:
    """A function from a tile to its maps: the score, its spread, any applicability, and each group's attribution."""
    device = "cpu"
    if model.needs_torch:
        device, described = _device(progress)
        progress.info(f"Predicting on {described}.")
    predictor = Predictor(model, device)

    def maps_of(tile: Tile, progress: Progress) -> Floats:
        stage = progress.stages(scores=4, attribution=6 * attribution)
        maps = [predictor(tile, stage["scores"])]
        if applicability and model.applicability:
            cells = tile.centre.reshape(len(tile.values), -1)
            blocks = np.array_split(cells, cells.shape[1] // CELLS_AT_ONCE + 1, axis=1)
            familiar = [
                model.applicability(block, model.layers) * model.surveyed_share(block)
                for block, _ in progress.still.each(blocks)
            ]
            maps.append(np.concatenate(familiar).reshape(maps[0][:1].shape))
        if attribution:
            maps.append(predictor.attribution(tile, stage["attribution"]))
        return np.concatenate(maps, dtype=np.float32)

    return maps_of


def _device(progress: Progress) -> tuple[str, str]:
    """Where networks will run, by torch's name and in words."""
    from .training.device import choose_device, describe_device

    device = choose_device(progress)
    return device, describe_device(device)
