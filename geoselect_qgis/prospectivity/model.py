"""A trained blend, as plain data, and its dense prediction."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage, special

from ..core.arrays import Floats, Mask, windows
from ..core.gpu import taken_over
from ..core.layers import Layer, Subset, group_members
from ..core.progress import SILENT, Progress
from .applicability import Applicability
from .blend import LEAST_SPREAD, Blend
from .fits import Arrays
from .labels import CONTEXT_REACH, Folds
from .learners.registry import LEARNERS
from .tiles import Tile
from .trainer import Trainer

CHUNK = (512, 1024)  # cells whose logits are held at once
# Members redraw the camps, but not the choice of groups and shares. On real regions that added so much to the spread.
WITH_CHOICES = 1.2
NO_EVIDENCE_SPREAD = 0.5  # for a model that does not know its reliance: the most that scores can differ by


@dataclass(frozen=True)
class Model:
    layers: tuple[Layer, ...]  # ordered by group
    learners: dict[str, Arrays]
    blend: Blend
    patch_metres: tuple[float, float]
    muted: tuple[int, ...] = ()  # layers that count for nothing, since only their outlines could tell
    # Only a delivered model has the rest.
    applicability: Applicability | None = None
    reliance: Floats | None = None  # (layer, layer): the mean products of their parts in the logit
    provenance: dict[str, object] = field(default_factory=dict)
    listing: Subset = ()  # its groups in the order of the user's stack, where that differs from its own

    def listed_as(self, order: Subset) -> "Model":
        return replace(self, listing=tuple(sorted(group_members(self.layers), key=order.index)))

    @property
    def reach(self) -> int:
        """The halo that its tiles need, in working cells."""
        return max(LEARNERS[name].reach for name in self.learners)

    @property
    def needs_torch(self) -> bool:
        return any("torch" in LEARNERS[name].needs for name in self.learners)

    def missing_spread(self, values: Floats) -> Floats:
        """From (layer, cell): the standard deviation by which the logit would move, had the gaps been surveyed."""
        spreads = np.zeros(values.shape[1], np.float32)
        gaps = np.isnan(values)
        layers = np.flatnonzero(gaps.any(1))
        if self.reliance is not None and len(layers):
            cells = np.flatnonzero(gaps.any(0))
            missing = gaps[layers].take(cells, 1).astype(np.float32)
            variances = np.einsum("lc,lc->c", self.reliance[np.ix_(layers, layers)] @ missing, missing)
            spreads[cells] = np.sqrt(variances.clip(min=0))
        return spreads

    def surveyed_share(self, values: Floats) -> Floats:
        """From (layer, cell): 1 where all that it leans on has a value, and 0 where none has."""
        whole = self.missing_spread(np.full((len(self.layers), 1), np.nan))
        return (1 - self.missing_spread(values) / whole.clip(min=1e-9)).clip(min=0)


def fit_model(
    trainer: Trainer,
    subset: Subset,
    withheld: Folds,
    members: int,
    blend: Blend,
    progress: Progress,
    also: Mapping[str, int] | None = None,
) -> Model:
    """With the learners that count in the blend, and `also` these, each with so many members."""
    sizes = dict(also or {}) | {name: members for name, weight in blend.weights.items() if weight}
    learners = {
        name: LEARNERS[name].fit(trainer, subset, withheld, size, part)
        for (name, size), part in progress.each(sizes.items())
    }
    indices = trainer.evidence.indices(subset)
    layers = tuple(trainer.evidence.layers[index] for index in indices)
    muted = tuple(np.flatnonzero(trainer.muted(withheld)[indices]).tolist())
    return Model(layers, learners, blend, trainer.labels.rule.patch, muted)


class Predictor:
    """Its methods take a tile with the model's halo, and give maps without."""

    def __init__(self, model: Model, device: str = "cpu") -> None:
        self._model = model
        self._load(device)

    def _load(self, device: str) -> None:
        model = self._model
        self._device = device
        self._learners = {name: LEARNERS[name](arrays, model.layers) for name, arrays in model.learners.items()}
        for learner in self._learners.values():
            learner.device = device if "torch" in learner.needs else "cpu"

    def __call__(self, tile: Tile, progress: Progress = SILENT, sample: Mask | None = None) -> Floats:
        """The score, and its standard deviation.

        With a `sample`, each learner's own mean logit follows, and those outside the blend are worked out only there.
        """
        maps = np.empty((2 + len(self._learners) * (sample is not None), *tile.centre.shape[1:]), np.float32)
        for window, part in progress.each(windows(maps.shape[1:], *CHUNK)):
            chunk = self._without_muted(tile.part(window, tile.halo))
            known = self._known(chunk)
            logits = self._each("predict", chunk, known, known if sample is None else known & sample[window], part)
            maps[:2, *window] = self._score_and_spread(self._blended(logits), chunk, known)
            for own, each in zip(maps[2:], logits.values(), strict=False):
                own[window] = each.mean(0)
        return maps

    def attribution(self, tile: Tile, progress: Progress) -> Floats:
        """For each group, how far the members' mean logit falls when its layers are taken away."""
        tile = self._without_muted(tile)
        known = self._known(tile)
        return self._blended(self._each("attribute", tile, known, known, progress))

    def _known(self, tile: Tile) -> Mask:
        """Where any layer has a value, or is near enough for the context learners to carry one over."""
        known = np.asarray(~np.isnan(tile.values).all(0))
        if self._model.blend.offset and not known.all():
            known = ndimage.maximum_filter(known, 2 * CONTEXT_REACH - 1)
        return known[tile.halo : known.shape[0] - tile.halo, tile.halo : known.shape[1] - tile.halo]

    def _without_muted(self, tile: Tile) -> Tile:
        if not self._model.muted:
            return tile
        values = tile.values.copy()
        values[list(self._model.muted)] = np.nan
        return replace(tile, values=values)

    def _score_and_spread(self, logits: Floats, tile: Tile, known: Mask) -> tuple[Floats, Floats]:
        """From the members' blended logits. Members whose logits are on no common scale vote with their scores."""
        model = self._model
        from_gaps = model.missing_spread(tile.centre.reshape(len(tile.values), -1)).reshape(known.shape)
        mean = logits.mean(0) + np.float32(model.blend.offset)
        if model.blend.offset:
            return special.expit(mean), _in_scores(mean, np.hypot(WITH_CHOICES * logits.std(0), from_gaps))
        scores = special.expit(logits)
        if model.reliance is None:
            return scores.mean(0), np.where(known, scores.std(0), NO_EVIDENCE_SPREAD)
        return scores.mean(0), np.hypot(scores.std(0), _in_scores(mean, from_gaps))

    def _blended(self, logits: dict[str, Floats]) -> Floats:
        weights = self._model.blend.weights
        return np.sum([weights[name] * each for name, each in logits.items() if weights.get(name)], 0)

    def _each(self, method: str, tile: Tile, known: Mask, sample: Mask, progress: Progress) -> dict[str, Floats]:
        """Each learner's maps. If the GPU fails, the CPU makes these and all later ones."""
        if self._device != "cpu":
            try:
                return self._by_reach(method, tile, known, sample, progress)
            except RuntimeError as error:
                progress.warn(taken_over(error))
                self._load("cpu")
        return self._by_reach(method, tile, known, sample, progress)

    def _by_reach(self, method: str, tile: Tile, known: Mask, sample: Mask, progress: Progress) -> dict[str, Floats]:
        """Learners of one reach take the pieces together, and share their work on each.

        One reach ends before the next begins, or numpy's threads and torch's would spin against each other.
        """
        maps = {}
        for reach, part in progress.each(sorted({learner.reach for learner in self._learners.values()})):
            learners = [learner for learner in self._learners.values() if learner.reach == reach]
            wanted = known if any(self._model.blend.weights.get(each.name) for each in learners) else sample
            for learner in learners:
                count = learner.members if method == "predict" else len(learner.groups)
                maps[learner.name] = np.zeros((count, *known.shape), np.float32)
            for window, _ in part.each(windows(known.shape, *learners[0].tile_shape())):
                piece = tile.part(window, reach)
                for learner in learners if wanted[window].any() else ():
                    maps[learner.name][:, *window] = getattr(learner, method)(piece, wanted[window]) * known[window]
        return {name: maps[name] for name in self._learners}


