"""What the learners that see one cell at a time share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Mask, generator
from ...evidence.layers import Layer, Subset
from ...progress import Progress
from ..labelling.labels import Folds
from ..tiles import Tile
from ..training.fits import Arrays
from ..training.scaling import Scaling
from ..training.trainer import Trainer
from .learner import Learner

BACKGROUND_CELLS = 2000  # fresh ones for each member
MOST_SITES = 2000


@dataclass(frozen=True)
class Examples:
    """Standardised, and without gaps."""

    deposits: Floats  # (site, layer), at the deposits' own cells
    weights: Floats  # of those, adding up to one: a crowded camp's sites count for less
    background: Floats  # (cell, layer)
    separate_sites: float  # how many the deposits are worth


class PerCellLearner(Learner):
    """Each member's arrays are stored under its number."""

    gap = 0.0  # a layer's centre

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self.scaling = Scaling.stored(arrays, len(layers))
        self.members = len({name.partition(".")[0] for name in arrays if "." in name})
        if not self.members:
            raise ValueError("members")

    @staticmethod
    @abstractmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays: ...

    @abstractmethod
    def predict_table(self, standardised: Floats) -> Floats:
        """From (layer, cell), in which a gap is `gap`, to logits (member, cell)."""

    @classmethod
    def fit(cls, trainer: Trainer, subset: Subset, withheld: Folds, members: int, progress: Progress) -> Arrays:
        layers = trainer.evidence.indices(subset)
        arrays = trainer.scaling(withheld).of(layers).arrays()
        if trainer.examples[0] != (key := (subset, withheld, members)):  # the rivals come one after another
            trainer.examples = (key, [_examples(trainer, layers, withheld, member) for member in range(members)])
        for (member, examples), _ in progress.each(list(enumerate(trainer.examples[1]))):
            own = cls.fit_member(examples, generator(trainer.seed, "member", withheld, member))
            arrays |= {f"{member}.{name}": array.astype(np.float32) for name, array in own.items()}
        return arrays

    def predict(self, tile: Tile, wanted: Mask) -> Floats:
        table = self.scaling.standardised(tile.values[:, wanted])
        table[np.isnan(table)] = self.gap
        logits = np.zeros((self.members, *wanted.shape), np.float32)
        logits[:, wanted] = self.predict_table(table)
        return logits


def _examples(trainer: Trainer, layers: list[int], withheld: Folds, member: int) -> Examples:
    sampler = trainer.sampler(withheld)
    rng = generator(trainer.seed, "examples", withheld, member)
    sites = rng.permutation(len(sampler.site_weights))[:MOST_SITES]
    rows, columns = np.r_[np.column_stack(sampler.sites.cells)[sites], sampler.background(BACKGROUND_CELLS, rng)].T
    values = trainer.evidence.values[np.array(layers)[:, None], rows, columns]
    table = trainer.scaling(withheld).of(layers).standardised(values)
    for layer in table:
        # Gaps take values from the background, or a learner would learn where a survey was flown.
        known = layer[len(sites) :][~np.isnan(layer[len(sites) :])]
        layer[np.isnan(layer)] = rng.choice(known, np.isnan(layer).sum()) if len(known) else 0
        layer *= bool(len(known))
    deposits, background = np.split(np.ascontiguousarray(table.T), [len(sites)])
    weights = sampler.site_weights[sites] / sampler.site_weights[sites].sum()
    return Examples(deposits, weights, background, sampler.separate_sites)
