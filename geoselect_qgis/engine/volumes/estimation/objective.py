"""Scores subsets of features for a search, and keeps each so that a run can resume."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .... import __version__
from ...arrays import Floats, Ints, generator
from ...execution.gpu import Gpu
from ...execution.journal import Journal
from ...execution.workers import HERE, Workers
from ...progress import Progress
from ...search.strategy import Choice
from .folds import Split
from .learners import Learner, Networks, Training

SEARCH_SAMPLES = 1200  # for one fit; more would only sharpen a score that the holes already limit


class FitPlan(NamedTuple):
    """Which networks to fit. Its values also key their random stream, and their score in the journal."""

    purpose: object
    choice: Choice
    decay: float
    steps: int


@dataclass(frozen=True)
class Table:
    features: Floats  # (composite, feature)
    targets: Floats  # (composite, target)
    seed: int

    @cached_property
    def gpu(self) -> Gpu:
        """Of whichever machine does the fitting."""
        return Gpu.proven()

    def samples(self, rows: Ints, choice: Choice) -> tuple[Floats, Floats]:
        """The inputs and targets to learn from."""
        return self.features[rows][:, choice], self.targets[rows]

    def cross_validated(
        self, kind: type[Learner], choice: Choice, splits: Sequence[Split], training: Training, rng: np.random.Generator
    ) -> Floats:
        """(composite, target) guesses for each split's test rows in turn, learnt from its training rows."""
        guesses = []
        for split in splits:
            learner = kind.fit(*self.samples(split.train, choice), training, rng)
            guesses.append(learner.predict(self.features[np.ix_(split.test, np.array(choice))]).mean(0))
        return np.concatenate(guesses)

    def guesses(self, plan: FitPlan, splits: Sequence[Split], members: int = 1) -> Floats:
        """Cross-validated, by the plan's networks."""
        thinned = [Split(split.train[:: math.ceil(len(split.train) / SEARCH_SAMPLES)], split.test) for split in splits]
        training = Training(plan.decay, plan.steps, [slice(None)] * members, self.gpu)
        return self.cross_validated(Networks, plan.choice, thinned, training, generator(self.seed, "fit", tuple(plan)))

    def fingerprint(self, *settings: object) -> str:
        digest = hashlib.sha256(repr((__version__, self.seed, self.features.shape, self.gpu.device, settings)).encode())
        for array in (self.features, self.targets):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def score(table: Table, task: tuple[FitPlan, Sequence[Split]]) -> float:
    """One less the squared error's share of the variance.

    That variance includes any hidden holes, but it scales every subset's error alike, so it changes no choice.
    """
    plan, splits = task
    observed = table.targets[np.concatenate([split.test for split in splits])]
    return float(1 - np.square(table.guesses(plan, splits) - observed).mean(0).sum() / table.targets.var(0).sum())


@dataclass
class Scorer:
    table: Table
    journal: Journal | None = None
    workers: Workers = HERE
    scores: dict[FitPlan, float] = field(default_factory=dict)
    fits: int = 0

    def __post_init__(self) -> None:
        for entry in self.journal.entries() if self.journal else ():
            for (purpose, choice, decay, steps), value in json.loads(str(entry["scores"])):
                self.scores[FitPlan(purpose, tuple(choice), decay, steps)] = value

    def prepare(self, plans: Sequence[FitPlan], splits: Sequence[Split], progress: Progress) -> None:
        """Fill in `scores` for these plans."""
        tasks = [(plan, splits) for plan in dict.fromkeys(plans) if plan not in self.scores]
        done = []
        try:
            for (plan, _), value in self.workers.map(score, self.table, tasks, progress):
                self.scores[plan] = value
                self.fits += len(splits)
                done.append((plan, value))
        finally:
            if self.journal and done:
                self.journal.record({"scores": np.array(json.dumps(done))})
