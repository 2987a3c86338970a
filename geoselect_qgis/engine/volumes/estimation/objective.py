"""Scores subsets of features for a search, and keeps each so that a run can resume."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .... import __version__
from ...arrays import Floats, generator
from ...execution.journal import Journal
from ...execution.workers import HERE, Workers
from ...progress import Progress
from ...search.strategy import Choice
from .composites import Split
from .ensemble import Networks

SEARCH_SAMPLES = 1200  # for one fit; more would only sharpen a score that the holes already limit


class Job(NamedTuple):
    search: object
    choice: Choice
    decay: float
    steps: int


@dataclass(frozen=True)
class Table:
    features: Floats  # (composite, feature)
    targets: Floats
    seed: int

    @cached_property
    def gpu(self) -> str:
        """Of whichever machine does the fitting."""
        try:
            import torch
        except (ImportError, OSError):  # on Windows, a torch that is installed may still not load inside QGIS
            return ""
        return "cuda" if torch.cuda.is_available() else ""

    def guesses(self, job: Job, splits: Sequence[Split], members: int = 1) -> Floats:
        """For each split's test rows in turn."""
        rng, guesses = generator(self.seed, "fit", tuple(job)), []
        columns = np.array(job.choice)
        for split in splits:
            rows = split.train[:: -(-len(split.train) // SEARCH_SAMPLES)]
            table, every = self.features[np.ix_(rows, columns)], [slice(None)] * members
            networks = Networks.fit(
                table, range(len(job.choice)), self.targets[rows], job.decay, job.steps, rng, self.gpu, every
            )
            guesses.append(networks.each(self.features[np.ix_(split.test, columns)]).mean(0))
        return np.concatenate(guesses)

    def fingerprint(self, *settings: object) -> str:
        digest = hashlib.sha256(repr((__version__, self.seed, self.features.shape, self.gpu, settings)).encode())
        for array in (self.features, self.targets):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def score(table: Table, task: tuple[Job, Sequence[Split]]) -> float:
    """One less the squared error's share of the variance."""
    job, splits = task
    observed = table.targets[np.concatenate([split.test for split in splits])]
    return float(1 - np.square(table.guesses(job, splits) - observed).mean(0).sum() / table.targets.var(0).sum())


@dataclass
class Scorer:
    table: Table
    journal: Journal | None = None
    workers: Workers = HERE
    scores: dict[Job, float] = field(default_factory=dict)
    fits: int = 0

    def __post_init__(self) -> None:
        for entry in self.journal.entries() if self.journal else ():
            for (search, choice, decay, steps), value in json.loads(str(entry["scores"])):
                self.scores[Job(search, tuple(choice), decay, steps)] = value

    def prepare(self, jobs: Sequence[Job], splits: Sequence[Split], progress: Progress) -> None:
        missing, done = [job for job in dict.fromkeys(jobs) if job not in self.scores], []
        try:
            for (job, _), value in self.workers.map(score, self.table, [(job, splits) for job in missing], progress):
                self.scores[job] = value
                self.fits += len(splits)
                done.append((job, value))
        finally:
            if self.journal and done:
                self.journal.record({"scores": np.array(json.dumps(done))})
