"""The cells on which a search or a blend is scored. A sample serves as well as every cell, and is far quicker."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints, Mask, cells_at, generator, percentiles
from ..metrics import auc, reward
from .labels import NEGATIVE, POSITIVE, Folds, Labels, Sites

CELLS = {"background": 900, "positives": 200, "negatives": 100}  # drawn from each fold
METRICS = ("auc", "reward")

Logits = Mapping[int, Floats]  # for each fold, on its validation cells, which lie along the last axis


@dataclass(frozen=True)
class Roles:
    """Indices into a fold's validation cells, by what each stands for."""

    sites: Ints
    shares: Floats
    background: Ints
    positives: Ints
    negatives: Ints

    def score(self, logits: Floats, metric: str) -> float:
        if metric == "auc":
            return auc(logits[self.sites], logits[self.background], self.shares)
        return reward(logits[self.positives], logits[self.negatives], threshold=0)  # the logit of a score of 0.5


class ValidationCells:
    """One fold's, as rows of (row, column) in `cells`."""

    def __init__(self, labels: Labels, fold: int, seed: int) -> None:
        self._labels = labels
        self._fold = fold
        ground = labels.scored_ground(fold)
        rng = generator(seed, "probes", fold)
        self._sites = labels.sites.where(ground[labels.sites.cells])

        def draw(mask: Mask, count: int) -> Ints:
            cells = np.flatnonzero(mask)
            if labels.effort is None or not len(cells):
                drawn = rng.choice(cells, min(count, len(cells)), replace=False)
            else:
                drawn = labels.drawn_as_searched(cells, count, rng)
            return cells_at(np.sort(drawn), mask.shape)

        # These negatives keep both classes in view, however much of the fold a holdout's gap takes.
        views = [labels.scored_ground(fold, holdout) for holdout in labels.fold_numbers if holdout != fold]
        self._parts = [
            np.column_stack(self._sites.cells),
            draw(ground, CELLS["background"]),
            draw(ground & (labels.classes == POSITIVE), CELLS["positives"]),
            *(draw(view & (labels.classes == NEGATIVE), CELLS["negatives"] // len(views)) for view in views),
        ]
        self.cells = np.concatenate(self._parts)

    def apart_from(self, holdout: int | None) -> Roles:
        rows, columns = self.cells.T
        seen = self._labels.scored_ground(self._fold, holdout)[rows, columns]
        part = np.repeat(np.arange(len(self._parts)), [len(cells) for cells in self._parts])
        negatives = np.flatnonzero(seen & (self._labels.classes[rows, columns] == NEGATIVE))
        sites, background, positives = (np.flatnonzero(seen & (part == number)) for number in range(3))
        background = background if len(background) else negatives
        return Roles(sites, self._sites.shares[sites], background, positives if len(positives) else sites, negatives)


class Validation:
    """The folds on which choices are scored without any sight of a holdout, and what each must be learnt without."""

    def __init__(
        self, cells: Mapping[int, ValidationCells], withheld: dict[int, Folds], holdout: int | None, hidden: Folds
    ) -> None:
        self.withheld = withheld
        self.hidden = hidden  # the folds that all of them are learnt without
        self.roles = {fold: cells[fold].apart_from(holdout) for fold in withheld}
        shares = np.concatenate([roles.shares for roles in self.roles.values()])
        places = np.concatenate([cells[fold].cells[roles.sites] for fold, roles in self.roles.items()])
        self.sites = Sites(places + 0.5, shares, np.ones(len(shares)))

    def score(self, logits: Logits, metric: str) -> float:
        scores = [roles.score(logits[fold], metric) for fold, roles in self.roles.items()]
        return float(np.average(scores, weights=[roles.shares.sum() for roles in self.roles.values()]))

    def ranks(self, logits: Logits) -> Floats:
        """The share of its fold that each of `sites` outranks. Their weighted mean is the AUC."""
        return np.concatenate(
            [percentiles(logits[fold][own.sites], logits[fold][own.background]) for fold, own in self.roles.items()]
        )
