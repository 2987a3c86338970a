"""Which evidence helps: a subset's score, the subset to recommend, and each survey's worth.

From a search's scores to the subset worth using. The top score alone is partly luck.

What each group is worth on unseen ground. No figure is flattered: its subset was fixed before its fold was seen.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy import sparse

from ..core.arrays import Floats, generator
from ..core.layers import Subset
from ..core.progress import SILENT, Progress
from ..hosting.cluster import HERE
from ..search.statistics import Estimate, clustered_error, resampled_winners
from ..search.strategies import all_choices
from ..search.strategy import Choice, Space, best_first, pareto_front
from .blend import EVEN_ODDS, Blend, background_spread
from .findings import BestForBudget, GroupValue
from .folds import Logits
from .labels import camps
from .learners.registry import LEARNERS
from .scoring import AucJudge
from .trainer import Trainer

Shares = dict[int, dict[str, float]]  # for each validation fold, by learner
Task = tuple[Subset, int | None, Shares, int]  # with the holdout, and the repeats

CONTENDERS = 256
STABLE_SHARE = 0.25
CLEAR_SKILL = 2.5  # standard errors above chance
COMPARABLE_SKILL = 1 / 3  # of the best group's
DOUBTFUL_SKILL = 1 / 2  # of the core's
DOUBT = 1.5  # standard errors, within which a group might reach that

STANDS_IN = 0.85  # each alone has this share of the skill of the two together
SLIGHT = 0.02  # of AUC
MOST_COMPARED = 24
ENUMERABLE = 8


class MapObjective(ABC):
    """A subset's metric over the validation folds, each scored by a map that was made without it and the holdout."""

    # Shown each batch of subsets before they are scored, where that lets a cluster work on all at once.
    prepare: Callable[[Sequence[Choice], Progress], None] | None = None

    def __init__(self, trainer: Trainer, holdout: int | None, metric: str) -> None:
        self.trainer = trainer
        self.metric = metric
        self.folds = trainer.validation(holdout)

    def subset(self, choice: Choice) -> Subset:
        return tuple(self.trainer.evidence.groups[index] for index in choice)

    @abstractmethod
    def __call__(self, choice: Choice, repeat: int, progress: Progress) -> float: ...

    @abstractmethod
    def site_ranks(self, choice: Choice, progress: Progress = SILENT) -> Floats:
        """The share of its fold that each of the validation's sites outranks. Their weighted mean is the AUC."""


class BlendObjective(MapObjective):
    """`blend_for` gives the blend with which a fold is scored. Every subset has the same shares."""

    def __init__(
        self, trainer: Trainer, holdout: int | None, metric: str, repeats: int, blend_for: Callable[[int], Blend]
    ) -> None:
        super().__init__(trainer, holdout, metric)
        self._settings = (holdout, {fold: blend_for(fold).shares for fold in self.folds.withheld}, repeats)
        self._logits: dict[Choice, Logits] = {}
        # Networks are trained beforehand, and their fits stay here. Without any, whole subsets can go to a cluster.
        if trainer.workers is not HERE and not trainer.fits:
            self.prepare = self._on_the_cluster

    def _on_the_cluster(self, batch: Sequence[Choice], progress: Progress) -> None:
        choices = {self.subset(choice): choice for choice in batch if choice not in self._logits}
        tasks = [(subset, *self._settings) for subset in choices]
        for (subset, *_), logits in self.trainer.workers.map(blended_logits, self.trainer, tasks, progress):
            self._logits[choices[subset]] = logits

    def _of(self, choice: Choice, progress: Progress = SILENT) -> Logits:
        if choice not in self._logits:
            self._logits[choice] = blended_logits(self.trainer, (self.subset(choice), *self._settings), progress)
        return self._logits[choice]

    def __call__(self, choice: Choice, repeat: int, progress: Progress) -> float:
        logits = self._of(choice, progress)
        return self.folds.score({fold: each[repeat % len(each)] for fold, each in logits.items()}, self.metric)

    def site_ranks(self, choice: Choice, progress: Progress = SILENT) -> Floats:
        return self.folds.ranks({fold: each.mean(0) for fold, each in self._of(choice, progress).items()})


