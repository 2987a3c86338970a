"""Spatial block cross-validation (Roberts and others, 2017): the folds, and the cells on which they are validated.

Folds are rectangles with like numbers of occurrences, cut between camps. With too few for that, each camp is a fold.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.cluster import hierarchy
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints, Mask, Window, bounding_window, cells_at, generator, percentiles
from ..core.progress import SILENT, Progress
from ..core.resampling import Scale
from ..search.statistics import clustered_error
from .labels import (
    LEAST_TO_SELECT,
    NEGATIVE,
    POSITIVE,
    TRAINING_ONLY,
    UNLABELLED,
    Folds,
    LabelRule,
    Labels,
    Sites,
    camps,
)
from .scoring import auc, fold_sites, reward

LEAST_PER_FOLD = 3
LEAST_CAMPS = 3  # to leave one out at a time: a score from two would be an anecdote
MOST_CAMP_FOLDS = 7
MOST_LINKED = 4000  # cells of occurrences: linking compares every pair
LEAST_SHARE = 0.5  # of an occurrence, since a line or polygon may lie partly in a gap
AMPLE_PER_FOLD = 5
MOST_FOLDS, MOST_VALIDATION_FOLDS = 5, 3
AREA_WEIGHT = 0.3  # in a cut's cost: like areas matter less than like numbers of occurrences
THINNESS_WEIGHT = 0.15  # a thin fold loses more of its neighbours' ground to the gap
JITTERS = (0.03, 0.2, 0.5, 1.0)  # on the cost of a cut: later attempts stray further from the best

# The validation cells that are drawn from each fold.
BACKGROUND_CELLS = 900
POSITIVE_CELLS = 200
NEGATIVE_CELLS = 100
SITE, BACKGROUND, POSITIVE_CELL, NEGATIVE_CELL = range(4)
METRICS = ("auc", "reward")

Logits = Mapping[int, Floats]  # for each fold, on its validation cells, which lie along the last axis


def assign_folds(
    classes: Ints,
    validation: Mask | None,
    sites: Sites,
    rule: LabelRule,
    scale: Scale,
    seed: int,
    progress: Progress = SILENT,
) -> Ints | None:
    """The fold of each stack cell, with as many folds as the occurrences allow, or None if they allow too few.

    Given a validation area, only that is divided, and the other labelled ground is for training.
    """
    labelled = classes != UNLABELLED
    divided = labelled if validation is None else labelled & validation
    inside = sites.where(divided[sites.cells] & (sites.weights > 0))
    if inside.merged().count() < LEAST_TO_SELECT:
        return None
    most = min(MOST_FOLDS if validation is None else MOST_VALIDATION_FOLDS, max(3, inside.count() // AMPLE_PER_FOLD))
    gap = (rule.gap * scale[0], rule.gap * scale[1])
    for (count, jitter), _ in progress.each(list(product(range(int(most), 1, -1), JITTERS))):
        folds = no_folds(classes)
        cutter = _Cutter(divided, gap, jitter, generator(seed, "folds", count, jitter))
        blocks = cutter.divide(bounding_window(divided), inside, count)
        for fold, block in enumerate(blocks, 1):
            folds[block][divided[block]] = fold
        labels = Labels.from_stack_cells(classes, folds, sites, rule, scale)
        # Two folds can still score a map honestly, though not a search.
        if (
            len(labels.fold_numbers) == count
            and _can_hold_out(labels, LEAST_PER_FOLD)
            and (labels.can_nest or count == 2)
        ):
            return folds
    return None


def camp_folds(classes: Ints, validation: Mask | None, sites: Sites, rule: LabelRule, scale: Scale) -> Ints | None:
    """For too few occurrences to cut rectangles around: each camp is a fold, with the ground that is nearest to it.

    A validation area is one fold.
    """
    folds = no_folds(classes)
    cells = np.argwhere(classes != UNLABELLED if validation is None else (classes != UNLABELLED) & validation)
    places = np.unique(np.floor(sites.positions[sites.weights > 0] / scale), axis=0)
    if validation is None:
        if not LEAST_CAMPS <= len(places) <= MOST_LINKED:
            return None
        tree = hierarchy.linkage(places, "single", "chebyshev")
        camp = hierarchy.fcluster(tree, rule.gap, "distance")
        if camp.max() < LEAST_CAMPS:
            return None
        camp = camp if camp.max() <= MOST_CAMP_FOLDS else hierarchy.fcluster(tree, MOST_CAMP_FOLDS, "maxclust")
        folds[tuple(cells.T)] = camp[KDTree(places + 0.5).query((cells + 0.5) / scale)[1]]
    else:
        folds[tuple(cells.T)] = 1
    labels = Labels.from_stack_cells(classes, folds, sites, rule, scale)
    return folds if labels.fold_numbers and _can_hold_out(labels, LEAST_SHARE) else None


def no_folds(classes: Ints) -> Ints:
    """All the labelled ground is trained on, and nothing can be tested."""
    return np.where(classes == UNLABELLED, UNLABELLED, TRAINING_ONLY).astype(np.uint8)


def _can_hold_out(labels: Labels, least_occurrences: float) -> bool:
    return all(
        labels.holds_both_classes(ground, least_occurrences)
        for fold in labels.fold_numbers
        for ground in (labels.scored_ground(fold), labels.training_ground(labels.withheld(fold)))
    )


@dataclass(frozen=True)
class _Cutter:
    """Recursive bisection of the ground, as in a k-d tree, by the cut that costs least."""

    ground: Mask
    gap: tuple[float, float]  # in stack cells
    jitter: float
    rng: np.random.Generator

    def divide(self, block: Window, sites: Sites, count: int) -> list[Window]:
        """Halve `block` again and again. Fewer blocks come back where no cut leaves enough on both sides."""
        if count == 1:
            return [block]
        first_count = int(self.rng.choice([count // 2, count - count // 2]))
        cost, axis, cut = min(self._best_cut(block, axis, sites, first_count, count) for axis in range(2))
        if np.isinf(cost):
            return [block]
        low = slice(block[axis].start, cut)
        high = slice(cut, block[axis].stop)
        first, second = ((low, block[1]), (high, block[1])) if axis == 0 else ((block[0], low), (block[0], high))
        in_first = sites.cells[axis] < cut
        return [
            *self.divide(first, sites.where(in_first), first_count),
            *self.divide(second, sites.where(~in_first), count - first_count),
        ]

    def _best_cut(self, block: Window, axis: int, sites: Sites, first_count: int, count: int) -> tuple[float, int, int]:
        """The cost, the axis, and the first row or column after the cut."""
        part = block[axis]
        gap = self.gap[axis]
        per_line = np.bincount(sites.cells[axis] - part.start, sites.shares, part.stop - part.start)
        before = per_line.cumsum()
        total = per_line.sum()
        area = self.ground[block].sum(1 - axis).cumsum()
        uneven_sites = np.abs(before / total - first_count / count)
        uneven_area = np.abs(area / area[-1] - first_count / count)
        # A camp on both sides of a cut would let a network be scored on ground much like its training.
        beside_cut = ndimage.gaussian_filter1d(per_line, gap, mode="constant") * gap * np.sqrt(2 * np.pi) / total
        lengths = [(side.stop - side.start) / width for side, width in zip(block, self.gap, strict=True)]
        thinness = np.log(max(lengths) / lengths[axis])
        knots = np.linspace(0, len(per_line), 12)
        jitter = np.interp(np.arange(len(per_line)), knots, self.rng.uniform(0, self.jitter, len(knots)))
        cost = uneven_sites + AREA_WEIGHT * uneven_area + beside_cut + THINNESS_WEIGHT * thinness + jitter
        per_fold = np.minimum(before / first_count, (total - before) / (count - first_count))
        cost[per_fold < LEAST_PER_FOLD - 1e-6] = np.inf
        return float(cost.min()), axis, part.start + int(cost.argmin()) + 1


@dataclass(frozen=True)
class Roles:
    """Indices into a fold's validation cells, by what each stands for."""

    sites: Ints
    site_places: Ints  # not indices, but the sites' rows of (row, column)
    shares: Floats  # likewise, the part of an occurrence that each site is
    background: Ints
    positives: Ints
    negatives: Ints

    def score(self, logits: Floats, metric: str) -> float:
        """The AUC or the paper's reward, from logits (cell,) on the fold's validation cells."""
        if metric == "auc":
            return auc(logits[self.sites], logits[self.background], self.shares)
        return reward(logits[self.positives], logits[self.negatives], threshold=0)  # the logit of a score of 0.5


