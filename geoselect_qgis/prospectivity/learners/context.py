"""The learners that read the context features.

What the context learners share. They need only numpy and scipy, and fit a subset in milliseconds.

Deposits favour rough ground: contacts, faults and sharp anomalies. This prior learns nothing from the known ones.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from ...core.arrays import Floats, Ints, Mask
from ...core.layers import Layer, Subset
from ...core.progress import SILENT, Progress
from ..features import FEATURES, ContextScaling
from ..fits import Arrays, shaped
from ..folds import Logits, Validation
from ..labels import CONTEXT_REACH, Folds
from ..tiles import Tile
from ..trainer import ContextTable, Trainer
from .learner import Learner

TILE_ROWS = 192
TILE_VALUES = 5_000_000  # cells times layers, each of which has eight features
CELLS_AT_ONCE = 2048  # whose design fits the cache
USUAL_SITES = 20  # ridges are stated for so many separate sites, and grow as there are fewer

LINEAR_FEATURES = FEATURES.index("slope") + 1  # it reads the features up to that one
LINEAR_RIDGE = 0.1
RELEVANCE = 0.7  # how far a group's allowance follows the use that a first fit made of it

KERNEL_FEATURES = slice(FEATURES.index("near"), FEATURES.index("far") + 1, 2)  # those two
LANDMARKS = 128  # background cells, whose likeness to a cell stands in for the whole kernel (Nyström's method)
WIDTH = 3.0  # in total variances
KERNEL_RIDGE = 0.03
JITTER = 1e-3  # landmarks may repeat each other

ROUGHNESS_FEATURES = slice(FEATURES.index("rough"), None)
LEAST_SPREAD = 0.05  # of a group's roughness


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


class Linear(ContextLearner):
    name = "linear"
    share = 0.6

    @staticmethod
    def terms(arrays: Arrays, layers: int) -> int:
        return layers * len(FEATURES)

    @staticmethod
    def design(arrays: Arrays, features: Floats, cover: Floats, layers: list[int] | slice) -> Floats:
        """Every feature, with no load on those that it does not read: leaving them out would copy the rest."""
        return features[layers].reshape(-1, features.shape[2])

    @classmethod
    def learn(
        cls, table: ContextTable, layers: list[int], groups: Ints, grounds: list[Folds], members: int
    ) -> list[Arrays]:
        terms = (np.array(layers)[:, None] * LINEAR_FEATURES + np.arange(LINEAR_FEATURES)).ravel()
        covariance = table.once("covariance", lambda: _covariance(table)).take(terms, 0).take(terms, 1)
        group = groups.repeat(LINEAR_FEATURES)
        # A group of sixty layers counts for more than a group of one, but far from sixty times.
        sizes = np.sqrt(np.bincount(group, table.variances[layers, :LINEAR_FEATURES].ravel()) + 1e-3)
        allowance = 1 / sizes[group] / sizes.sum()
        ridges = [LINEAR_RIDGE * USUAL_SITES / table.separate_sites(withheld) / allowance for withheld in grounds]
        contrasts = [
            table.feature_contrast(each, members)[layers, :LINEAR_FEATURES].reshape(len(terms), -1) for each in grounds
        ]
        # The first fits only say which groups are used, so one ridge, and one factorisation, serves them all.
        firsts = ridge_solve(covariance, np.mean(ridges, 0), np.column_stack([each.mean(1) for each in contrasts]))
        fits = []
        for ridge, contrast, first in zip(ridges, contrasts, firsts.T, strict=True):
            used = np.bincount(group, np.square(first) / allowance)
            relevance = used / sizes * sizes.sum() / (used.sum() + 1e-20)
            loads = ridge_solve(covariance, ridge / (1 - RELEVANCE + RELEVANCE * relevance[group]), contrast)
            fit = calibrated(loads, np.zeros(len(terms), np.float32), covariance)
            padded = np.zeros((members, len(layers), len(FEATURES)), np.float32)
            padded[..., :LINEAR_FEATURES] = fit["loads"].reshape(members, -1, LINEAR_FEATURES)
            fits.append(fit | {"loads": padded.reshape(members, -1)})
        return fits


def _covariance(table: ContextTable) -> Floats:
    """Of every layer's terms, each where it is known. A subset takes its blocks."""
    terms = (table.background[:, :LINEAR_FEATURES] / np.sqrt(table.covered)[:, None, None]).reshape(
        -1, table.background.shape[2]
    )
    return terms @ terms.T / terms.shape[1]


