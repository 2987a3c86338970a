"""What each group is worth on unseen ground, by the networks that the search has already trained."""

from collections.abc import Iterable
from functools import cache
from itertools import combinations

import numpy as np
from scipy import sparse

from ...arrays import Floats
from ...progress import Progress
from ...search.estimates import Estimate
from ...search.strategies.exhaustive import all_choices
from ...search.strategy import Choice, Space, pareto_front
from ..scoring.judge import AucJudge
from ..training.trainer import Trainer
from .findings import BestForBudget, GroupValue, SurveyValue
from .objective import MapObjective

STANDS_IN = 0.85  # each alone has this share of the skill of the two together
MOST_COMPARED = 24
ENUMERABLE = 8


def survey_value(
    trainer: Trainer, space: Space, tried: Iterable[Choice], priced: bool, repeats: int, progress: Progress
) -> SurveyValue:
    """Every figure is of a subset that was fixed before its fold was seen, so none is flattered by a choice."""
    view, groups = MapObjective(trainer, None, "auc", repeats), trainer.evidence.groups
    folds = np.repeat(list(view.probes), [len(probes.shares) for probes in view.probes.values()])
    judge, everything = AucJudge([view.sites.where(folds == fold) for fold in view.probes]), tuple(range(len(groups)))

    @cache
    def ranks(choice: Choice) -> Floats:
        progress.update(0)
        return view.site_ranks(choice) if choice else np.full(len(folds), 0.5)

    def loss(without: Iterable[int]) -> Estimate:
        return judge.estimate(ranks(everything) - ranks(tuple(sorted(set(everything) - set(without)))), lowest=-1)

    alone = [judge.estimate(ranks((group,))) for group in everything]
    skilful = sorted((group for group in everything if alone[group].low > 0.5), key=lambda group: -alone[group].value)
    links = np.zeros((len(groups),) * 2, bool)
    for pair in combinations(sorted(skilful[:MOST_COMPARED]), 2):
        both = np.average(ranks(pair), weights=view.sites.shares)
        links[pair] = min(alone[group].value for group in pair) - 0.5 >= STANDS_IN * (both - 0.5)
    family = sparse.csgraph.connected_components(links, directed=False)[1]
    values = []
    for group in everything:
        kin = np.flatnonzero(family == family[group]).tolist()
        stand_ins = tuple(groups[other] for other in kin if other != group)
        values.append(GroupValue(groups[group], alone[group], loss([group]), stand_ins, loss(kin)))
    values.sort(key=lambda each: (each.alone.low <= 0.5, -each.lost_with_stand_ins.value, -each.alone.value))
    budgets = []
    if priced:
        free = space.free().candidates
        pool = sorted({*tried, *(map(space.whole, all_choices(free)) if free <= ENUMERABLE else ())})

        def front(objective: MapObjective) -> list[Choice]:
            weights = objective.sites.shares
            scores = {
                each: float(np.average(objective.site_ranks(each), weights=weights)) for each, _ in progress.each(pool)
            }
            return pareto_front(scores, space.cost)

        # Each fold is scored with the set that the other folds would have bought.
        fronts = {fold: front(MapObjective(trainer, fold, "auc", repeats)) for fold in view.probes}
        for choice in front(view):
            bought = [[each for each in own if space.cost(each) <= space.cost(choice)][-1] for own in fronts.values()]
            honest = np.concatenate([ranks(each)[folds == fold] for each, fold in zip(bought, fronts, strict=True)])
            budgets.append(BestForBudget(space.cost(choice), view.subset(choice), judge.estimate(honest)))
    return SurveyValue(tuple(values), tuple(budgets))
