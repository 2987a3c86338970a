"""Nested spatial validation: the whole search is repeated without each fold, and then scored on it."""

import numpy as np

from .arrays import bounding_window, generator
from .evidence import Subset
from .metrics import auc
from .model import Predictor
from .objective import MapObjective
from .progress import Progress
from .recommendation import recommend
from .search.strategy import Strategy, Trials, run_search
from .selection import Holdout, Selection, SubsetScore
from .trainer import Draw, Trainer


def select(trainer: Trainer, strategy: Strategy, metric: str, members: int, progress: Progress) -> Selection:
    labels, everything, shared = trainer.labels, trainer.evidence.groups, trainer.recipe.per_group
    strategy.budget(len(everything))  # refuses before any training
    # Where every score costs a fit, one holdout and one search must do.
    held_out = labels.fold_numbers if shared else labels.fold_numbers[:1]
    objectives = {
        holdout: MapObjective(trainer, holdout, metric, strategy.repeats)
        for holdout in ([*held_out, None] if shared else held_out)
        if holdout is None or labels.nests
    }
    if len(everything) == 1 or not labels.nests:
        objectives = {None: MapObjective(trainer, None, metric, strategy.repeats)}
    last = list(objectives)[-1]
    trained, searched = (0.8, 0.86) if shared else (0, 0.7)
    if shared:
        draws = [draw for objective in objectives.values() for draw in objective.draws()]
        draws += [Draw(labels.withheld(fold), member) for fold in held_out for member in range(members)]
        trainer.train(everything, draws, progress.part(0, trained))
    trials, chosen = dict[int | None, Trials](), dict[int | None, Subset]()
    for (holdout, objective), part in progress.part(trained, searched).each(objectives.items()):
        random = generator(trainer.seed, "search", holdout)
        trials[holdout] = run_search(strategy, len(everything), objective, random, part)
        chosen[holdout] = objective.subset(recommend(trials[holdout], objective))
    if not labels.nests:
        progress.warn("The occurrences form too few separate camps to test a selection on, so every group is kept.")
        chosen[last] = everything
    holdouts = [
        _score_holdout(trainer, fold, chosen.get(fold, everything), members, part)
        for fold, part in progress.part(searched, 1).each(held_out)
    ]
    scores = trials[last].scores
    subsets = [
        SubsetScore(
            objectives[last].subset(each), float(np.mean(scores[each])), float(np.std(scores[each])), len(scores[each])
        )
        for each in trials[last].ranked()
    ]
    history = tuple(score for _, score in trials[last].order)
    return Selection(
        chosen[last], everything, strategy.name, metric, trainer.recipe.name, trainer.seed, trainer.count,
        tuple(subsets), history, tuple(holdouts),
    )  # fmt: skip


def _score_holdout(trainer: Trainer, fold: int, subset: Subset, members: int, progress: Progress) -> Holdout:
    """Rank the fold's occurrences against every one of its cells, on maps made just as the delivered one is."""
    labels, evidence = trainer.labels, trainer.evidence
    ground = labels.scored_ground(fold)
    window, sites = bounding_window(ground), labels.sites.where(labels.scored_ground(fold)[labels.sites.cells])
    aucs = {}
    for groups, part in progress.each(list(dict.fromkeys([subset, evidence.groups]))):
        model = trainer.model(groups, labels.withheld(fold), members, part.part(0, 0.7))
        scores = np.zeros(ground.shape, np.float32)
        values = evidence.with_halo(evidence.indices(groups), window)
        scores[window] = Predictor(model, trainer.device)(values, part.part(0.7, 1))[0]
        aucs[groups] = auc(scores[sites.cells], scores[ground], sites.shares)
    return Holdout(fold, sites.count(), subset, aucs[subset], aucs[evidence.groups])
