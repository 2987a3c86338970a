"""What the context learners share. They need only numpy and scipy, and fit a subset in milliseconds."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from ...arrays import Floats, Ints, Mask
from ...evidence.layers import Layer, Subset
from ...progress import SILENT, Progress
from ..labelling.labels import Folds
from ..labelling.validation_cells import Logits, Validation
from ..patches import CONTEXT_REACH
from ..tiles import Tile
from ..training.context_features import ContextScaling
from ..training.context_table import ContextTable
from ..training.fits import Arrays, shaped
from ..training.trainer import Trainer
from .learner import Learner

TILE_ROWS = 192
TILE_VALUES = 5_000_000  # cells times layers, each of which has eight features
CELLS_AT_ONCE = 2048  # whose design fits the cache
USUAL_SITES = 20  # ridges are stated for so many separate sites, and grow as there are fewer


class ContextLearner(Learner):
    """A member's logit is `loads` times some `design` of the features, plus an `offset`."""

    reach = CONTEXT_REACH

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._scaling = ContextScaling.stored(arrays, len(layers))
        self.members = len(shaped(arrays, "offset", -1, 1))
        shaped(arrays, "loads", self.members, self.terms(arrays, len(layers)))

    @staticmethod
    @abstractmethod
    def terms(arrays: Arrays, layers: int) -> int:
        """How many the design has. Raises ValueError if its own arrays are not sound."""

    @staticmethod
    @abstractmethod
    def design(arrays: Arrays, features: Floats, cover: Floats, layers: list[int] | slice) -> Floats:
        """From some layers of (layer, feature, cell) and (layer, cell), to (term, cell)."""

    @classmethod
    @abstractmethod
    def learn(
        cls, table: ContextTable, layers: list[int], groups: Ints, grounds: list[Folds], members: int
    ) -> list[Arrays]:
        """A fit without each set of folds in `grounds`. `groups` numbers each layer's group."""

    @classmethod
    def fit(cls, trainer: Trainer, subset: Subset, withheld: Folds, members: int, progress: Progress) -> Arrays:
        table = ContextTable.of(trainer, withheld, progress)
        layers = trainer.evidence.indices(subset)
        (arrays,) = cls.learn(table, layers, _group_numbers(trainer, subset), [withheld], members)
        return {name: array.astype(np.float32) for name, array in (arrays | table.scaling.arrays(layers)).items()}

    @classmethod
    def validate(cls, trainer: Trainer, subset: Subset, folds: Validation, members: int, progress: Progress) -> Logits:
        """The members' mean needs no members. All the folds share a scaling, which reads evidence and no label."""
        table = ContextTable.of(trainer, folds.hidden, progress)
        layers = trainer.evidence.indices(subset)
        fits = cls.learn(table, layers, _group_numbers(trainer, subset), list(folds.withheld.values()), 1)
        return {
            fold: cls._logits(arrays, *table.validation[fold], layers)
            for fold, arrays in zip(folds.withheld, fits, strict=True)
        }

    @classmethod
    def _logits(
        cls, arrays: Arrays, features: Floats, cover: Floats, layers: list[int] | slice = slice(None)
    ) -> Floats:
        blocks = [slice(start, start + CELLS_AT_ONCE) for start in range(0, cover.shape[1], CELLS_AT_ONCE)]
        logits = [arrays["loads"] @ cls.design(arrays, features[..., each], cover[:, each], layers) for each in blocks]
        return np.concatenate(logits, -1) + arrays["offset"]

    def _features(self, tile: Tile, wanted: Mask) -> tuple[Floats, Floats]:
        """A model's context learners have one scaling, so the first does this for them all."""
        if "context" not in tile.shared:
            tile.shared["context"] = self._scaling(tile, wanted)
        return tile.shared["context"]

    def tile_shape(self) -> tuple[int, int]:
        return TILE_ROWS, int(np.clip(TILE_VALUES // TILE_ROWS // len(self._scaling.knots), 32, 384))

    def predict(self, tile: Tile, wanted: Mask) -> Floats:
        logits = np.zeros((self.members, *wanted.shape), np.float32)
        logits.reshape(self.members, -1)[:, np.flatnonzero(wanted)] = self._logits(
            self.arrays, *self._features(tile, wanted)
        )
        return logits

    def attribute(self, tile: Tile, wanted: Mask) -> Floats:
        falls = np.zeros((len(self.groups), *wanted.shape), np.float32)
        falls[:, wanted] = self._falls(*self._features(tile, wanted), self.groups)
        return falls

    def on_ordinary_ground(self, trainer: Trainer, withheld: Folds, layers: list[int]) -> tuple[Floats, Floats]:
        features, cover = (each[layers] for each in ContextTable.of(trainer, withheld, SILENT).ordinary)
        each_alone = [[layer] for layer in range(len(layers))]
        return self._logits(self.arrays, features, cover).mean(0), self._falls(features, cover, each_alone)

    def _falls(self, features: Floats, cover: Floats, removals: list[list[int]]) -> Floats:
        """(removal, cell): how far the members' mean logit falls without each list of layers."""
        features = features.copy()
        cover = cover.copy()
        mean = self.arrays | {name: self.arrays[name].mean(0) for name in ("loads", "offset")}
        whole = self._logits(mean, features, cover)
        falls = []
        for layers in removals:
            taken = features[layers], cover[layers]
            features[layers] = cover[layers] = 0
            falls.append(whole - self._logits(mean, features, cover))
            features[layers], cover[layers] = taken
        return np.array(falls)


def _group_numbers(trainer: Trainer, subset: Subset) -> Ints:
    return np.repeat(np.arange(len(subset)), [len(trainer.evidence.members[group]) for group in subset])


def ridge_solve(covariance: Floats, ridge: Floats | float, contrast: Floats) -> Floats:
    """Fisher's discriminant, with shrinkage: (covariance + diagonal ridge)⁻¹ × contrast."""
    normal = covariance.copy()
    normal.flat[:: len(normal) + 1] += ridge
    factor = linalg.cho_factor(normal.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, contrast, check_finite=False)


def calibrated(loads: Floats, means: Floats, covariance: Floats) -> Arrays:
    """From (term, member) and the background's moments, to logits that count its standard deviations."""
    plain = loads.mean(1)
    scaled = loads.T / np.sqrt(max(plain @ covariance @ plain, 1e-12), dtype=np.float32)
    return {"loads": scaled, "offset": -(scaled @ means)[:, None]}
