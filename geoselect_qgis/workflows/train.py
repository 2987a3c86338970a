"""An ensemble, trained on a stack and its labels."""

from collections.abc import Sequence

from ..engine.errors import InputError
from ..engine.evidence.layers import Evidence, Layer
from ..engine.maps.jobs import TrainingData, train_on_everything
from ..engine.maps.patches import MOST_VALUES
from ..engine.progress import SILENT, Progress
from ..files.formats.labels import read_labels, scale_of
from ..files.formats.model import write_model
from ..files.formats.selection import read_selected_groups
from ..files.rasters.raster import RasterLike, RasterSource
from ..files.rasters.stack import Stack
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
    """Train a model on all labelled ground outside any validation area, and write it.

    Its map fits these deposits by design, so quote the search's holdout AUC and no score against them.

    Parameters
    ----------
    stack : a raster whose bands are named layers, in their own units.
    labels : from `label_occurrences`, on the stack's grid.
    output : the model file to write, by custom a ``.gsmodel``.
    selection : a file from `search`, whose groups are used. By default every layer is.
    training : the recipe and the ensemble's size.
    seed : the same one gives the same model on the same device.
    progress : takes the log and the progress, and can cancel.

    Returns
    -------
    Nothing. `predict` takes the file.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> quick = workflows.Training(members=2, epochs=1)
    >>> workflows.train_model("stack.tif", "labels.tif", "new.gsmodel", "selection.json", quick)
    """
    stage = progress.stages(read=1, train=9)
    opened = Stack(stack)
    layers = opened.layers
    if selection is not None:
        groups, single_layers = read_selected_groups(selection)
        layers = tuple(layer for layer in (each_alone(layers) if single_layers else layers) if layer.group in groups)
        if missing := [group for group in groups if all(layer.group != group for layer in layers)]:
            raise InputError(f"'{opened.name}' is missing the selected group '{missing[0]}'.")
    inputs = [opened.source.path, RasterSource.of(labels).path, *([selection] if selection else [])]
    with staged(output, inputs=inputs) as (path,):
        data = training_data(opened, labels, layers, training, seed, stage["read"])
        write_model(path, train_on_everything(data, stage["train"]))


def training_data(
    stack: Stack, labels: RasterLike, layers: Sequence[Layer], training: Training, seed: int, progress: Progress
) -> TrainingData:
    stage = progress.stages(labels=1, layers=4)
    if training.members < 2:
        raise InputError(f"An ensemble needs at least two members to have a spread, not {training.members}.")
    if training.epochs is not None and training.epochs < 1:
        raise InputError(f"Training needs at least one epoch, not {training.epochs}.")
    loaded = read_labels(labels, stack, stage["labels"])
    if loaded.folds.size * len(layers) > 1.25 * MOST_VALUES:
        raise InputError(f"'{stack.name}' has too many layers to train on with these labels, so label it afresh.")
    values = stack.read_working(layers, loaded.window, scale_of(loaded.rule.patch, stack), stage["layers"])
    return TrainingData(Evidence(values, tuple(layers)), loaded, training, seed)
