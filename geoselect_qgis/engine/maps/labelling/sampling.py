"""Which cells a model trains on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats, Ints, Mask, cells_at
from ..patches import PATCH_CELLS, REACH
from .labels import NEGATIVE, POSITIVE, Labels, Sites

SAMPLES = 1950  # the paper's patches in an epoch


def camps(sites: Sites, size: int = PATCH_CELLS) -> Ints:
    """Numbers the blocks of ground that hold sites. Sites in one block are hardly separate evidence."""
    return np.unique(sites.positions // size, axis=0, return_inverse=True)[1].ravel()


@dataclass(frozen=True)
class Sampler:
    """Draws cells, as rows of (row, column), from one training ground."""

    labels: Labels
    ground: Mask

    @cached_property
    def sites(self) -> Sites:
        return self.labels.sites.where(self.ground[self.labels.sites.cells])

    @cached_property
    def _crowding(self) -> Floats:
        """A crowded camp counts for more than a lone showing, but not in proportion."""
        sites = self.sites
        nearby = KDTree(sites.positions).query_ball_point(sites.positions, REACH, return_length=True)
        return np.sqrt(np.maximum(1, nearby * sites.shares))

    @cached_property
    def site_weights(self) -> Floats:
        return self.sites.weights * self.sites.shares / self._crowding

    @cached_property
    def separate_sites(self) -> float:
        """How many lone showings the sites are worth."""
        return max(1.0, float((self.sites.shares / self._crowding).sum()))

    @cached_property
    def _cells(self) -> dict[int, Ints]:
        return {label: np.flatnonzero(self.ground & (self.labels.classes == label)) for label in (POSITIVE, NEGATIVE)}

    def anywhere(self, count: int, rng: np.random.Generator) -> Ints:
        cells = np.flatnonzero(self.ground)
        return cells_at(np.sort(rng.choice(cells, count)), self.ground.shape)

    def positives(self, count: int, rng: np.random.Generator) -> Ints:
        """Any positive cell, by the weight of the occurrence nearest to it."""
        cells = cells_at(self._cells[POSITIVE], self.ground.shape)
        weights = self.sites.weights[KDTree(self.sites.positions).query(cells + 0.5)[1]]
        return rng.choice(cells, count, p=weights / weights.sum())

    def negatives(self, count: int, rng: np.random.Generator) -> Ints:
        """Ground with no known deposit near it."""
        cells = self.labels.drawn_as_searched(self._cells[NEGATIVE], count, rng)
        return self._with_barren(cells_at(cells, self.ground.shape), rng)

    def background(self, count: int, rng: np.random.Generator) -> Ints:
        """Ordinary ground as it was searched, beside the deposits too, in no order."""
        cells = self.labels.drawn_as_searched(np.flatnonzero(self.ground), count, rng)
        return self._with_barren(cells_at(cells, self.ground.shape), rng)

    def _with_barren(self, cells: Ints, rng: np.random.Generator) -> Ints:
        """Up to a third become barren holes, each drawn as often as a deposit."""
        barren = self.labels.barren
        holes = np.column_stack(barren.where(self.ground[barren.cells]).cells)
        if len(holes):
            drilled = rng.random(len(cells)) < min(1 / 3, len(holes) / self.sites.count())
            cells[drilled] = rng.choice(holes, drilled.sum())
        return cells

    def near_sites(self, count: int, spread: float, rng: np.random.Generator, reweigh_camps: bool = False) -> Ints:
        """Positive cells, most of them within `spread` cells of an occurrence.

        Reweighing is a Bayesian bootstrap, so that an ensemble's spread shows what hangs on a few camps.
        """
        weights = self.site_weights
        if reweigh_camps:
            camp = camps(self.sites)
            weights = weights * rng.exponential(size=camp.max() + 1)[camp]
        centres = np.column_stack(self.sites.cells)[rng.choice(len(weights), count, p=weights / weights.sum())]
        offsets = rng.normal(0, spread, (count, 2)).round().astype(int)
        cells = (centres + offsets).clip(0, np.subtract(self.ground.shape, 1))
        rows, columns = cells.T
        positive = self.ground[rows, columns] & (self.labels.classes[rows, columns] == POSITIVE)
        return np.where(positive[:, None], cells, centres)
