"""How much the networks, the forest and the logistic model each count, learnt on folds that none was trained on."""

import numpy as np

from ..arrays import generator
from ..evidence.layers import Subset
from ..progress import Progress
from ..search.vote import resampled_winners
from .labelling.sampling import camps
from .learners.per_cell import CellModels
from .model import NETWORKS_ONLY, Blend
from .scoring.metrics import percentiles
from .selection.objective import MapObjective
from .training.fits import Draw
from .training.trainer import Trainer

REPEATS = 2
LEAST_SHARE = 0.04  # less would cost time and change nothing
# The networks always keep the largest share.
MIXES = np.array(
    [(1, 0, 0)]
    + [
        (network, (1 - network) * forest, (1 - network) * (1 - forest))
        for network, forest in [(0.4, 0.4), (0.4, 0.65), (0.5, 0.65), (0.5, 1), (0.65, 0.5), (0.65, 1), (0.8, 0.65)]
    ]
)
UNTESTED = Blend((0.4, 0.39, 0.21), (0.4, 0.39, 0.21))


def learn_blend(trainer: Trainer, subset: Subset, holdout: int | None, progress: Progress) -> Blend:
    """The mean of the mixes that win when the camps are resampled, so that a close call gives a middling blend."""
    if not trainer.recipe.per_group:
        return NETWORKS_ONLY
    if not trainer.labels.nests:
        return UNTESTED
    view = MapObjective(trainer, holdout, "auc", REPEATS)
    trainer.train(subset, view.draws(), progress.part(0, 0.6))
    indices, parts = trainer.evidence.indices(subset), []
    for (fold, withheld), part in progress.part(0.6, 1).each(view.withheld.items()):
        draws = [Draw(withheld, repeat) for repeat in range(REPEATS)]
        networks = np.mean([trainer.fits[draw, (group,)].logits[fold] for draw in draws for group in subset], 0)
        models = CellModels([trainer.cell_models(subset, draw) for draw, _ in part.each(draws)])
        values = trainer.values_at(indices, *trainer.probes[fold].cells.T)
        table = np.nan_to_num(trainer.scaling(withheld).of(indices).standardised(values))
        parts.append(
            (np.array([networks, models.forest(table).mean(0), models.linear(table).mean(0)]), view.probes[fold])
        )
    spreads = np.mean([logits[:, probes.background].std(1) for logits, probes in parts], 0).clip(min=0.05)
    ranks = [
        np.concatenate(
            [
                percentiles(blended[probes.sites], blended[probes.background])
                for logits, probes in parts
                for blended in [(logits * (mix / spreads)[:, None]).sum(0)]
            ]
        )
        for mix in MIXES
    ]
    rng = generator(trainer.seed, "blend", holdout)
    shares = MIXES[resampled_winners(ranks, view.sites.shares, camps(view.sites), rng)].mean(0)
    shares[shares < LEAST_SHARE] = 0
    shares /= shares.sum()
    weights = shares / spreads * (shares * spreads).sum()
    return Blend(tuple(shares.tolist()), tuple(weights.tolist()))
