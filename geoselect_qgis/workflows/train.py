"""An ensemble, trained on a stack and its labels."""

from collections.abc import Sequence

from ..engine.errors import InputError
from ..engine.maps.jobs import train_on_everything
from ..engine.progress import SILENT, Progress
from ..files.formats.model import write_model
from ..files.formats.selection import read_selected
from ..files.rasters.raster import RasterLike
from ..files.rasters.stack import Stack
from ..files.staging import FilePath, staged
from .candidates import forced_layers, in_order, listing
from .settings import Training
from .training_data import EffortLike, prepare_training


def train_model(
    stack: RasterLike,
    labels: RasterLike,
    output: FilePath,
    selection: FilePath | None = None,
    training: Training = Training(),
    seed: int = 0,
    progress: Progress = SILENT,
    *,
    effort: EffortLike | None = None,
    force_in: Sequence[str] = (),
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
    effort : a raster or points of where people have looked, such as cover thickness or drillholes.
    force_in : names or patterns of layers that stay even if they look as if made from the deposits.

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
    layers = in_order(opened.layers, False)
    forced = forced_layers(opened, force_in)
    order = listing(opened, False)
    if selection is not None:
        selected = read_selected(selection)
        order = listing(opened, selected.single_layers)
        layers = [layer for layer in in_order(layers, selected.single_layers) if layer.group in selected.groups]
        forced.update(selected.forced_in)
        if missing := [group for group in selected.groups if all(layer.group != group for layer in layers)]:
            raise InputError(f"'{opened.name}' is missing the selected group '{missing[0]}'.")
    with staged(output, inputs=[stack, labels, selection, effort]) as (path,):
        prepared = prepare_training(opened, labels, layers, forced, effort, training, seed, stage["read"])
        write_model(path, train_on_everything(prepared.data, stage["train"]).listed_as(order))
