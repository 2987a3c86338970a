"""An ensemble, trained on a stack and its labels."""

from collections.abc import Sequence

from ..engine.blend import learn_blend
from ..engine.cnn.device import choose_device, describe_device
from ..engine.cnn.recipes import recipe_named
from ..engine.errors import InputError
from ..engine.evidence import Evidence, Layer, Subset
from ..engine.model import PARTS, Model
from ..engine.patches import MOST_VALUES
from ..engine.progress import SILENT, Progress
from ..engine.trainer import Trainer
from ..files.labels import read_labels, scale_of
from ..files.model import write_model
from ..files.rasters import RasterLike, RasterSource
from ..files.selection import read_selected_groups
from ..files.stack import Stack
from ..files.staging import FilePath, staged
from .candidates import each_alone
from .settings import Training


def train_model(
    stack: RasterLike,
    labels: RasterLike,
    output: FilePath,
    selection: FilePath | None = None,
    training: Training = Training(),
    seed: int = 0,
    progress: Progress = SILENT,
) -> None:
    """Train on all labelled ground outside any validation area, with the selected groups or else every layer."""
    opened = Stack(stack)
    layers = opened.layers
    if selection is not None:
        groups, single_layers = read_selected_groups(selection)
        layers = tuple(layer for layer in (each_alone(layers) if single_layers else layers) if layer.group in groups)
        if missing := [group for group in groups if all(layer.group != group for layer in layers)]:
            raise InputError(f"'{opened.name}' is missing the selected group '{missing[0]}'.")
    inputs = [opened.source.path, RasterSource.of(labels).path, *([selection] if selection else [])]
    with staged(output, inputs=inputs) as (path,):
        trainer = open_trainer(opened, labels, layers, training, seed, progress.part(0, 0.1))
        write_model(path, final_model(trainer, trainer.evidence.groups, training.members, progress.part(0.1, 1)))


def final_model(trainer: Trainer, subset: Subset, members: int, progress: Progress) -> Model:
    blend = learn_blend(trainer, subset, None, progress.part(0, 0.6))
    shares = ", ".join(f"{part} {share:.0%}" for part, share in zip(PARTS, blend.shares, strict=True))
    progress.info(f"Training {members} members for the map, with the shares: {shares}.")
    return trainer.model(subset, trainer.labels.withheld(), members, progress.part(0.6, 1), blend)


def open_trainer(
    stack: Stack, labels: RasterLike, layers: Sequence[Layer], training: Training, seed: int, progress: Progress
) -> Trainer:
    recipe, device = recipe_named(training.recipe, training.epochs), choose_device()
    if training.members < 2:
        raise InputError(f"An ensemble needs at least two members to have a spread, not {training.members}.")
    loaded = read_labels(labels, stack, progress.part(0, 0.2))
    if loaded.folds.size * len(layers) > 1.25 * MOST_VALUES:
        raise InputError(f"'{stack.name}' has too many layers to train on with these labels, so label it afresh.")
    values = stack.read_working(layers, loaded.window, scale_of(loaded.rule.patch, stack), progress.part(0.2, 1))
    progress.info(f"Training with the {recipe.name} recipe, for {recipe.epochs} epochs, on {describe_device(device)}.")
    return Trainer(Evidence(values, tuple(layers)), loaded, recipe, seed, device)
