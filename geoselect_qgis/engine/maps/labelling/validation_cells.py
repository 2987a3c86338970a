"""The cells of a fold on which a search scores networks. A sample serves as well as every cell, and is far quicker."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints, Mask, cells_at, generator
from ..scoring.metrics import auc, reward
from .labels import NEGATIVE, POSITIVE, Labels

BACKGROUND, POSITIVES, NEGATIVES = 900, 200, 100
METRICS = ("auc", "reward")


@dataclass(frozen=True)
class Probes:
    """Indices into a fold's probe cells, by what each stands for."""

    sites: Ints
    shares: Floats
    background: Ints
    positives: Ints
    negatives: Ints

    def score(self, logits: Floats, metric: str) -> float:
        if metric == "auc":
            return auc(logits[self.sites], logits[self.background], self.shares)
        return reward(logits[self.positives], logits[self.negatives], threshold=0)  # the logit of a score of 0.5


class FoldProbes:
    def __init__(self, labels: Labels, fold: int, seed: int) -> None:
        self._labels, self._fold = labels, fold
        ground, rng = labels.scored_ground(fold), generator(seed, "probes", fold)
        self._sites = labels.sites.where(ground[labels.sites.cells])

        def draw(mask: Mask, count: int) -> Ints:
            cells = np.flatnonzero(mask)
            drawn = rng.choice(cells, min(count, len(cells)), replace=False)
            return cells_at(np.sort(drawn), mask.shape)

        # These negatives keep both classes in view, however much of the fold a holdout's gap takes.
        views = [labels.scored_ground(fold, holdout) for holdout in labels.fold_numbers if holdout != fold]
        self._parts = [
            np.column_stack(self._sites.cells),
            draw(ground, BACKGROUND),
            draw(ground & (labels.classes == POSITIVE), POSITIVES),
            *(draw(view & (labels.classes == NEGATIVE), NEGATIVES // len(views)) for view in views),
        ]
        self.cells = np.concatenate(self._parts)

    def apart_from(self, holdout: int | None) -> Probes:
        rows, columns = self.cells.T
        seen = self._labels.scored_ground(self._fold, holdout)[rows, columns]
        part = np.repeat(np.arange(len(self._parts)), [len(cells) for cells in self._parts])
        negatives = np.flatnonzero(seen & (self._labels.classes[rows, columns] == NEGATIVE))
        sites, background, positives = (np.flatnonzero(seen & (part == number)) for number in range(3))
        return Probes(
            sites,
            self._sites.shares[sites],
            background if len(background) else negatives,
            positives if len(positives) else sites,
            negatives,
        )
