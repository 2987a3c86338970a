"""A trained blend, as plain data, and its dense prediction."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from ..arrays import Floats, Mask, windows
from ..evidence.layers import Layer, Subset, group_members
from ..progress import SILENT, Progress
from .applicability import Applicability
from .blend import Blend
from .labelling.labels import Folds
from .learners.learner import Learner
from .learners.registry import LEARNERS
from .patches import trimmed
from .training.fits import Arrays
from .training.trainer import Trainer

TILE = {"cpu": (64, 256), "cuda": (512, 512)}  # on the CPU, what fits the cache
NO_EVIDENCE_SPREAD = 0.5  # the most that scores between 0 and 1 can differ by


@dataclass(frozen=True)
class Model:
    layers: tuple[Layer, ...]  # ordered by group
    learners: dict[str, Arrays]
    blend: Blend
    patch_metres: tuple[float, float]
    applicability: Applicability | None = None  # only a delivered model has these two
    provenance: dict[str, object] = field(default_factory=dict)

    @property
    def reach(self) -> int:
        """The halo that its tiles need, in working cells."""
        return max(LEARNERS[name].reach for name in self.learners)


def fit_model(
    trainer: Trainer,
    subset: Subset,
    withheld: Folds,
    members: int,
    blend: Blend,
    progress: Progress,
    also: Iterable[str] = (),
) -> Model:
    """With the learners that count in the blend, and `also` these."""
    names = dict.fromkeys([*(name for name, weight in blend.weights.items() if weight), *also])
    learners = {
        name: LEARNERS[name].fit(trainer, subset, withheld, members, part) for name, part in progress.each(names)
    }
    layers = tuple(trainer.evidence.layers[index] for index in trainer.evidence.indices(subset))
    return Model(layers, learners, blend, trainer.labels.rule.patch)


class Predictor:
    """Its methods take (layer, row, column) with the model's halo, and give maps without."""

    def __init__(self, model: Model, device: str = "cpu") -> None:
        self._model = model
        self._tile = TILE[device]
        self._learners = {name: LEARNERS[name](arrays, model.layers) for name, arrays in model.learners.items()}
        for learner in self._learners.values():
            learner.device = device

    def __call__(self, values: Floats, progress: Progress = SILENT) -> Floats:
        """The members' mean score, their spread, and then each learner's own mean logit."""

        def maps(tile: Floats, known: Mask) -> Floats:
            logits = {name: each.predict(self._cut(tile, each), known) * known for name, each in self._learners.items()}
            scores = special.expit(self._blended(logits))
            spread = np.where(known, scores.std(0), NO_EVIDENCE_SPREAD)
            return np.array([scores.mean(0), spread, *(each.mean(0) for each in logits.values())])

        return self._tiled(maps, 2 + len(self._learners), values, progress)

    def attribution(self, values: Floats, progress: Progress) -> Floats:
        """For each group, how far the members' mean logit falls when its layers are taken away."""

        def maps(tile: Floats, known: Mask) -> Floats:
            falls = {name: each.attribute(self._cut(tile, each), known) for name, each in self._learners.items()}
            return self._blended(falls) * known

        return self._tiled(maps, len(group_members(self._model.layers)), values, progress)

    def _cut(self, tile: Floats, learner: Learner) -> Floats:
        return trimmed(tile, self._model.reach - learner.reach)

    def _blended(self, logits: dict[str, Floats]) -> Floats:
        return np.sum([self._model.blend.weights.get(name, 0) * each for name, each in logits.items()], 0)

    def _tiled(self, maps: Callable[[Floats, Mask], Floats], count: int, values: Floats, progress: Progress) -> Floats:
        halo = 2 * self._model.reach
        whole = np.empty((count, values.shape[1] - halo, values.shape[2] - halo), np.float32)
        for (rows, columns), _ in progress.each(windows(whole.shape[1:], *self._tile)):
            tile = values[:, rows.start : rows.stop + halo, columns.start : columns.stop + halo]
            whole[:, rows, columns] = maps(tile, np.asarray(~np.isnan(trimmed(tile, halo // 2)).all(0)))
        return whole
