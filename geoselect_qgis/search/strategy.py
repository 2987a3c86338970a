"""The search machinery that every strategy and objective share."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Protocol

import numpy as np

from ..core.progress import Progress

Choice = tuple[int, ...]  # the indices of the chosen candidates, rising
Proposals = Generator[Sequence[Choice], Sequence[float], None]
Objective = Callable[[Choice, int, Progress], float]  # given how often that choice was scored before; higher is better


@dataclass(frozen=True)
class Costs:
    """Without prices, each layer costs one. A survey is paid for once, however many of its layers are used."""

    surveys: tuple[tuple[str, ...], ...]  # of each candidate's layers
    prices: dict[str, float]

    def __call__(self, choice: Choice) -> float:
        chosen = [survey for index in choice for survey in self.surveys[index]]
        return sum(self.prices[survey] for survey in sorted(set(chosen))) if self.prices else len(chosen)


@dataclass(frozen=True)
class Space:
    """What may be chosen."""

    candidates: int
    cost: Callable[[Choice], float] = len
    forced: Choice = ()
    promising: Choice = ()  # the others, best first, where that is known without scoring each alone

    def free(self) -> "Space":
        """The same space, as a strategy sees it: without the candidates that are always in."""
        promising = tuple(index - sum(each < index for each in self.forced) for index in self.promising)
        return Space(self.candidates - len(self.forced), lambda choice: self.cost(self.whole(choice)), (), promising)

    def whole(self, choice: Choice) -> Choice:
        free = [index for index in range(self.candidates) if index not in self.forced]
        return tuple(sorted(chain(self.forced, (free[index] for index in choice))))


@dataclass
class Trials:
    """Every score, in the order in which it came."""

    order: list[tuple[Choice, float]] = field(default_factory=list)
    scores: dict[Choice, list[float]] = field(default_factory=dict)

    def add(self, choice: Choice, score: float) -> None:
        self.order.append((choice, score))
        self.scores.setdefault(choice, []).append(score)

    def ask(self, batch: Sequence[Choice]) -> Proposals:
        """Propose the batch, unless it is empty, and keep its scores."""
        if batch:
            for choice, score in zip(batch, (yield batch), strict=True):
                self.add(choice, score)

    def means(self) -> dict[Choice, float]:
        return {choice: sum(scores) / len(scores) for choice, scores in self.scores.items()}


def best_first(values: dict[Choice, float]) -> list[Choice]:
    """The smaller comes first among equals."""
    return sorted(values, key=lambda choice: (-values[choice], len(choice), choice))


def pareto_front(values: dict[Choice, float], cost: Callable[[Choice], float]) -> list[Choice]:
    """The choices that beat everything cheaper, the cheapest first."""
    front: list[Choice] = []
    for choice in sorted(best_first(values), key=cost):
        if not front or values[choice] > values[front[-1]]:
            front.append(choice)
    return front


class Strategy(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def repeats(self) -> int:
        """Where subsets share their fits, how many of each are worth training."""

    @property
    def weighs_cost(self) -> bool:
        return False

    def budget(self, candidates: int) -> int:
        """The most scores that it will ask for. Raises InputError if it cannot search so many candidates."""

    def propose(self, space: Space, rng: np.random.Generator) -> Proposals:
        """Yield batches of choices, and be sent their scores."""

    def values(self, trials: Trials, candidates: int) -> dict[Choice, float]:
        """What it takes each choice that was tried to be worth."""
        return trials.means()


def run_search(
    strategy: Strategy,
    space: Space,
    objective: Objective,
    rng: np.random.Generator,
    progress: Progress,
    spent: Callable[[], bool] = lambda: False,
    prepare: Callable[[Sequence[Choice], Progress], None] | None = None,
) -> Trials:
    """Runs until the strategy is done, or `spent` says that the user's budget is.

    `prepare` is shown each batch before the objective scores it, and may do the work for all of it at once.
    """
    trials = Trials()
    free = space.free()
    alone: list[Choice] = [()] * strategy.repeats if space.forced else []
    budget = len(alone) + (strategy.budget(free.candidates) if free.candidates else 0)

    def scored(batch: Sequence[Choice]) -> bool:
        batch = [space.whole(choice) for choice in batch]
        done = len(trials.order)
        if prepare:
            prepare(batch, progress.part(done / budget, (done + len(batch)) / budget))
        for choice in batch:
            if trials.order and spent():
                return False
            part = progress.part(len(trials.order) / budget, (len(trials.order) + 1) / budget)
            if not prepare:
                part.update(0)
            trials.add(choice, objective(choice, len(trials.scores.get(choice, ())), part))
        return True

    if scored(alone) and free.candidates:
        proposals = strategy.propose(free, rng)
        batch = next(proposals)
        with suppress(StopIteration):
            while scored(batch):
                batch = proposals.send([score for _, score in trials.order[-len(batch) :]])
    return trials