def blended_logits(trainer: Trainer, task: Task, progress: Progress = SILENT) -> Logits:
    """For each fold, (repeat, cell). There is one repeat if no learner's fits vary."""
    subset, holdout, shares, repeats = task
    folds = trainer.validation(holdout)
    totals: dict[int, Floats] = dict.fromkeys(shares, np.full((), -EVEN_ODDS, np.float32))
    for name in dict.fromkeys(name for own in shares.values() for name, share in own.items() if share):
        logits = LEARNERS[name].validate(trainer, subset, folds, repeats, progress.still)
        spread = background_spread(logits, folds)
        totals = {fold: total + shares[fold][name] / spread * logits[fold] for fold, total in totals.items()}
    return totals


def all_that_may_help(values: dict[Choice, float], objective: MapObjective, space: Space) -> Choice:
    """Drops only groups that are shown not to help. On new ground, losing a doubtful one costs more than keeping it."""
    ranked = best_first(values)
    stable = _stable_groups(ranked[:CONTENDERS], objective) if objective.metric == "auc" else ranked[0]
    sites = objective.folds.sites
    alone = [objective.site_ranks((group,)) for group in range(space.candidates)]
    skills = np.average(alone, axis=1, weights=sites.shares) - 0.5
    errors = np.array([clustered_error(ranks, sites.shares, camps(sites)) for ranks in alone])
    clear = skills >= CLEAR_SKILL * errors
    best = skills[list(stable)].max()
    comparable = skills >= min(best, COMPARABLE_SKILL * best)
    core = tuple(group for group in stable if clear[group] or comparable[group] or _missed(group, stable, objective))
    # The core won partly by luck, so its skill is marked down by a standard error.
    ranks = objective.site_ranks(core)
    together = np.average(ranks, weights=sites.shares) - 0.5 - clustered_error(ranks, sites.shares, camps(sites))
    doubtful = skills + DOUBT * errors >= DOUBTFUL_SKILL * together
    return tuple(sorted({*core, *space.forced, *np.flatnonzero(clear | doubtful).tolist()}))


def _missed(group: int, among: Choice, objective: MapObjective) -> bool:
    """Whether the others clearly do worse without it, as where two groups help only together."""
    sites = objective.folds.sites
    losses = objective.site_ranks(among) - objective.site_ranks(tuple(each for each in among if each != group))
    return bool(
        np.average(losses, weights=sites.shares) > CLEAR_SKILL * clustered_error(losses, sites.shares, camps(sites))
    )


def _stable_groups(contenders: list[Choice], objective: MapObjective) -> Choice:
    """Those in the winning subset of a fair share of the resamplings."""
    sites = objective.folds.sites
    ranks = [objective.site_ranks(choice) for choice in contenders]
    winners = resampled_winners(ranks, sites.shares, camps(sites), generator(objective.trainer.seed, "stable"))
    wins = np.bincount([group for winner in winners for group in contenders[winner]])
    return tuple(np.flatnonzero(wins >= min(STABLE_SHARE * len(winners), wins.max())).tolist())


def cheapest_as_good(values: dict[Choice, float], objective: MapObjective, space: Space) -> Choice:
    """On the Pareto front, and within one standard error of the best, by their difference on the same occurrences."""
    front = pareto_front(values, space.cost)
    sites = objective.folds.sites

    def as_good(choice: Choice) -> bool:
        shortfall = objective.site_ranks(front[-1]) - objective.site_ranks(choice)
        return values[front[-1]] - values[choice] <= clustered_error(shortfall, sites.shares, camps(sites))

    return next(filter(as_good, front))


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
