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
DOUBTFUL_SKILL = 1 / 2  # of the core's, which a group might reach but for one standard error


def recommend(values: dict[Choice, float], objective: MapObjective, space: Space, weighs_cost: bool) -> Choice:
    """Drops only groups that are shown not to help. On new ground, losing a doubtful one costs more than keeping it.

    With the paper's recipe the best score is taken as it is, as in the paper.
    """
    ranked = best_first(values)
    if weighs_cost:
        return _cheapest_as_good(pareto_front(values, space.cost), values, objective)
    if not objective.trainer.recipe.per_group:
        return ranked[0]
    stable = _stable_groups(ranked[:CONTENDERS], objective) if objective.metric == "auc" else ranked[0]
    shares, camp = objective.sites.shares, camps(objective.sites)
    alone = [objective.site_ranks((group,)) for group in range(space.candidates)]
    skills = np.average(alone, axis=1, weights=shares) - 0.5
    errors = np.array([clustered_error(ranks, shares, camp) for ranks in alone])
    clear, best = skills >= CLEAR_SKILL * errors, skills[list(stable)].max()
    core = tuple(group for group in stable if clear[group] or skills[group] >= min(best, COMPARABLE_SKILL * best))
    together = np.average(objective.site_ranks(core), weights=shares) - 0.5
    doubtful = skills + errors >= DOUBTFUL_SKILL * together
    return tuple(sorted({*core, *space.forced, *np.flatnonzero(clear | doubtful).tolist()}))


def _stable_groups(contenders: list[Choice], objective: MapObjective) -> Choice:
    ranks, rng = [objective.site_ranks(choice) for choice in contenders], generator(objective.trainer.seed, "stable")
    winners = resampled_winners(ranks, objective.sites.shares, camps(objective.sites), rng)
    wins = np.bincount([group for winner in winners for group in contenders[winner]])
    return tuple(np.flatnonzero(wins >= min(STABLE_SHARE * len(winners), wins.max())).tolist())


def _cheapest_as_good(front: list[Choice], values: dict[Choice, float], objective: MapObjective) -> Choice:
    """Within one standard error of the best, by their difference on the same occurrences."""
    best, shares, camp = objective.site_ranks(front[-1]), objective.sites.shares, camps(objective.sites)
    return next(
        choice
        for choice in front
        if values[front[-1]] - values[choice] <= clustered_error(best - objective.site_ranks(choice), shares, camp)
    )
