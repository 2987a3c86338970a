"""One run's data, with all that its learners share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..core.arrays import Floats, Ints, Mask, generator, windows
from ..core.errors import InputError
from ..core.layers import Evidence
from ..core.progress import Progress
from ..hosting.cluster import HERE, Workers
from ..search.budget import Budget
from ..search.journal import Journal
from ..search.statistics import effective_count
from .features import FEATURES, ContextScaling, Scaling, context_features, rank_knots
from .fits import Fit, FitKey, read_fits, record_fits
from .folds import Validation, ValidationCells
from .labels import CONTEXT_REACH, Folds, Labels, Sampler, Sites
from .leaks import muted_layers
from .scoring import linked_camps
from .tiles import Tile

ORDINARY_CELLS = 1500

Made = TypeVar("Made")

RANKED_CELLS = 20_000
SCALED_CELLS = 10_000  # so many, that a small survey's centre is sure: an error in it would show its outline
BACKGROUND_CELLS = 2400
MOST_SITES = 4000
TILE = (256, 384)
# For each feature, so that a rare class or a perfectly smooth layer is not blown up.
LEAST_SPREADS = np.array([0.25 if "rough" in name else 0.1 for name in FEATURES], np.float32)


class Keeper:
    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Whatever was made under this key before, or else a new one."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


@dataclass(eq=False)
class Trainer(Keeper):
    """Only its fields travel to a cluster's workers, and each of those then keeps its own work."""

    evidence: Evidence
    labels: Labels
    epochs: int
    seed: int

    def __post_init__(self) -> None:
        super().__init__()
        self.fits: dict[FitKey, Fit] = {}  # the networks'
        self.count = self.resumed = 0
        self.workers: Workers = HERE
        self.budget = Budget()
        self.jobs_at_once: int | None = None  # by default, what suits the device
        self.latest: tuple[Folds | None, Any] = (None, None)  # a context table, and the folds that it is without
        self.examples: tuple[object, Any] = (None, None)  # likewise, what the per-cell learners were last fitted to
        self._journal: Journal | None = None

    @cached_property
    def device(self) -> str:
        """Where networks run. Asking loads torch."""
        from .networks.device import choose_device

        return choose_device()

    def sampler(self, withheld: Folds) -> Sampler:
        return self.once(("sampler", withheld), lambda: Sampler(self.labels, self.labels.training_ground(withheld)))

    def muted(self, withheld: Folds) -> Mask:
        """For each layer, whether it must count for nothing on this training ground."""
        rng = generator(self.seed, "outlines", withheld)
        return self.once(("muted", withheld), lambda: muted_layers(self.evidence.values, self.sampler(withheld), rng))

    def scaling(self, withheld: Folds) -> Scaling:
        def learnt() -> Scaling:
            rng = generator(self.seed, "scaling", withheld)
            return Scaling.learn(self.evidence, self.sampler(withheld).ground, rng).without(self.muted(withheld))

        return self.once(("scaling", withheld), learnt)

    def ordinary_cells(self, withheld: Folds) -> Ints:
        """An even sample of the training ground, as rows of (row, column)."""
        return self.sampler(withheld).anywhere(ORDINARY_CELLS, generator(self.seed, "ordinary", withheld))

    @cached_property
    def cells(self) -> dict[int, ValidationCells]:
        return {fold: ValidationCells(self.labels, fold, self.seed) for fold in self.labels.fold_numbers}

    def validation(self, holdout: int | None) -> Validation:
        hidden = () if holdout is None else (holdout,)

        def made() -> Validation:
            withheld = {fold: self.labels.withheld(fold, *hidden) for fold in self.labels.search_folds(holdout)}
            return Validation(self.cells, withheld, holdout, self.labels.withheld(*hidden))

        return self.once(("validation", holdout), made)

    def resume(self, journal: Journal) -> None:
        self._journal = journal
        self.fits = read_fits(journal)
        self.resumed = len(self.fits)

    def keep(self, fits: dict[FitKey, Fit]) -> None:
        self.fits |= fits
        self.count += len(fits)
        if self._journal:
            record_fits(self._journal, fits)

    def affords(self, fits: int) -> bool:
        return self.budget.allows(self.count + self.resumed, self.count, fits)

    def require(self, fits: int) -> None:
        if self.budget.fits is not None and fits > self.budget.fits:
            raise InputError(f"A budget of {self.budget.fits} fits is too small, as an honest score here takes {fits}.")


