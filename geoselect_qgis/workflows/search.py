"""Which groups help, and what choosing them is worth on unseen ground."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.budget import Budget, announcing_time_left
from ..engine.errors import InputError
from ..engine.fits import fingerprint
from ..engine.journal import Journal, discarding
from ..engine.probes import METRICS
from ..engine.progress import SILENT, Progress
from ..engine.selection import Selection
from ..engine.trainer import Trainer
from ..engine.validation import NestedSearch
from ..files.rasters import RasterLike, RasterSource
from ..files.selection import write_selection
from ..files.stack import Stack
from ..files.staging import FilePath, staged
from .candidates import candidates_of
from .settings import Searching, Training
from .train import open_trainer


def search(
    stack: RasterLike,
    labels: RasterLike,
    output: FilePath,
    searching: Searching = Searching(),
    training: Training = Training(),
    seed: int = 0,
    progress: Progress = SILENT,
) -> Selection:
    opened = Stack(stack)
    with (
        staged(output, inputs=[opened.source.path, RasterSource.of(labels).path]) as (path,),
        searched(opened, labels, searching, training, seed, progress) as (selection, _),
    ):
        write_selection(path, selection)
    return selection


@contextmanager
def searched(
    stack: Stack, labels: RasterLike, searching: Searching, training: Training, seed: int, progress: Progress
) -> Iterator[tuple[Selection, Trainer]]:
    """The journal is kept until the block has succeeded."""
    if searching.metric not in METRICS:
        raise InputError(f"There is no metric '{searching.metric}', only {' and '.join(METRICS)}.")
    candidates, strategy = candidates_of(stack, searching), searching.strategy
    strategy.budget(candidates.space.free().candidates)
    trainer, journal = open_trainer(stack, labels, candidates.layers, training, seed, progress.part(0, 0.02)), None
    if searching.journal is not None:
        parts = (trainer.evidence, trainer.labels, trainer.recipe, seed, trainer.device.type, progress.part(0.02, 0.03))
        journal = Journal(str(searching.journal), fingerprint(*parts))
        trainer.resume(journal)
        if trainer.resumed:
            progress.info(f"Resuming an earlier run, with {trainer.resumed} finished fits.")
    kind = "layers" if searching.single_layers else "groups"
    progress.info(
        f"Searching {candidates.space.candidates} {kind} with the {strategy.name} search, by {searching.metric}."
    )
    budget = Budget(searching.max_fits, searching.max_minutes)
    nested = NestedSearch(
        trainer, strategy, candidates.space, searching.metric, training.members, budget, searching.single_layers
    )
    selection = nested.run(announcing_time_left(progress.part(0.03, 1)))
    for line in selection.in_words():
        progress.info(line)
    if strategy.weighs_cost:
        for point in selection.front:
            progress.info(
                f"On the Pareto front: {point.mean:.3f} at a cost of {point.cost:g}, {', '.join(point.groups)}."
            )
    with discarding(str(journal.folder) if journal else ""):
        yield selection, trainer