@dataclass(frozen=True)
class ValidationCells:
    """The cells of one fold on which choices are scored. A sample serves as well as every cell, and is far quicker."""

    fold: int
    places: Ints  # rows of (row, column)
    kinds: Ints  # for each, SITE, BACKGROUND, POSITIVE_CELL or NEGATIVE_CELL. The sites come first, in their own order

    @classmethod
    def draw(cls, labels: Labels, fold: int, seed: int) -> "ValidationCells":
        """The fold's sites, and samples of its ground, drawn as it was searched."""
        ground = labels.scored_ground(fold)
        rng = generator(seed, "probes", fold)

        def drawn(mask: Mask, count: int) -> Ints:
            cells = np.flatnonzero(mask)
            if labels.effort is None or not len(cells):
                chosen = rng.choice(cells, min(count, len(cells)), replace=False)
            else:
                chosen = labels.drawn_as_searched(cells, count, rng)
            return cells_at(np.sort(chosen), mask.shape)

        # These negatives keep both classes in view, however much of the fold a holdout's gap takes.
        views = [labels.scored_ground(fold, holdout) for holdout in labels.fold_numbers if holdout != fold]
        parts = [
            np.column_stack(fold_sites(labels, fold).cells),
            drawn(ground, BACKGROUND_CELLS),
            drawn(ground & (labels.classes == POSITIVE), POSITIVE_CELLS),
            *(drawn(view & (labels.classes == NEGATIVE), NEGATIVE_CELLS // len(views)) for view in views),
        ]
        kinds = np.repeat(np.arange(len(parts)), [len(part) for part in parts]).clip(max=NEGATIVE_CELL)
        return cls(fold, np.concatenate(parts), kinds)

    def roles(self, labels: Labels, holdout: int | None) -> Roles:
        """What each cell stands for, leaving out those in the gap around a `holdout`."""
        cells = tuple(self.places.T)
        seen = labels.scored_ground(self.fold, holdout)[cells]
        negatives = np.flatnonzero(seen & (labels.classes[cells] == NEGATIVE))
        sites = np.flatnonzero(seen & (self.kinds == SITE))
        background = np.flatnonzero(seen & (self.kinds == BACKGROUND))
        positives = np.flatnonzero(seen & (self.kinds == POSITIVE_CELL))
        shares = fold_sites(labels, self.fold).shares[sites]
        background = background if len(background) else negatives
        return Roles(sites, self.places[sites], shares, background, positives if len(positives) else sites, negatives)


@dataclass(frozen=True)
class Validation:
    """The inner folds of a nested cross-validation, on which choices are scored without any sight of the holdout."""

    roles: dict[int, Roles]  # by fold
    withheld: dict[int, Folds]  # by fold: what a model must be fitted without, to be scored on it

    @classmethod
    def beside(cls, labels: Labels, cells: Mapping[int, ValidationCells], holdout: int | None) -> "Validation":
        """Every fold that can be validated on beside this holdout, or beside none."""
        withheld = labels.inner_grounds(holdout)
        return cls({fold: cells[fold].roles(labels, holdout) for fold in withheld}, withheld)

    def sharing(self, withheld: Folds) -> "Validation":
        """Only those folds that one model, fitted without `withheld`, can be scored on."""
        folds = [fold for fold, own in self.withheld.items() if own == withheld]
        return Validation({fold: self.roles[fold] for fold in folds}, dict.fromkeys(folds, withheld))

    @cached_property
    def sites(self) -> Sites:
        """The sites of all the folds, fold by fold."""
        shares = np.concatenate([roles.shares for roles in self.roles.values()])
        places = np.concatenate([roles.site_places for roles in self.roles.values()])
        return Sites(places + 0.5, shares, np.ones(len(shares)))

    @cached_property
    def camps(self) -> Ints:
        """The number of each site's camp."""
        return camps(self.sites)

    def mean_and_error(self, by_site: Floats) -> tuple[float, float]:
        """The weighted mean of a figure for each site, and its standard error, which treats a camp as one cluster."""
        shares = self.sites.shares
        return float(np.average(by_site, weights=shares)), clustered_error(by_site, shares, self.camps)

    def score(self, logits: Logits, metric: str) -> float:
        """The metric over all the folds, each weighed by its occurrences."""
        scores = [roles.score(logits[fold], metric) for fold, roles in self.roles.items()]
        return float(np.average(scores, weights=[roles.shares.sum() for roles in self.roles.values()]))

    def ranks(self, logits: Logits) -> Floats:
        """The share of its fold that each of `sites` outranks. Their weighted mean is the AUC."""
        return np.concatenate(
            [percentiles(logits[fold][own.sites], logits[fold][own.background]) for fold, own in self.roles.items()]
        )
