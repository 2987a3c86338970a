"""What each group is worth on unseen ground. No figure is flattered: its subset was fixed before its fold was seen."""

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
from ..judge import AucJudge
from .findings import BestForBudget, GroupValue
from .objective import MapObjective

STANDS_IN = 0.85  # each alone has this share of the skill of the two together
SLIGHT = 0.02  # of AUC
MOST_COMPARED = 24
ENUMERABLE = 8


class Valuer:
    """From an objective that sees every fold."""

    def __init__(self, objective: MapObjective, progress: Progress) -> None:
        self._objective = objective
        self._progress = progress
        folds = self._objective.folds
        self._fold_of_site = np.repeat(list(folds.roles), [len(roles.shares) for roles in folds.roles.values()])
        self._judge = AucJudge([folds.sites.where(self._fold_of_site == fold) for fold in folds.roles])
        self._ranks = cache(self._site_ranks)

    def _site_ranks(self, choice: Choice) -> Floats:
        self._progress.update(0)
        return (
            self._objective.site_ranks(choice, self._progress.still)
            if choice
            else np.full(len(self._fold_of_site), 0.5)
        )

    def groups(self) -> tuple[GroupValue, ...]:
        """The most valuable first."""
        names = self._objective.trainer.evidence.groups
        everything = tuple(range(len(names)))

        def loss(without: Iterable[int]) -> Estimate:
            return self._judge.lead(self._ranks(everything), self._ranks(tuple(sorted(set(everything) - set(without)))))

        alone = [self._judge.estimate(self._ranks((group,))) for group in everything]
        skilful = sorted((group for group in everything if alone[group].low > 0.5), key=lambda each: -alone[each].value)
        lost = [loss([group]) for group in everything]
        # Nothing stands in for a group that the map clearly misses.
        replaceable = [group for group in skilful[:MOST_COMPARED] if lost[group].low <= 0 or lost[group].value < SLIGHT]
        links = np.zeros((len(names),) * 2, bool)
        for pair in combinations(sorted(replaceable), 2):
            both = self._judge.estimate(self._ranks(pair)).value
            links[pair] = min(alone[group].value for group in pair) - 0.5 >= STANDS_IN * (both - 0.5)
        family = sparse.csgraph.connected_components(links, directed=False)[1]
        values = []
        for group in everything:
            kin = np.flatnonzero(family == family[group]).tolist()
            stand_ins = tuple(names[other] for other in kin if other != group)
            values.append(GroupValue(names[group], alone[group], lost[group], stand_ins, loss(kin)))
        values.sort(key=lambda each: (each.alone.low <= 0.5, -each.lost_with_stand_ins.value, -each.alone.value))
        return tuple(values)

    def budgets(
        self, space: Space, tried: Iterable[Choice], buyers: dict[int, MapObjective]
    ) -> tuple[BestForBudget, ...]:
        """The cheapest first. Each fold is scored with the set that the other folds would have bought.

        `buyers` has the objective of the search beside each fold.
        """
        free = space.free().candidates
        pool = sorted({*tried, *(map(space.whole, all_choices(free)) if free <= ENUMERABLE else ())})

        def front(objective: MapObjective) -> list[Choice]:
            ranks = {choice: objective.site_ranks(choice, part) for choice, part in self._progress.each(pool)}
            shares = objective.folds.sites.shares
            return pareto_front(
                {choice: float(np.average(ranks[choice], weights=shares)) for choice in pool}, space.cost
            )

        fronts = {fold: front(buyers[fold]) for fold in self._objective.folds.roles}
        budgets = []
        for choice in front(self._objective):
            cost = space.cost(choice)
            bought = {fold: [each for each in own if space.cost(each) <= cost][-1] for fold, own in fronts.items()}
            honest = np.concatenate([self._ranks(each)[self._fold_of_site == fold] for fold, each in bought.items()])
            budgets.append(BestForBudget(cost, self._objective.subset(choice), self._judge.estimate(honest)))
        return tuple(budgets)
