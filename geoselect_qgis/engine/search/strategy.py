"""The search machinery that every strategy and objective share."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ..progress import Progress

Choice = tuple[int, ...]  # the indices of the chosen candidates, rising
Proposals = Generator[Sequence[Choice], Sequence[float], None]
Objective = Callable[[Choice, int, Progress], float]  # given how often that choice was scored before; higher is better


@dataclass
class Trials:
    """Every score, in the order in which it came."""

    order: list[tuple[Choice, float]] = field(default_factory=list)
    scores: dict[Choice, list[float]] = field(default_factory=dict)

    def add(self, choice: Choice, score: float) -> None:
        self.order.append((choice, score))
        self.scores.setdefault(choice, []).append(score)

    def ranked(self) -> list[Choice]:
        """By mean score, and the smaller first among equals."""
        return sorted(self.scores, key=lambda choice: (-np.mean(self.scores[choice]), len(choice), choice))


class Strategy(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def repeats(self) -> int:
        """Where subsets share their fits, how many of each are worth training."""

    def budget(self, candidates: int) -> int:
        """The most scores that it will ask for. Raises InputError if it cannot search so many candidates."""

    def propose(self, candidates: int, random: np.random.Generator) -> Proposals:
        """Yield batches of choices, and be sent their scores."""


def run_search(
    strategy: Strategy, candidates: int, objective: Objective, random: np.random.Generator, progress: Progress
) -> Trials:
    trials, budget = Trials(), strategy.budget(candidates)
    proposals = strategy.propose(candidates, random)
    batch = next(proposals)
    while True:
        for choice in batch:
            part = progress.part(len(trials.order) / budget, (len(trials.order) + 1) / budget)
            part.update(0)
            trials.add(choice, objective(choice, len(trials.scores.get(choice, ())), part))
        try:
            batch = proposals.send([score for _, score in trials.order[-len(batch) :]])
        except StopIteration:
            return trials
