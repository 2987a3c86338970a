"""Scores subsets of groups for a search, without any sight of its holdout."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...arrays import Floats, generator
from ...evidence.layers import Subset
from ...progress import Progress
from ...search.strategy import Choice
from ..labelling.labels import Sites
from ..scoring.metrics import percentiles
from ..training.fits import Draw
from ..training.trainer import Trainer


class MapObjective:
    """A subset's metric over the search folds, each scored by networks that trained without it and the holdout.

    Where each group has its own network, `repeats` of each are trained beforehand. Later scores mix those at random.
    """

    def __init__(self, trainer: Trainer, holdout: int | None, metric: str, repeats: int) -> None:
        self.trainer, self.metric, self._repeats = trainer, metric, repeats
        self._prepared = Counter[Choice]()
        self._random = generator(trainer.seed, "objective", holdout)
        labels, hidden = trainer.labels, () if holdout is None else (holdout,)
        self.withheld = {fold: labels.withheld(fold, *hidden) for fold in labels.search_folds(holdout)}
        if not trainer.recipe.per_group:
            # Each score costs a fit for each training ground, so keep to one, as the paper does.
            first = next(iter(self.withheld.values()))
            self.withheld = {fold: withheld for fold, withheld in self.withheld.items() if withheld == first}
        self.probes = {fold: trainer.probes[fold].apart_from(holdout) for fold in self.withheld}
        shares = np.concatenate([probes.shares for probes in self.probes.values()])
        cells = np.concatenate([trainer.probes[fold].cells[probes.sites] for fold, probes in self.probes.items()])
        self.sites = Sites(cells + 0.5, shares, np.ones(len(shares)))

    def draws(self) -> list[Draw]:
        return [Draw(withheld, repeat) for withheld in self.withheld.values() for repeat in range(self._repeats)]

    def subset(self, choice: Choice) -> Subset:
        groups = self.trainer.evidence.groups
        return tuple(groups[index] for index in choice)

    @cached_property
    def group_logits(self) -> dict[int, Floats]:
        """For each fold, (repeat, group, probe)."""
        fits, groups = self.trainer.fits, self.trainer.evidence.groups
        return {
            fold: np.array(
                [
                    [fits[Draw(withheld, each), (group,)].logits[fold] for group in groups]
                    for each in range(self._repeats)
                ]
            )
            for fold, withheld in self.withheld.items()
        }

    def prepare(self, batch: Sequence[Choice], progress: Progress) -> None:
        """Where each score is a fit, train a whole batch's at once, so that a cluster is kept busy."""
        withheld, wanted = next(iter(self.withheld.values())), []
        for choice in batch:
            wanted.append((Draw(withheld, self._prepared[choice]), self.subset(choice)))
            self._prepared[choice] += 1
        self.trainer.train_each(wanted, progress)

    def __call__(self, choice: Choice, repeat: int, progress: Progress) -> float:
        if self.trainer.recipe.per_group:
            repeats = repeat if repeat < self._repeats else self._random.integers(self._repeats, size=len(choice))
            logits = {fold: table[repeats, choice].mean(0) for fold, table in self.group_logits.items()}
        else:
            subset, draw = self.subset(choice), Draw(next(iter(self.withheld.values())), repeat)
            self.trainer.train(subset, [draw], progress, keep_weights=False)
            logits = self.trainer.fits[draw, subset].logits
        scores = [probes.score(logits[fold], self.metric) for fold, probes in self.probes.items()]
        return float(np.average(scores, weights=[probes.shares.sum() for probes in self.probes.values()]))

    def site_ranks(self, choice: Choice) -> Floats:
        """The share of its fold that each of `sites` outranks, averaged over the repeats. Their mean is the AUC."""
        ranks = []
        for fold, probes in self.probes.items():
            if self.trainer.recipe.per_group:
                repeats = self.group_logits[fold][:, choice].mean(1)
            else:
                repeats = self.trainer.fits[Draw(self.withheld[fold], 0), self.subset(choice)].logits[fold][None]
            ranks.append(np.mean([percentiles(each[probes.sites], each[probes.background]) for each in repeats], 0))
        return np.concatenate(ranks)
