"""What the learners that see one cell at a time share."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...arrays import Floats, Mask, generator
from ...evidence.layers import Layer, Subset
from ...progress import Progress
from ..labelling.labels import Folds
from ..labelling.sampling import SAMPLES
from ..training.fits import Arrays, Draw
from ..training.scaling import Scaling
from ..training.trainer import Trainer
from .learner import Learner

SITE_SPREAD = 2.0  # cells
ORDINARY = 6000  # cells, whose values fill the gaps


class PerCellLearner(Learner):
    """Each member's arrays are stored under its number."""

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self.scaling = Scaling.stored(arrays, len(layers))
        self.members = len({name.partition(".")[0] for name in arrays if "." in name})

    @staticmethod
    @abstractmethod
    def fit_table(table: Floats, positive: Mask, rng: np.random.Generator) -> Arrays:
        """One member, from standardised (cell, layer)."""

    @abstractmethod
    def predict_table(self, standardised: Floats) -> Floats:
        """From (layer, cell) with no gaps to logits (member, cell)."""

    @classmethod
    def fit(cls, trainer: Trainer, subset: Subset, withheld: Folds, members: int, progress: Progress) -> Arrays:
        arrays = trainer.scaling(withheld).of(trainer.evidence.indices(subset)).arrays()
        for member, _ in progress.each(range(members)):
            draw = Draw(withheld, member)
            own = trainer.once((cls.name, subset, draw), partial(cls._fit_member, trainer, subset, draw))
            arrays |= {f"{member}.{name}": array.astype(np.float32) for name, array in own.items()}
        return arrays

    @classmethod
    def _fit_member(cls, trainer: Trainer, subset: Subset, draw: Draw) -> Arrays:
        indices = trainer.evidence.indices(subset)
        sampler = trainer.sampler(draw.withheld)
        rng = generator(trainer.seed, "cell models", tuple(draw))
        positives = sampler.near_sites(SAMPLES // 2, SITE_SPREAD, rng, reweigh_camps=True)
        rows, columns = np.r_[positives, sampler.negatives(SAMPLES // 2, rng), sampler.anywhere(ORDINARY, rng)].T
        values = trainer.evidence.values[np.array(indices)[:, None], rows, columns]
        samples, others = np.split(trainer.scaling(draw.withheld).of(indices).standardised(values), [SAMPLES], 1)
        for layer, ordinary in zip(samples, others, strict=True):
            # Gaps take values from ordinary ground, or a learner would learn where a survey was flown.
            known = ordinary[~np.isnan(ordinary)]
            layer[np.isnan(layer)] = rng.choice(known, np.isnan(layer).sum()) if len(known) else 0
            layer *= bool(len(known))
        return cls.fit_table(np.ascontiguousarray(samples.T), np.arange(SAMPLES) < SAMPLES // 2, rng)

    def predict(self, tile: Floats, wanted: Mask) -> Floats:
        table = self.scaling.standardised(tile[:, wanted])
        table[np.isnan(table)] = 0
        logits = np.zeros((self.members, *wanted.shape), np.float32)
        logits[:, wanted] = self.predict_table(table)
        return logits
