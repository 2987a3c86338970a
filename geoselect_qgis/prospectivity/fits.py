"""Finished fits, and the journal that lets them outlive a run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from .. import __version__
from ..core.arrays import Floats
from ..core.layers import Evidence, Subset
from ..core.progress import Progress
from ..search.journal import Journal
from .labels import Folds, Labels

Arrays = dict[str, Floats]  # all that a learner has learnt, by names of its own


def shaped(arrays: Arrays, name: str, *shape: int) -> Floats:
    """Raises ValueError unless the array has this shape, in which -1 is any length but zero."""
    values = arrays[name]
    if not all(size > 0 and wanted in (-1, size) for wanted, size in zip(shape, values.shape, strict=True)):
        raise ValueError(name)
    return values


class Draw(NamedTuple):
    """One repeat of training without some folds."""

    withheld: Folds
    repeat: int


@dataclass(frozen=True)
class Fit:
    weights: Arrays  # empty where only the scores were wanted
    logits: dict[int, Floats]  # on the validation cells of each withheld fold


FitKey = tuple[Draw, Subset]


def read_fits(journal: Journal) -> dict[FitKey, Fit]:
    fits = {}
    for entry in journal.entries():
        for number, (withheld, repeat, groups, names) in enumerate(json.loads(str(entry["index"]))):
            weights = {name: entry[f"{number}.{name}"] for name in names}
            logits = {fold: entry[f"{number}.{fold}"] for fold in withheld}
            fits[Draw(tuple(withheld), repeat), tuple(groups)] = Fit(weights, logits)
    return fits


def record_fits(journal: Journal, fits: Mapping[FitKey, Fit]) -> None:
    index = [(*draw, groups, list(fit.weights)) for (draw, groups), fit in fits.items()]
    arrays = {"index": np.array(json.dumps(index))}
    for number, fit in enumerate(fits.values()):
        arrays |= {f"{number}.{name}": array for name, array in [*fit.weights.items(), *fit.logits.items()]}
    journal.record(arrays)


def fingerprint(evidence: Evidence, labels: Labels, settings: tuple[object, ...], progress: Progress) -> str:
    """Of everything that a fit depends on."""
    digest = hashlib.sha256(repr((__version__, evidence.layers, labels.rule, settings)).encode())
    arrays = [labels.classes, labels.folds, *astuple(labels.sites), *astuple(labels.barren), *evidence.values]
    for array, _ in progress.each(arrays if labels.effort is None else [*arrays, labels.effort]):
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
