"""The paper's label rule, and labelled ground with the splits that keep held-out folds unseen."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...arrays import Floats, Ints, Mask, Window, bounding_window
from ...evidence.resampling import Scale, scaled_shape
from ..patches import CONTEXT_REACH, PATCH_CELLS

NEGATIVE, POSITIVE, INTERIM = 0, 1, 2
UNLABELLED = 255  # in classes and in folds
TRAINING_ONLY = 0  # in folds, which count from 1

LEAST_TO_SELECT = 8  # occurrences: with fewer, any choice that hidden folds made would be luck

Folds = tuple[int, ...]


@dataclass(frozen=True)
class LabelRule:
    """In ground metres. The patch is given north to south, then east to west."""

    patch: tuple[float, float]
    buffer: float

    @property
    def radius(self) -> float:
        return self.patch[0] / 4

    @property
    def gap(self) -> int:
        """Working cells between folds: no patch crosses them, and no occurrence sets a label across them."""
        return max(PATCH_CELLS, math.ceil((self.radius + self.buffer) / min(self.patch) * PATCH_CELLS))

    def classify(self, distances: Floats) -> Ints:
        # Cells often lie exactly on a limit, where the last digit must not decide.
        slack = self.radius * 1e-6
        within = [distances <= self.radius + slack, distances <= self.radius + self.buffer + slack]
        return np.select(within, [POSITIVE, INTERIM], NEGATIVE).astype(np.uint8)


@dataclass(frozen=True)
class Sites:
    """Places of occurrences. A line or polygon is many places, whose shares add up to one."""

    positions: Floats  # (row, column), on which a cell spans one unit from its index
    shares: Floats
    weights: Floats  # how much each counts in training, which scores ignore; zero marks a barren hole

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        rows, columns = np.floor(self.positions).astype(int).T
        return rows, columns

    def where(self, kept: Mask) -> "Sites":
        return Sites(self.positions[kept], self.shares[kept], self.weights[kept])

    def count(self, ground: Mask | None = None) -> float:
        return round(float(self.shares.sum() if ground is None else self.shares[ground[self.cells]].sum()), 6)

    def merged(self) -> "Sites":
        """One site per cell, so that a deposit with several records counts once."""
        cells, site = np.unique(np.floor(self.positions), axis=0, return_inverse=True)
        shares = np.bincount(site.ravel(), self.shares)
        weights = np.zeros(len(cells))
        np.maximum.at(weights, site.ravel(), self.weights)
        return Sites(cells + 0.5, np.minimum(shares, 1), weights)


@dataclass(frozen=True)
class Labels:
    """Labels on the window of the working grid that holds all labelled ground and its patches."""

    classes: Ints
    folds: Ints
    sites: Sites
    rule: LabelRule
    window: Window
    barren: Sites
    records: float = 0  # the occurrences before those in one cell were merged
    effort: Floats | None = None  # how closely each cell was searched, above zero

    @classmethod
    def from_stack_cells(cls, classes: Ints, folds: Ints, sites: Sites, rule: LabelRule, scale: Scale) -> "Labels":
        """Each working cell takes the label of the stack cell at its centre, or of an occurrence in it."""
        shape = scaled_shape((folds.shape[0], folds.shape[1]), scale)
        axes = [((np.arange(shape[i]) + 0.5) * scale[i]).astype(int).clip(max=folds.shape[i] - 1) for i in range(2)]
        working_classes = classes[np.ix_(*axes)]
        working_folds = folds[np.ix_(*axes)]
        barren = sites.weights == 0
        moved = Sites(sites.positions / scale, sites.shares, sites.weights)
        working_folds[moved.cells] = folds[sites.cells]
        working_classes[moved.where(barren).cells] = NEGATIVE
        working_classes[moved.where(~barren).cells] = POSITIVE
        holes = barren & (working_classes[moved.cells] == NEGATIVE)
        rows, columns = (
            slice(max(0, part.start - CONTEXT_REACH), min(size, part.stop + CONTEXT_REACH))
            for part, size in zip(bounding_window(working_folds != UNLABELLED), shape, strict=True)
        )
        moved = Sites(moved.positions - (rows.start, columns.start), sites.shares, sites.weights)
        cropped = working_classes[rows, columns], working_folds[rows, columns]
        deposits = moved.where(~barren)
        return cls(*cropped, deposits.merged(), rule, (rows, columns), moved.where(holes).merged(), deposits.count())

    def drawn_as_searched(self, cells: Ints, count: int, rng: np.random.Generator) -> Ints:
        """From some flat indices, with repeats: evenly, or by the effort where there is one."""
        if self.effort is None:
            return rng.choice(cells, count)
        weights = self.effort.take(cells).astype(float)
        return rng.choice(cells, count, p=weights / weights.sum())

    @cached_property
    def fold_numbers(self) -> Folds:
        return tuple(int(fold) for fold in np.unique(self.folds) if fold not in (TRAINING_ONLY, UNLABELLED))

    @cached_property
    def fixed_split(self) -> bool:
        """Whether the folds divide a validation area, and so are never trained on, or there are none at all."""
        return bool((self.folds == TRAINING_ONLY).any())

    @cached_property
    def near(self) -> dict[int, Mask]:
        """Each fold with the gap around it."""
        size = 2 * self.rule.gap + 1
        return {fold: ndimage.maximum_filter(self.folds == fold, size, mode="constant") for fold in self.fold_numbers}

    def withheld(self, *folds: int) -> Folds:
        """The folds that a network must do without, if it is to be scored on `folds`."""
        return self.fold_numbers if self.fixed_split else tuple(sorted(set(folds)))

    def training_ground(self, withheld: Folds) -> Mask:
        ground = self.folds != UNLABELLED
        for fold in withheld:
            ground &= ~self.near[fold]
        return ground

    def scored_ground(self, fold: int, holdout: int | None = None) -> Mask:
        """A fold, less whatever would show a search the holdout."""
        ground = self.folds == fold
        return ground if holdout is None else ground & ~self.near[holdout]

    def richest_first(self) -> list[int]:
        """The folds, by their occurrences."""
        return sorted(self.fold_numbers, key=lambda fold: -self.sites.count(self.scored_ground(fold)))

    def gaps(self) -> Mask:
        """The ground that is not trained on while a neighbouring fold is held out."""
        beside = [near & (self.folds != fold) for fold, near in self.near.items()]
        return np.any(beside, axis=0) & (self.folds != UNLABELLED)

    def holds_both_classes(self, ground: Mask, least_occurrences: float) -> bool:
        return self.sites.count(ground) >= least_occurrences and bool((self.classes[ground] == NEGATIVE).any())

    @cached_property
    def nests(self) -> bool:
        """Whether a search can be run beside every holdout, which is what it takes to score a selection."""
        scored = self.sites.count(self.folds != TRAINING_ONLY)
        return scored >= LEAST_TO_SELECT and all(self.search_folds(fold) for fold in self.fold_numbers)

    def search_folds(self, holdout: int | None) -> Folds:
        """The folds that a search can validate on without seeing the holdout."""
        hidden = () if holdout is None else (holdout,)
        return tuple(
            fold
            for fold in self.fold_numbers
            if fold != holdout
            and self.holds_both_classes(self.scored_ground(fold, holdout), 1)
            and self.holds_both_classes(self.training_ground(self.withheld(fold, *hidden)), 2)
        )