class Kernel(ContextLearner):
    name = "kernel"
    share = 0.2

    @staticmethod
    def terms(arrays: Arrays, layers: int) -> int:
        count = len(shaped(arrays, "landmarks", -1, 2 * layers))
        shaped(arrays, "gains", layers)
        shaped(arrays, "gap_terms", count, layers)
        return count

    @staticmethod
    def design(arrays: Arrays, features: Floats, cover: Floats, layers: list[int] | slice) -> Floats:
        landmarks = arrays["landmarks"]
        # With two more terms on each side, one product gives the whole of minus the squared distance.
        points = np.ones((landmarks.shape[1] + 2, features.shape[2]), np.float32)
        np.multiply(
            features[layers, KERNEL_FEATURES],
            arrays["gains"][:, None, None],
            points[2:].reshape(-1, 2, points.shape[1]),
        )
        points[0] = np.einsum("tc,tc->c", points[2:], points[2:])
        lengths = np.square(landmarks).sum(1)
        exponents = np.column_stack([-np.ones_like(lengths), -lengths, 2 * landmarks]) @ points
        if cover[layers].min() < 1:
            exponents += arrays["gap_terms"] @ (1 - np.square(cover[layers]))
        return np.exp(exponents, out=exponents)

    @classmethod
    def learn(
        cls, table: ContextTable, layers: list[int], groups: Ints, grounds: list[Folds], members: int
    ) -> list[Arrays]:
        basis = _basis(table, layers, groups)
        likeness = cls.design(basis, table.features, table.cover, layers)
        background = likeness[:, : table.background.shape[2]]
        means = background.mean(1)
        centred = background - means[:, None]
        covariance = centred @ centred.T / centred.shape[1]
        squares = np.square(basis["landmarks"]).sum(1)
        among = np.exp(2 * basis["landmarks"] @ basis["landmarks"].T - squares - squares[:, None])
        fits = []
        for withheld in grounds:
            ridge = KERNEL_RIDGE * USUAL_SITES / table.separate_sites(withheld)
            contrast = likeness @ table.contrast(withheld, members)
            loads = ridge_solve(covariance + ridge * among.astype(float), ridge * JITTER, contrast).astype(np.float32)
            fits.append(basis | calibrated(loads, means, covariance))
        return fits


def _basis(table: ContextTable, layers: list[int], groups: Ints) -> Arrays:
    """Every group has the same total variance, or sixty rock classes would drown one magnetic grid."""
    variances = table.variances[layers, KERNEL_FEATURES]
    weights = 1 / (np.bincount(groups, variances.sum(1)) + 1e-3)[groups, None]
    weights /= WIDTH * (weights * variances).sum() + 1e-9
    gains = np.sqrt(weights).astype(np.float32)
    landmarks = table.background[layers, KERNEL_FEATURES, :LANDMARKS] * gains[..., None]
    # A missing layer leaves each landmark the likeness that it has on average to that layer's values, taken as
    # normal. Otherwise a gap would be a place of its own, and the kernel would learn a survey's outline.
    stretch = (1 + 2 * weights * variances)[..., None]
    gap_terms = (np.square(landmarks) * (1 - 1 / stretch) - np.log(stretch) / 2).sum(1).T.astype(np.float32)
    return {"gains": gains[:, 0], "landmarks": landmarks.reshape(-1, LANDMARKS).T.copy(), "gap_terms": gap_terms}


class Roughness(ContextLearner):
    name = "roughness"
    share = 0.2

    @staticmethod
    def terms(arrays: Arrays, layers: int) -> int:
        return layers

    @staticmethod
    def design(arrays: Arrays, features: Floats, cover: Floats, layers: list[int] | slice) -> Floats:
        return features[layers, ROUGHNESS_FEATURES].sum(1)

    @classmethod
    def learn(
        cls, table: ContextTable, layers: list[int], groups: Ints, grounds: list[Folds], members: int
    ) -> list[Arrays]:
        """Each group counts once. Members reweigh the groups, and average to that."""
        whole = table.once(
            "roughness", lambda: np.atleast_2d(np.cov(table.background[:, ROUGHNESS_FEATURES].sum(1), dtype=np.float32))
        )
        covariance = whole.take(layers, 0).take(layers, 1)
        within = (covariance * (groups[:, None] == groups)).sum(1)
        spreads = np.sqrt(np.bincount(groups, within).clip(min=LEAST_SPREAD**2))
        drawn = table.random("roughness").exponential(size=(len(spreads), members))
        drawn /= drawn.mean(0)
        loads = ((1 + drawn - drawn.mean(1, keepdims=True)) / spreads[:, None])[groups].astype(np.float32)
        return [calibrated(loads, np.zeros(len(layers), np.float32), covariance)] * len(grounds)
