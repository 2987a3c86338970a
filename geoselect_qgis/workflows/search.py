"""Which groups help, and what choosing them is worth on unseen ground."""

from collections.abc import Sequence
from dataclasses import replace

from ..engine.errors import InputError
from ..engine.execution.journal import discard
from ..engine.maps.jobs import Searched, search_and_train
from ..engine.maps.labelling.labels import Labels
from ..engine.maps.labelling.validation_cells import METRICS
from ..engine.maps.selection.findings import UNTESTED, Selection
from ..engine.progress import SILENT, Progress
from ..files.formats.labels import working_grid
from ..files.formats.selection import write_selection
from ..files.rasters.raster import RasterLike, require_geotiff
from ..files.rasters.stack import Stack
from ..files.staging import FilePath, staged_where_given
from ..report.provenance import Provenance
from .candidates import candidate_layers, forced_layers, listing, space_of
from .held_out import read_other_maps, with_comparisons, write_held_out
from .settings import Searching, Training
from .training_data import EffortLike, prepare_training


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
    effort: EffortLike | None = None,
    compare: Sequence[RasterLike] = (),
    held_out: FilePath | None = None,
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
    effort : a raster or points of where people have looked, such as cover thickness or drillholes.
    compare : other maps to score on the same folds, in any unit, with higher values for better ground.
    held_out : a GeoTIFF to write: the share of its own fold that each cell outranked, while that fold was hidden.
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
    require_geotiff(*filter(None, [held_out]))
    with staged_where_given(output, report, held_out, inputs=[stack, labels, effort, *compare]) as paths:
        found, loaded = searched(opened, labels, searching, training, seed, False, progress, effort, compare)
        write_selection(paths[output], found.selection)
        if held_out:
            write_held_out(paths[held_out], found, loaded, opened, progress)
        if report:
            from ..report.prospectivity import write_map_report

            write_map_report(paths[report], found, loaded, working_grid(opened, loaded), [], provenance)
    discard(found.journal)
    return found.selection


def searched(
    stack: Stack,
    labels: RasterLike,
    searching: Searching,
    training: Training,
    seed: int,
    with_model: bool,
    progress: Progress,
    effort: EffortLike | None = None,
    compare: Sequence[RasterLike] = (),
) -> tuple[Searched, Labels]:
    """The journal is left for the caller to discard, once it has saved the results."""
    if searching.metric not in METRICS:
        raise InputError(f"There is no metric '{searching.metric}', only {' and '.join(METRICS)}.")
    stage = progress.stages(read=2, other_maps=bool(compare), search=98)
    layers = candidate_layers(stack, searching)
    searching.strategy.budget(space_of(stack, layers, searching).free().candidates)  # refuses before any work
    forced = forced_layers(stack, searching.force_in)
    prepared = prepare_training(stack, labels, layers, forced, effort, training, seed, stage["read"])
    data = prepared.data
    others = read_other_maps(compare, stack, data.labels, stage["other_maps"])
    space = space_of(stack, data.evidence.layers, searching)
    found = search_and_train(data, space, searching, with_model, stage["search"])
    order = listing(stack, searching.single_layers)
    selection = replace(found.selection.listed_as(order), left_out=prepared.left_out, forced_in=prepared.forced_in)
    found = replace(found, selection=selection, model=found.model and found.model.listed_as(order))
    found = with_comparisons(found, others, data.labels, progress)
    for line in found.selection.in_words():
        (progress.warn if line == UNTESTED else progress.info)(line)
    for point in found.selection.front if searching.strategy.weighs_cost else ():
        progress.info(f"On the Pareto front: {point.mean:.3f} at a cost of {point.cost:g}, {', '.join(point.groups)}.")
    return found, data.labels
