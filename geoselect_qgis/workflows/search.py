"""Which groups help, and what choosing them is worth on unseen ground."""

from ..engine.errors import InputError
from ..engine.evidence import group_members
from ..engine.probes import METRICS
from ..engine.progress import SILENT, Progress
from ..engine.search.bandit import Bandit
from ..engine.search.exhaustive import Exhaustive
from ..engine.search.strategy import Strategy
from ..engine.selection import Selection
from ..engine.trainer import Trainer
from ..engine.validation import select
from ..files.rasters import RasterLike, RasterSource
from ..files.selection import write_selection
from ..files.stack import Stack
from ..files.staging import FilePath, staged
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
    with staged(output, inputs=[opened.source.path, RasterSource.of(labels).path]) as (path,):
        selection, _ = search_stack(opened, labels, searching, training, seed, progress)
        write_selection(path, selection)
    return selection


def search_stack(
    stack: Stack, labels: RasterLike, searching: Searching, training: Training, seed: int, progress: Progress
) -> tuple[Selection, Trainer]:
    if searching.metric not in METRICS:
        raise InputError(f"There is no metric '{searching.metric}', only {' and '.join(METRICS)}.")
    groups = len(group_members(stack.layers))
    strategy: Strategy = searching.strategy or (Exhaustive() if groups <= 9 else Bandit())
    strategy.budget(groups)
    trainer = open_trainer(stack, labels, stack.layers, training, seed, progress.part(0, 0.03))
    progress.info(f"Searching {groups} groups with the {strategy.name} search, by {searching.metric}.")
    selection = select(trainer, strategy, searching.metric, training.members, progress.part(0.03, 1))
    progress.info(f"Selected: {', '.join(selection.groups)}.")
    progress.info(
        f"On unseen ground the AUC is {selection.holdout_auc:.3f} with selection and "
        f"{selection.holdout_auc_all:.3f} without, where 0.5 is chance."
    )
    return selection, trainer
