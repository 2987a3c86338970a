"""How much each learner counts, learnt on folds that none was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..core.arrays import generator
from ..core.layers import Subset
from ..core.progress import Progress
from ..search.statistics import clustered_error, voted_shares
from .folds import Logits, Validation
from .labels import camps
from .learners.learner import Learner
from .trainer import Trainer

REPEATS = 2  # of a learner whose fits vary
LEAST_SPREAD = 0.05  # of a logit: a learner that found nothing is not blown up to match the rest
EVEN_ODDS = 1.0  # standard deviations above ordinary ground, at which a score is one half
STEPS = 4  # a learner's share is tried in quarters, and half-way from each mix to the prior
PRIOR_PULL = 30.0  # a mix's AUC is docked this, times the square of its distance from the prior over the camps


@dataclass(frozen=True)
class Blend:
    """By each learner's name."""

    shares: dict[str, float]  # of the map's contrast
    weights: dict[str, float]  # on its logit, which bring those shares about
    offset: float = -EVEN_ODDS  # the logit of ordinary ground, or zero where a learner's own logit is the map's

    def in_words(self) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in self.shares.items())


def prior_blend(learners: Sequence[type[Learner]]) -> Blend:
    shares = np.array([learner.share or 0 for learner in learners]) if len(learners) > 1 else np.ones(1)
    named = {learner.name: float(share / shares.sum()) for learner, share in zip(learners, shares, strict=True)}
    return Blend(named, named, -EVEN_ODDS if len(learners) > 1 else 0)


def learn_blend(
    trainer: Trainer, learners: Sequence[type[Learner]], subset: Subset, holdout: int | None, progress: Progress
) -> Blend:
    """By a vote of the folds beside the holdout. The fewer their camps, the nearer it stays to the prior."""
    if len(learners) == 1 or not trainer.labels.nests:
        return prior_blend(learners)
    return trainer.once(
        ("blend", *learners, subset, holdout), lambda: _voted(trainer, learners, subset, holdout, progress)
    )


def background_spread(logits: Logits, folds: Validation) -> float:
    """Of one learner's mean logit. Each is divided by its own, so that a share is a share of the map's contrast."""
    spreads = [logits[fold].mean(0)[roles.background].std() for fold, roles in folds.roles.items()]
    return max(LEAST_SPREAD, float(np.mean(spreads)))


def _voted(
    trainer: Trainer, learners: Sequence[type[Learner]], subset: Subset, holdout: int | None, progress: Progress
) -> Blend:
    folds = trainer.validation(holdout)
    each = [learner.validate(trainer, subset, folds, REPEATS, part) for learner, part in progress.each(learners)]
    spreads = np.array([background_spread(logits, folds) for logits in each])
    logits = {fold: np.array([own[fold].mean(0) for own in each]) / spreads[:, None] for fold in folds.withheld}
    prior = np.array(list(prior_blend(learners).shares.values()))
    grid = np.array([mix for mix in product(range(STEPS + 1), repeat=len(prior)) if sum(mix) == STEPS]) / STEPS
    mixes = np.vstack([prior, (prior + grid) / 2, grid])
    camp = camps(folds.sites)
    ranks = [folds.ranks({fold: np.einsum("l,lc->c", mix, logits[fold]) for fold in logits}) for mix in mixes]
    # A lead over the prior counts only beyond its standard error. A few camps cannot even tell that, hence the pull.
    errors = np.array([clustered_error(each - ranks[0], folds.sites.shares, camp) for each in ranks])
    docked = errors + PRIOR_PULL * np.square((mixes - prior) / (camp.max() + 1)).sum(1)
    rng = generator(trainer.seed, "blend", holdout)
    shares = voted_shares(mixes, list(ranks - docked[:, None]), folds.sites.shares, camp, rng)
    weights = shares / spreads * (shares * spreads).sum()
    names = [learner.name for learner in learners]
    return Blend(dict(zip(names, shares.tolist(), strict=True)), dict(zip(names, weights.tolist(), strict=True)))
