"""Gathers what each target's sheet shows."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Mask, Window, window_shape
from ..core.progress import Progress
from ..evidence.assembly import assembled, is_stack
from ..evidence.stack import Stack
from ..files.rasters import Raster
from ..files.staging import workspace
from ..prospectivity.companions import Companions
from ..prospectivity.formats import HOLDOUT_ITEM
from ..report.text import Provenance
from .known_deposits import KnownDeposits

MOST_SHEETS = 100
LEAST_MARGIN = 10  # cells around a target in its close-up


class Target(NamedTuple):
    window: Window
    cells: Mask  # of the window
    row: dict[str, Any]  # of the table
    effects: dict[str, float]  # of each group on the score's logit, if the map says


def write_target_sheets(
    path: Path,
    scores: Raster,
    targets: Sequence[Target],
    deposits: KnownDeposits | None,
    evidence: Companions,
    provenance: Provenance,
    progress: Progress,
) -> None:
    from ..report.maps import Picture
    from .report import Deposits, GroupAtTarget, Sheet, TargetEvidence, write_sheets

    stage = progress.stages(assemble=2, sample=1, gather=1, draw=6)
    overview = Picture.of(scores)
    ground = overview.values[~np.isnan(overview.values)]
    sheets = []
    with ExitStack() as files:
        layers = None
        if evidence.inputs:
            assembly = replace(evidence.assembly, grid=scores.source, crs="")
            if is_stack(evidence.inputs, evidence.assembly) and Stack(evidence.inputs[0]).grid.matches(scores.grid):
                assembly = evidence.assembly
            stack = files.enter_context(assembled(evidence.inputs, assembly, workspace(path), stage["assemble"].quiet))
            layers = TargetEvidence(stack, stage["sample"])
        for target, _ in stage["gather"].each(targets[:MOST_SHEETS]):
            groups = {each.name: each for each in layers.groups_at(target.window, target.cells)} if layers else {}
            for name, effect in target.effects.items():
                groups[name] = groups.get(name, GroupAtTarget(name, None, 1, []))._replace(effect=effect)
            around, cells = _surroundings(target, scores)
            close_up = Picture("Close-up", scores.read([0], around)[0], scores.grid.cropped(around), ground=ground)
            sheets.append(Sheet(target.row, close_up, cells, list(groups.values())))
    known = Deposits(deposits.places, deposits.labels) if deposits else Deposits(np.empty((0, 2)), [])
    write_sheets(path, overview, sheets, known, _notes(scores, targets, bool(layers)), provenance, stage["draw"])


def _surroundings(target: Target, scores: Raster) -> tuple[Window, Mask]:
    """A square around the target, as far as the map goes, and the target's cells in it."""
    side = max(target.cells.shape) + 2 * max(LEAST_MARGIN, max(target.cells.shape) // 2)
    starts = [(part.start + part.stop - side) // 2 for part in target.window]
    rows, columns = (
        slice(max(0, at), min(size, at + side)) for at, size in zip(starts, scores.grid.shape, strict=True)
    )
    cells = np.zeros(window_shape((rows, columns)), bool)
    down, across = target.window[0].start - rows.start, target.window[1].start - columns.start
    cells[down : down + len(target.cells), across : across + target.cells.shape[1]] = target.cells
    return (rows, columns), cells


def _notes(scores: Raster, targets: Sequence[Target], has_evidence: bool) -> list[str]:
    shown = f", of which the best {MOST_SHEETS} have a sheet" * (len(targets) > MOST_SHEETS)
    notes = [f"There are {len(targets)} targets{shown}. A score ranks ground, and is not the chance of a discovery."]
    if holdout := scores.metadata.get(HOLDOUT_ITEM):
        notes.append(f"On ground that it had not seen, this map's AUC was {holdout}, where a guess gets 0.5.")
    else:
        notes.append("This map carries no score from hidden ground, so nothing here says whether it beats a guess.")
    if targets and targets[0].effects:
        notes.append("An effect is what a group adds to the score's log-odds. It shows what the map used, not a cause.")
    if has_evidence:
        return [*notes, "Values are medians over the target. A percentile is the share of the map that is lower."]
    return [*notes, "Give the evidence as STACK to see its values, and which surveys are missing."]
