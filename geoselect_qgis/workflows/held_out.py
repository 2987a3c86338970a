"""The map from the hidden folds, and other maps scored on the same ground."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..engine.arrays import Floats
from ..engine.errors import InputError
from ..engine.evidence.layers import Layer
from ..engine.maps.hidden_ground import compared, mapped_folds, ranks_by_fold
from ..engine.maps.jobs import Searched
from ..engine.maps.labelling.labels import Labels
from ..engine.progress import Progress
from ..files.formats.labels import on_stack_cells, working_grid
from ..files.formats.scores import TrainedOn
from ..files.rasters.aligned import first_band_on
from ..files.rasters.names import raster_names
from ..files.rasters.raster import Raster, RasterLike, RasterWriter
from ..files.rasters.stack import Stack


def read_other_maps(
    rasters: Sequence[RasterLike], stack: Stack, labels: Labels, progress: Progress
) -> dict[str, Floats]:
    """Each one's first band on the labels' grid, by its name."""
    opened = [Raster(each) for each in rasters]
    names = raster_names([raster.source for raster in opened])
    maps = {}
    for (name, raster), part in progress.each(list(zip(names, opened, strict=True))):
        maps[name] = first_band_on(raster, working_grid(stack, labels), part)
        if labels.fold_numbers and not any(mapped_folds(labels, ~np.isnan(maps[name]))):
            raise InputError(f"The map '{name}' has no value at any deposit of the folds, so check its CRS and extent.")
    return maps


def with_comparisons(found: Searched, others: dict[str, Floats], labels: Labels, progress: Progress) -> Searched:
    comparisons = {}
    standings = {}
    for name, scores in others.items():
        both = compared(found.held_out[0], scores, labels)
        if both is None:
            progress.warn(f"The map '{name}' covers no deposit that was hidden, so it cannot be compared.")
            continue
        comparisons[name], standings[name] = both
        covered = standings[name].shares.sum() / found.standings["selected"].shares.sum()
        if covered < 0.999:
            progress.warn(f"The map '{name}' covers {covered:.0%} of the hidden deposits, and is compared only there.")
        if comparisons[name].score.high < 0.5:
            progress.warn(f"The map '{name}' does worse than a guess. Its higher values must be the better ground.")
    if comparisons:
        progress.info("A map that was made from these deposits is flattered here, since they were not hidden from it.")
    return replace(found, selection=replace(found.selection, compared=comparisons), other_maps=standings)


def write_held_out(path: Path, found: Searched, labels: Labels, stack: Stack, progress: Progress) -> None:
    """On the stack's grid: the share of its own fold that each cell outranked, while that fold was hidden."""
    if not found.selection.holdouts:
        progress.warn("No fold was hidden, so the held-out map is blank.")
    ranks = ranks_by_fold(found.held_out[0], labels)
    metadata = TrainedOn.of(stack.grid, np.empty((0, 2))).metadata()
    with RasterWriter(path, stack.grid, [Layer("held-out rank", "")], metadata=metadata) as writer:
        for window in stack.windows(1):
            writer.write(0, window, on_stack_cells(ranks, np.nan, labels, stack, window))
