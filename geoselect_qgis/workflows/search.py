"""Which groups help, and what choosing them is worth on unseen ground."""

from pathlib import Path

from ..engine.errors import InputError
from ..engine.execution.journal import discarding
from ..engine.maps.jobs import Searched, SearchPlan
from ..engine.maps.labelling.labels import Labels
from ..engine.maps.labelling.validation_cells import METRICS
from ..engine.maps.selection.findings import Selection
from ..engine.progress import SILENT, Progress
from ..files.formats.labels import working_grid
from ..files.formats.selection import write_selection
from ..files.rasters.raster import RasterLike, RasterSource
from ..files.rasters.stack import Stack
from ..files.staging import FilePath, staged_where_given
from ..report.provenance import Provenance
from .candidates import candidates_of
from .learning import search_and_train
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
    opened = Stack(stack)
    with staged_where_given(output, report, inputs=[opened.source.path, RasterSource.of(labels).path]) as paths:
        found, loaded = searched(opened, labels, searching, training, seed, None, progress)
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
    model: Path | None,
    progress: Progress,
) -> tuple[Searched, Labels]:
    """The journal is left for the caller to discard, once it has saved the results."""
    if searching.metric not in METRICS:
        raise InputError(f"There is no metric '{searching.metric}', only {' and '.join(METRICS)}.")
    candidates, strategy = candidates_of(stack, searching), searching.strategy
    strategy.budget(candidates.space.free().candidates)
    data = training_data(stack, labels, candidates.layers, training, seed, progress.part(0, 0.02))
    plan = SearchPlan(
        strategy,
        candidates.space,
        searching.metric,
        training.members,
        searching.max_fits,
        searching.max_minutes,
        searching.single_layers,
        bool(searching.costs),
        str(searching.journal or ""),
        searching.cluster,
    )
    found = search_and_train(data, plan, model, progress.part(0.02, 1))
    for line in found.selection.in_words():
        progress.info(line)
    for point in found.selection.front if strategy.weighs_cost else ():
        progress.info(f"On the Pareto front: {point.mean:.3f} at a cost of {point.cost:g}, {', '.join(point.groups)}.")
    return found, data.labels
