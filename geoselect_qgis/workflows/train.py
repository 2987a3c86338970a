"""An ensemble, trained on a stack and its labels."""

from collections.abc import Sequence

from ..engine.errors import InputError
from ..engine.evidence.layers import Evidence, Layer
from ..engine.maps.jobs import TrainingData
from ..engine.maps.patches import MOST_VALUES
from ..engine.progress import SILENT, Progress
from ..files.formats.labels import read_labels, scale_of
from ..files.formats.selection import read_selected_groups
from ..files.rasters.raster import RasterLike, RasterSource
from ..files.rasters.stack import Stack
from ..files.staging import FilePath, staged
from .candidates import each_alone
from .learning import train_on_everything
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
        data = training_data(opened, labels, layers, training, seed, progress.part(0, 0.1))
        train_on_everything(data, training.members, path, progress.part(0.1, 1))


def training_data(
    stack: Stack, labels: RasterLike, layers: Sequence[Layer], training: Training, seed: int, progress: Progress
) -> TrainingData:
    if training.members < 2:
        raise InputError(f"An ensemble needs at least two members to have a spread, not {training.members}.")
    loaded = read_labels(labels, stack, progress.part(0, 0.2))
    if loaded.folds.size * len(layers) > 1.25 * MOST_VALUES:
        raise InputError(f"'{stack.name}' has too many layers to train on with these labels, so label it afresh.")
    values = stack.read_working(layers, loaded.window, scale_of(loaded.rule.patch, stack), progress.part(0.2, 1))
    return TrainingData(Evidence(values, tuple(layers)), loaded, training.recipe, training.epochs, seed)
