"""The convolutional learners. torch is loaded only when one is trained or run.

What the convolutional learners share. torch is loaded only when one is trained or run.

A small convolutional network for each group. All subsets share their fits, and no group can drown another.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np

from ...core.arrays import Floats, Mask
from ...core.layers import Layer, Subset, group_members
from ...core.progress import SILENT, Progress
from ...hosting import serialization
from ...hosting.cluster import HERE
from ..features import Scaling
from ..fits import Arrays, Draw, Fit, FitKey, shaped
from ..folds import Logits, Validation
from ..labels import REACH, Folds
from ..networks.shapes import Shapes, network_scaling, paper_shapes, patch_cover, ring_shapes
from ..tiles import Tile
from ..trainer import Trainer
from .learner import Learner

NETWORKS_AT_ONCE = 8  # side by side, each also multiplies the others' layers by zero

Work = tuple[list[Subset], list[Draw]]  # networks, by the groups that each reads, and the draws that lack them


class ConvolutionalLearner(Learner):
    """A subset's logit is the mean of its networks'. Each one's weights are stored under its number, by member."""

    architecture: ClassVar[str]  # its module in `networks` and its class there
    needs = ("torch",)
    reach = REACH
    draws_travel_together = True  # to a worker, where those that withhold the same folds share their scaled layers

    @staticmethod
    @abstractmethod
    def networks_of(subset: Subset) -> list[Subset]:
        """The groups that each network reads."""

    @staticmethod
    @abstractmethod
    def shapes(layers: int) -> Shapes: ...

    @classmethod
    def _architecture(cls) -> Any:
        return resolve_name(f"{__name__.removesuffix('.learners.convolutional')}.networks.{cls.architecture}")()

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self.scaling = Scaling.stored(arrays, len(layers))
        members = group_members(layers)
        self.spans = [range(members[own[0]][0], members[own[-1]][-1] + 1) for own in self.networks_of(tuple(members))]
        self.members = len(arrays["0.output"])
        self._whole_patches = bool(shaped(arrays, "whole_patches", 1)[0])
        self._weights = [
            {
                name: shaped(arrays, f"{n}.{name}", self.members, *shape)
                for name, shape in self.shapes(len(span)).items()
            }
            for n, span in enumerate(self.spans)
        ]

    @classmethod
    def fit(cls, trainer: Trainer, subset: Subset, withheld: Folds, members: int, progress: Progress) -> Arrays:
        draws = [Draw(withheld, member) for member in range(members)]
        cls.train(trainer, subset, draws, progress)
        whole_patches = cls._architecture().whole_patches
        arrays = network_scaling(trainer, withheld, whole_patches).of(trainer.evidence.indices(subset)).arrays()
        arrays["whole_patches"] = np.array([whole_patches], np.float32)
        for number, groups in enumerate(cls.networks_of(subset)):
            weights = [trainer.fits[draw, groups].weights for draw in draws]
            arrays |= {f"{number}.{name}": np.stack([each[name] for each in weights]) for name in weights[0]}
        return arrays

    @classmethod
    def validate(cls, trainer: Trainer, subset: Subset, folds: Validation, members: int, progress: Progress) -> Logits:
        """Every fit already holds its logits on the folds that it was trained without."""
        draws = {fold: [Draw(withheld, each) for each in range(members)] for fold, withheld in folds.withheld.items()}
        cls.train(trainer, subset, [draw for own in draws.values() for draw in own], progress)
        networks = cls.networks_of(subset)
        return {
            fold: np.mean([[trainer.fits[draw, groups].logits[fold] for groups in networks] for draw in own], 1)
            for fold, own in draws.items()
        }

    @classmethod
    def train(cls, trainer: Trainer, subset: Subset, draws: Iterable[Draw], progress: Progress) -> None:
        """Train whichever of the subset's networks these draws still lack."""
        networks = cls.networks_of(subset)
        blocks = [networks[start : start + NETWORKS_AT_ONCE] for start in range(0, len(networks), NETWORKS_AT_ONCE)]

        def lacks(draw: Draw, groups: Subset) -> bool:
            return (draw, groups) not in trainer.fits or not trainer.fits[draw, groups].weights

        work = [
            (block, [draw for draw in sorted(set(draws)) if any(lacks(draw, groups) for groups in block)])
            for block in blocks
        ]
        cls.run(trainer, [(block, lacking) for block, lacking in work if lacking], True, progress)

    @classmethod
    def run(cls, trainer: Trainer, work: Sequence[Work], keep_weights: bool, progress: Progress) -> None:
        """Here, or on the cluster. Each batch is kept as it finishes, so that a cancelled run can resume."""
        if trainer.workers is HERE:
            for each, part in progress.each(work):
                for fits in cls.trained(trainer, each, keep_weights, part):
                    trainer.keep(fits)
            return
        tasks = [
            (serialization.name_of(cls), (networks, list(together)), keep_weights)
            for networks, draws in work
            for _, together in groupby(draws, lambda draw: draw.withheld if cls.draws_travel_together else draw)
        ]
        for _, fits in trainer.workers.map(_train_on_a_worker, trainer, tasks, progress):
            trainer.keep(fits)

    @classmethod
    def trained(
        cls, trainer: Trainer, work: Work, keep_weights: bool, progress: Progress
    ) -> Iterable[dict[FitKey, Fit]]:
        from ..networks.training import train_in_batches

        for fits in train_in_batches(trainer, cls._architecture(), *work, progress):
            yield {key: fit if keep_weights else replace(fit, weights={}) for key, fit in fits.items()}

    @cached_property
    def _networks(self) -> list[Callable[[Floats, bool], Floats]]:
        from ..networks.training import on_tiles

        pairs = zip(self._weights, self.spans, strict=True)
        return [on_tiles(self._architecture(), weights, self.scaling.of(span), self.device) for weights, span in pairs]

    def network_logits(self, tile: Tile) -> Iterable[Floats]:
        """Each network's (member, row, column). It abstains where its own layers leave it no cover."""
        for span, networks in zip(self.spans, self._networks, strict=True):
            own = tile.values[span.start : span.stop]
            if self._whole_patches:
                cover = patch_cover(np.isnan(own)[self.scaling.gains[span.start : span.stop] != 0].any(0))
            else:
                cover = np.any(~np.isnan(tile.centre[span.start : span.stop]), 0).astype(np.float32)
            if cover.any():
                yield networks(own, tile.separate) * cover
            else:
                yield np.zeros((self.members, *cover.shape), np.float32)

    def predict(self, tile: Tile, wanted: Mask) -> Floats:
        return sum(self.network_logits(tile), np.zeros((), np.float32)) / len(self.spans)


def _train_on_a_worker(trainer: Trainer, task: tuple[str, Work, bool]) -> dict[FitKey, Fit]:
    name, work, keep_weights = task
    learner = serialization.named(name)
    return {key: fit for fits in learner.trained(trainer, work, keep_weights, SILENT) for key, fit in fits.items()}


class RingNetworks(ConvolutionalLearner):
    name = "networks"
    title = "the networks alone, on all layers"
    share = 0  # they add nothing on most real ground, and much where the signal is a shape
    architecture = "rings:RingArchitecture"
    shapes = staticmethod(ring_shapes)

    @staticmethod
    def networks_of(subset: Subset) -> list[Subset]:
        return [(group,) for group in subset]

    def attribute(self, tile: Tile, wanted: Mask) -> Floats:
        """The networks add up, so a group's part is its own network's."""
        return np.array([logits.mean(0) for logits in self.network_logits(tile)]) / len(self.spans)


class PaperNetwork(ConvolutionalLearner):
    name = "paper"
    draws_travel_together = False  # each takes minutes
    architecture = "paper:PaperArchitecture"
    shapes = staticmethod(paper_shapes)

    @staticmethod
    def networks_of(subset: Subset) -> list[Subset]:
        return [subset]
