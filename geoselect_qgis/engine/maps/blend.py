"""How much each learner counts, learnt on folds that none was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, generator
from ..evidence.layers import Subset
from ..progress import Progress
from ..search.vote import voted_shares
from .labelling.sampling import camps
from .learners.learner import Learner
from .training.trainer import Trainer

REPEATS = 2
LEAST_SPREAD = 0.05  # of a logit: a learner that found nothing is not blown up to match the rest
# Of the networks, the forest and the logistic model. The networks always keep the largest share.
MIXES = [(1.0, 0.0, 0.0)] + [
    (networks, (1 - networks) * forest, (1 - networks) * (1 - forest))
    for networks, forest in [(0.4, 0.4), (0.4, 0.65), (0.5, 0.65), (0.5, 1), (0.65, 0.5), (0.65, 1), (0.8, 0.65)]
]


@dataclass(frozen=True)
class Blend:
    """By each learner's name."""

    shares: dict[str, float]  # of the map's contrast
    weights: dict[str, float]  # on its logit, which bring those shares about

    def in_words(self) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in self.shares.items())


def learn_blend(
    trainer: Trainer, learners: Sequence[type[Learner]], subset: Subset, holdout: int | None, progress: Progress
) -> Blend:
    if len(learners) == 1 or not trainer.labels.nests:
        prior = {
            learner.name: (learner.share or 1) / (sum(each.share for each in learners) or 1) for learner in learners
        }
        return Blend(prior, prior)
    folds = trainer.validation(holdout)
    each = [learner.validate(trainer, subset, folds, REPEATS, part) for learner, part in progress.each(learners)]
    logits = {fold: np.array([own[fold] for own in each]) for fold in folds.withheld}
    spreads = np.mean([logits[fold][:, roles.background].std(1) for fold, roles in folds.roles.items()], 0)
    spreads = spreads.clip(min=LEAST_SPREAD)
    mixes = _mixes(learners)
    ranks = [folds.ranks({fold: (logits[fold] * (mix / spreads)[:, None]).sum(0) for fold in logits}) for mix in mixes]
    rng = generator(trainer.seed, "blend", holdout)
    shares = voted_shares(mixes, ranks, folds.sites.shares, camps(folds.sites), rng)
    weights = shares / spreads * (shares * spreads).sum()
    names = [learner.name for learner in learners]
    return Blend(dict(zip(names, shares.tolist(), strict=True)), dict(zip(names, weights.tolist(), strict=True)))


def _mixes(learners: Sequence[type[Learner]]) -> Floats:
    """(mix, learner). Each further learner is tried beside every mix so far, with its own share and without."""
    mixes = np.array(MIXES)
    for learner in learners[mixes.shape[1] :]:
        with_it = np.pad(mixes * (1 - learner.share), [(0, 0), (0, 1)], constant_values=learner.share)
        mixes = np.vstack([np.pad(mixes, [(0, 0), (0, 1)]), with_it])
    return mixes
