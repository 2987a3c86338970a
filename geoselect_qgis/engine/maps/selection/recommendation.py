"""From a search's scores to the subset worth using. The top score alone is partly luck."""

import numpy as np

from ...arrays import generator
from ...search.estimates import clustered_error
from ...search.strategy import Choice, Space, best_first, pareto_front
from ...search.vote import resampled_winners
from ..labelling.sampling import camps
from .objective import MapObjective

CONTENDERS = 256
STABLE_SHARE = 0.25
CLEAR_SKILL = 2.5  # standard errors above chance
COMPARABLE_SKILL = 1 / 3  # of the best group's
DOUBTFUL_SKILL = 1 / 2  # of the core's
DOUBT = 1.5  # standard errors, within which a group might reach that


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