class ContextTable(Keeper):
    """Scaled on the ground that `withheld` leaves. Its examples are background cells, and then that ground's sites."""

    def __init__(self, trainer: Trainer, withheld: Folds, progress: Progress) -> None:
        super().__init__()
        self._trainer = trainer
        sampler = trainer.sampler(withheld)
        rng = generator(trainer.seed, "context", withheld)
        rows, columns = sampler.anywhere(RANKED_CELLS, rng).T
        ranks = np.array([rank_knots(layer[rows, columns]) for layer in trainer.evidence.values], np.float32)
        ranks[trainer.muted(withheld), 1] = 0
        sites = rng.permutation(np.column_stack(sampler.sites.cells))[:MOST_SITES]
        self._cells = np.r_[sampler.background(BACKGROUND_CELLS, rng), sites]
        # A validation area's folds are all withheld, and a search still scores on some of them.
        scored = [fold for fold in trainer.cells if trainer.labels.fixed_split or fold not in withheld]
        shared = trainer.ordinary_cells(withheld)
        spread = np.r_[shared, sampler.anywhere(SCALED_CELLS - len(shared), rng)]
        parts = [self._cells, spread, *(trainer.cells[fold].cells for fold in scored)]
        knots, scores = ranks.swapaxes(0, 1)
        features, cover = _features_at(trainer.evidence.values, knots, scores, np.concatenate(parts), progress)
        ends = np.cumsum(list(map(len, parts)))[:-1]
        pieces = zip(np.split(features, ends, 2), np.split(cover, ends, 1), strict=True)
        # Each is (layer, feature, cell), with its cover.
        examples, ordinary, *folds = ((own.copy(), own_cover.copy()) for own, own_cover in pieces)
        self.scaling = _scaling(knots, scores, *ordinary)
        for each in (examples, ordinary, *folds):
            self.scaling.standardise(*each)
        self.features, self.cover = examples
        self.validation = dict(zip(scored, folds, strict=True))
        self.background = self.features[..., :BACKGROUND_CELLS]
        self.covered = np.square(self.cover[:, :BACKGROUND_CELLS]).mean(1).clip(min=1 / BACKGROUND_CELLS)
        features, cover = ordinary
        self.ordinary = features[..., : len(shared)].copy(), cover[:, : len(shared)].copy()
        self.variances = np.square(features).sum(2) / np.square(cover).sum(1, keepdims=True).clip(min=1)

    @classmethod
    def of(cls, trainer: Trainer, withheld: Folds, progress: Progress) -> "ContextTable":
        """Only the latest is kept, since holdouts come one after another."""
        if trainer.latest[0] != withheld:
            trainer.latest = (None, None)  # frees the last one first
            trainer.latest = (withheld, cls(trainer, withheld, progress))
        return trainer.latest[1]

    def contrast(self, withheld: Folds, members: int) -> Floats:
        """(example, member): weights that give the deposits' mean less the background's, without some further folds.

        Members reweigh the camps, and average to the plain mean. A little of the background joins their deposits too,
        since one camp cannot show how unlike it the next may be.
        """
        return self.once(("contrast", withheld, members), lambda: self._contrast(withheld, members))

    def feature_contrast(self, withheld: Folds, members: int) -> Floats:
        """(layer, feature, member): those weights, applied to the features."""
        return self.once(("features", withheld, members), lambda: self.features @ self.contrast(withheld, members))

    def separate_sites(self, withheld: Folds) -> float:
        return self._trainer.sampler(withheld).separate_sites

    def random(self, *purpose: object) -> np.random.Generator:
        return generator(self._trainer.seed, *purpose)

    def _contrast(self, withheld: Folds, members: int) -> Floats:
        sampler = self._trainer.sampler(withheld)
        rng = self.random("members", withheld)
        background, sites = (tuple(cells.T) for cells in np.split(self._cells, [BACKGROUND_CELLS]))
        plain = _at(sampler.sites.cells, sampler.site_weights, sites, sampler.ground.shape)
        camp = self.once("camps", lambda: linked_camps(Sites(np.column_stack(sites), plain, plain)))
        deposits = plain[:, None] * rng.exponential(size=(camp.max() + 1, members))[camp]
        unseen = rng.normal(size=(BACKGROUND_CELLS, members)) / np.sqrt(BACKGROUND_CELLS) / (1 + sampler.separate_sites)
        changes = np.r_[unseen, deposits / deposits.sum(0)]
        ground = sampler.ground[background] + 1e-6
        mean = np.r_[-ground / ground.sum(), plain / plain.sum()]
        # Camps vary about their own mean, and members about theirs, by less than about the true one.
        camps = max(2, effective_count(plain, camp))
        understated = np.sqrt((camps + 1) / (camps - 1) * members / max(1, members - 1))
        return (mean[:, None] + understated * (changes - changes.mean(1, keepdims=True))).astype(np.float32)


def _scaling(knots: Floats, scores: Floats, ordinary: Floats, cover: Floats) -> ContextScaling:
    known = ~np.isnan(ordinary) & (cover == 1)[:, None]
    counts = known.sum(2, np.float32).clip(min=1)
    centres = ordinary.sum(2, where=known) / counts
    spreads = np.sqrt(np.square(ordinary - centres[..., None]).sum(2, where=known) / counts)
    return ContextScaling(knots, scores, centres, np.maximum(spreads, LEAST_SPREADS))


def _at(cells: tuple[Ints, Ints], values: Floats, wanted: tuple[Ints, ...], shape: tuple[int, ...]) -> Floats:
    """The values of some cells, looked up at others, and zero where there is none."""
    grid = np.zeros(shape, np.float32)
    grid[cells] = values
    return grid[wanted] + 1e-12


def _features_at(
    values: Floats, knots: Floats, scores: Floats, cells: Ints, progress: Progress
) -> tuple[Floats, Floats]:
    distinct, order = np.unique(cells, axis=0, return_inverse=True)
    pieces = []
    for window, _ in progress.each(windows(values.shape[1:], *TILE)):
        here = ((distinct >= [part.start for part in window]) & (distinct < [part.stop for part in window])).all(1)
        if here.any():
            corner = distinct[here].min(0)
            end = distinct[here].max(0) + 1
            wanted = np.zeros(end - corner, bool)
            wanted[tuple((distinct[here] - corner).T)] = True
            cropped = (slice(corner[0], end[0]), slice(corner[1], end[1]))
            tile = Tile.cut(values, range(len(values)), cropped, CONTEXT_REACH)
            pieces.append((np.flatnonzero(here), *context_features(tile, knots, scores, wanted)))
    found, features, cover = (np.concatenate(each, -1) for each in zip(*pieces, strict=True))
    order = np.argsort(found)[order.ravel()]
    return features.take(order, 2), cover.take(order, 1)
