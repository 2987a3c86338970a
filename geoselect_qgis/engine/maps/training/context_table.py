"""The context features of a few thousand cells, from which any subset can be fitted without the rasters."""

import numpy as np

from ...arrays import Floats, Ints, generator, windows
from ...progress import Progress
from ...search.estimates import effective_count
from ..judge import linked_camps
from ..labelling.labels import Folds, Sites
from ..patches import CONTEXT_REACH
from ..tiles import Tile
from .context_features import FEATURES, ContextScaling, context_features, rank_knots
from .trainer import Keeper, Trainer

RANKED_CELLS = 20_000
SCALED_CELLS = 10_000  # so many, that a small survey's centre is sure: an error in it would show its outline
BACKGROUND_CELLS = 2400
MOST_SITES = 4000
TILE = (256, 384)
# For each feature, so that a rare class or a perfectly smooth layer is not blown up.
LEAST_SPREADS = np.array([0.25 if "rough" in name else 0.1 for name in FEATURES], np.float32)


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
