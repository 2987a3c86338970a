"""The counts of cells and deposits from which weights of evidence are taken, for the whole map and for each fold."""

import numpy as np

from ..engine import Progress
from ..engine.arrays import Ints, Window
from ..engine.classical.weights import BINS, Weights, WeightsModel, best_weights, binned, cuts_of
from ..engine.maps.labelling.labels import UNLABELLED, Labels, Sites
from ..files.formats.labels import on_stack_cells
from ..files.rasters.sampling import even_sample
from ..files.rasters.stack import Stack

OUTSIDE = -1


class Counts:
    """Ground is counted by zone: its fold, and the folds whose gaps it lies in. Any fold's counts are then a sum."""

    def __init__(self, stack: Stack, labels: Labels | None, sites: Sites, progress: Progress) -> None:
        """`sites` are on the stack's cells, one to a cell."""
        stage = progress.stages(sample=1, count=2)
        self.stack = stack
        self.bands = stack.bands(stack.layers)
        self._labels = labels
        self.folds = labels.fold_numbers if labels else ()
        self._zones: np.ndarray = np.zeros((1, 1), int)
        # For each zone: its fold, and above the lowest byte a bit for each gap.
        self._kinds: np.ndarray = np.zeros(1, int)
        if labels:
            kinds = labels.folds + sum((labels.near[fold].astype(int) << (8 + fold) for fold in self.folds), 0)
            self._kinds, numbers = np.unique(kinds, return_inverse=True)
            self._zones = np.where(labels.folds == UNLABELLED, OUTSIDE, numbers.reshape(kinds.shape))
        self._cuts = [cuts_of(layer) for layer in even_sample(stack, self.bands, stage["sample"])]
        self._cells, self._deposits = np.zeros((2, len(self.bands), len(self._kinds), BINS))
        self.values = np.full((len(self.bands), len(sites.shares)), np.nan, np.float32)  # at the sites
        self.site_zones = np.full(len(sites.shares), OUTSIDE)
        rows, columns = sites.cells
        for window, _ in stage["count"].each(stack.windows(len(self.bands))):
            values = stack.read(self.bands, window)
            zones = self.zones_in(window, values)
            here = (rows >= window[0].start) & (rows < window[0].stop)
            here &= (columns >= window[1].start) & (columns < window[1].stop)
            at = rows[here] - window[0].start, columns[here] - window[1].start
            self.values[:, here] = values[:, at[0], at[1]]
            self.site_zones[here] = zones[at]
            self._add(self._cells, values[:, zones != OUTSIDE], zones[zones != OUTSIDE], None)
        inside = self.site_zones != OUTSIDE
        self._add(self._deposits, self.values[:, inside], self.site_zones[inside], sites.shares[inside])

    def _add(self, counts: np.ndarray, values: np.ndarray, zones: Ints, shares: np.ndarray | None) -> None:
        for own, layer, cuts in zip(counts, values, self._cuts, strict=True):
            own += np.bincount(zones * BINS + binned(layer, cuts), shares, own.size).reshape(own.shape)

    def zones_in(self, window: Window, values: np.ndarray) -> Ints:
        zones = on_stack_cells(self._zones, OUTSIDE, self._labels, self.stack, window) if self._labels else 0
        return np.where(np.isnan(values).all(0), OUTSIDE, zones)

    def fold_of(self, zones: Ints) -> Ints:
        return np.where(zones == OUTSIDE, 0, self._kinds[zones] & 255)

    def weights(self, hidden: int | None = None) -> list[Weights | None]:
        """Of each layer, without a fold and the gap around it."""
        zones = self._training_zones(hidden)
        tables = zip(self._cuts, self._cells, self._deposits, strict=True)
        return [best_weights(cuts, cells[zones].sum(0), deposits[zones].sum(0)) for cuts, cells, deposits in tables]

    def model(self, left_out: set[int], least: float, hidden: int | None = None) -> WeightsModel:
        """From the layers whose studentised contrast is at least `least`."""
        zones = self._training_zones(hidden)
        found = enumerate(self.weights(hidden))
        used = {index: each for index, each in found if each and each.studentised >= least and index not in left_out}
        return WeightsModel(float(self._cells[0, zones].sum()), max(0.5, float(self._deposits[0, zones].sum())), used)

    def _training_zones(self, hidden: int | None) -> np.ndarray:
        return np.ones(len(self._kinds), bool) if hidden is None else (self._kinds >> (8 + hidden)) & 1 == 0