def _in_scores(logits: Floats, spreads: Floats) -> Floats:
    """A logit's standard deviation as the score's: half of the way from one below to one above."""
    return (special.expit(logits + spreads) - special.expit(logits - spreads)) / 2


def calibrated(model: Model, trainer: Trainer, layers: list[int], progress: Progress) -> Model:
    """A blend's logit then counts standard deviations of the training ground. `layers` index the trainer's."""
    withheld = trainer.labels.withheld()
    cells = trainer.ordinary_cells(withheld)
    logits = np.zeros(len(cells))
    parts = np.zeros((len(layers), len(cells)))
    for (name, arrays), _ in progress.each(model.learners.items()):
        own_logits, own_parts = LEARNERS[name](arrays, model.layers).on_ordinary_ground(trainer, withheld, layers)
        logits += model.blend.weights[name] * own_logits
        parts += model.blend.weights[name] * own_parts
    gain = 1 / max(LEAST_SPREAD, float(logits.std())) if model.blend.offset else 1
    # A layer's part is measured where it has values, and would be as large elsewhere.
    counts = np.array([np.count_nonzero(~np.isnan(trainer.evidence.values[each][tuple(cells.T)])) for each in layers])
    parts *= gain / np.sqrt(counts.clip(min=1))[:, None]
    parts[list(model.muted)] = 0
    blend = replace(model.blend, weights={name: gain * weight for name, weight in model.blend.weights.items()})
    return replace(model, blend=blend, reliance=(parts @ parts.T).astype(np.float32))
