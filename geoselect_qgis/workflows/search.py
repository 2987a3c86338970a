"""Which groups help, and what choosing them is worth on unseen ground."""

from ..engine.errors import InputError
from ..engine.execution.journal import discarding
from ..engine.maps.jobs import Searched, search_and_train
from ..engine.maps.labelling.labels import Labels
from ..engine.maps.labelling.validation_cells import METRICS
from ..engine.maps.selection.findings import UNTESTED, Selection
from ..engine.progress import SILENT, Progress
from ..files.formats.labels import working_grid
from ..files.formats.selection import write_selection
from ..files.rasters.raster import RasterLike, RasterSource
from ..files.rasters.stack import Stack
from ..files.staging import FilePath, staged_where_given
from ..report.provenance import Provenance
from .candidates import candidates_of
from .settings import Searching, Training
from .train import training_data


def search(
    stack: RasterLike,
    labels: RasterLike,
    output: FilePath,
    searching: Searching = Searching(),
    training: Training = Training(),
    seed: int = 0,
    progress: Progress = SILENT,
    *,
    report: FilePath | None = None,
    provenance: Provenance = Provenance(),
) -> Selection:
    """Find which groups of a stack help, and score the whole procedure on hidden folds.

    Parameters
    ----------
    stack : a raster whose bands are named layers, in their own units.
    labels : from `label_occurrences`, on the stack's grid.
    output : the selection file to write, as JSON.
    searching : the strategy, what is forced in or out, the costs, and any budget.
    training : the recipe and the ensemble's size.
    seed : the same one gives the same selection on the same device.
    progress : takes the log and the progress, and can cancel.
    report : an HTML file to write.
    provenance : the settings and the command that end the report.

    Returns
    -------
    The `Selection`: its `groups`, its `holdout_auc` from 0.5 for a guess to 1, and all of it `in_words()`.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> quick = workflows.Training(members=2, epochs=1)
    >>> workflows.search("stack.tif", "labels.tif", "new.json", training=quick).groups
    ('magnetics',)
    """
    opened = Stack(stack)
    with staged_where_given(output, report, inputs=[opened.source.path, RasterSource.of(labels).path]) as paths:
        found, loaded = searched(opened, labels, searching, training, seed, False, progress)
        with discarding(found.journal):
            write_selection(paths[output], found.selection)
            if report:
                from ..report.prospectivity import write_map_report

                write_map_report(paths[report], found, loaded, working_grid(opened, loaded), [], provenance)
    return found.selection


def searched(
    stack: Stack,
    labels: RasterLike,
    searching: Searching,
    training: Training,
    seed: int,
    with_model: bool,
    progress: Progress,
) -> tuple[Searched, Labels]:
    """The journal is left for the caller to discard, once it has saved the results."""
    if searching.metric not in METRICS:
        raise InputError(f"There is no metric '{searching.metric}', only {' and '.join(METRICS)}.")
    stage = progress.stages(read=2, search=98)
    candidates = candidates_of(stack, searching)
    searching.strategy.budget(candidates.space.free().candidates)  # refuses before any work
    data = training_data(stack, labels, candidates.layers, training, seed, stage["read"])
    found = search_and_train(data, candidates.space, searching, with_model, stage["search"])
    for line in found.selection.in_words():
        (progress.warn if line == UNTESTED else progress.info)(line)
    for point in found.selection.front if searching.strategy.weighs_cost else ():
        progress.info(f"On the Pareto front: {point.mean:.3f} at a cost of {point.cost:g}, {', '.join(point.groups)}.")
    return found, data.labels
