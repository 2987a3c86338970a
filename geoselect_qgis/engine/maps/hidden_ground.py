"""The one way in which any map is ranked on hidden folds: each deposit against the cells of its own fold."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Floats, Ints, Mask, generator, percentiles
from ..decisions.success_rate import Standing
from ..search.verdict import Comparison
from .judge import AucJudge
from .labelling.labels import Labels, Sites

SEARCHED_CELLS = 50_000


def cells_to_beat(labels: Labels, ground: Mask) -> Ints:
    """Flat indices: all of the ground, or with an effort, cells drawn as the search was made."""
    cells = np.flatnonzero(ground)
    if labels.effort is None or not len(cells):
        return cells
    return labels.drawn_as_searched(cells, SEARCHED_CELLS, generator(0, "searched ground"))


def standing_on(scores: Floats, sites: Sites, cells: Ints) -> Standing:
    """`scores` are on the labels' grid."""
    return Standing.among(scores[sites.cells], sites.shares, [scores.take(cells)])


def mapped_folds(labels: Labels, mapped: Mask) -> Iterator[tuple[Mask, Sites]]:
    """The mapped ground and sites of each fold that has both."""
    for fold in labels.fold_numbers:
        ground = labels.scored_ground(fold) & mapped
        sites = labels.sites.where(ground[labels.sites.cells])
        if len(sites.shares):
            yield ground, sites


def ranks_by_fold(scores: Floats, labels: Labels) -> Floats:
    """The share of its own fold that each cell outranks, and NaN where no fold was hidden."""
    ranks = np.full(scores.shape, np.nan, np.float32)
    for ground, _ in mapped_folds(labels, ~np.isnan(scores)):
        ranks[ground] = percentiles(scores[ground], scores.take(cells_to_beat(labels, ground)))
    return ranks


def compared(held_out: Floats, other: Floats, labels: Labels) -> tuple[Comparison, Standing] | None:
    """Another map against the one from the hidden folds, on the ground that both cover, if that has a deposit."""
    folds = list(mapped_folds(labels, ~np.isnan(held_out) & ~np.isnan(other)))
    if not folds:
        return None
    ours, theirs = (
        Standing.joined([standing_on(scores, sites, cells_to_beat(labels, ground)) for ground, sites in folds])
        for scores in (held_out, other)
    )
    return AucJudge([sites for _, sites in folds]).compare(ours.ranks, theirs.ranks), theirs
