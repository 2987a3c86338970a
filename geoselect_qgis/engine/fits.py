"""Finished fits, and the journal that lets them outlive a run."""

import hashlib
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .. import __version__
from .arrays import Floats
from .cnn.recipe import Recipe, Weights
from .evidence import Evidence, Subset
from .labels import Folds, Labels
from .progress import Progress


class Draw(NamedTuple):
    """One repeat of training without some folds."""

    withheld: Folds
    repeat: int


@dataclass(frozen=True)
class Fit:
    weights: Weights  # empty where only the scores were wanted
    logits: dict[int, Floats]  # on the probes of each withheld fold


FitKey = tuple[Draw, Subset]


class Journal(Protocol):
    def load(self) -> dict[FitKey, Fit]: ...

    def record(self, fits: Mapping[FitKey, Fit]) -> None:
        """Keep all of these or none."""


def fingerprint(evidence: Evidence, labels: Labels, recipe: Recipe, seed: int, device: str, progress: Progress) -> str:
    """Of everything that a fit depends on."""
    settings = (
        __version__,
        evidence.layers,
        evidence.values.shape,
        labels.rule,
        recipe.name,
        recipe.epochs,
        seed,
        device,
    )
    digest = hashlib.sha256(repr(settings).encode())
    arrays = [labels.classes, labels.folds, *astuple(labels.sites), *astuple(labels.barren), *evidence.values]
    for array, _ in progress.each(arrays):
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
