"""From a search's scores to the subset worth using. The top score alone is partly luck."""

import numpy as np

from .arrays import generator
from .metrics import clustered_error
from .objective import MapObjective
from .sampling import camps
from .search.strategy import Choice, Trials

CONTENDERS, RESAMPLES = 256, 200
STABLE_SHARE = 0.25
CLEAR_SKILL = 2.5  # standard errors above chance
COMPARABLE_SKILL = 1 / 3  # of the best group's


def recommend(trials: Trials, objective: MapObjective) -> Choice:
    """The groups that often win when the camps are resampled, less any that show no skill of their own.

    With the paper's recipe or reward, the best mean stands in for the resampling, as it does in the paper.
    """
    ranked = trials.ranked()
    if not objective.trainer.recipe.per_group:
        return ranked[0]
    stable = _stable_groups(ranked[:CONTENDERS], objective) if objective.metric == "auc" else ranked[0]
    shares, camp = objective.sites.shares, camps(objective.sites)
    alone = {group: objective.site_ranks((group,)) for group in stable}
    skill = {group: float(np.average(ranks, weights=shares)) - 0.5 for group, ranks in alone.items()}
    best = max(skill.values())
    return tuple(
        group
        for group in stable
        if skill[group] >= min(best, COMPARABLE_SKILL * best, CLEAR_SKILL * clustered_error(alone[group], shares, camp))
    )


def _stable_groups(contenders: list[Choice], objective: MapObjective) -> Choice:
    camp, random = camps(objective.sites), generator(objective.trainer.seed, "resamples")
    by_camp = [np.bincount(camp, objective.site_ranks(choice) * objective.sites.shares) for choice in contenders]
    # einsum, because a matrix product would wake BLAS threads that then spin against torch's.
    totals = np.einsum("rc,sc->rs", random.exponential(size=(RESAMPLES, camp.max() + 1)), by_camp)
    wins = np.bincount([group for winner in totals.argmax(1) for group in contenders[winner]])
    return tuple(np.flatnonzero(wins >= min(STABLE_SHARE * RESAMPLES, wins.max())).tolist())
