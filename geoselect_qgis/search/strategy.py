"""What every strategy and objective share: subsets, their scores, and the loop of a search."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Protocol

import numpy as np

from ..core.progress import Progress

Choice = tuple[int, ...]  # the indices of the chosen candidates, rising
Trial = tuple[Choice, int]  # with how often that choice was scored before


@dataclass(frozen=True)
class Forecast:
    """One choice to score now, with what a sequential strategy knows of its later ones."""

    choice: Choice
    scheduled: Sequence[Choice | None]  # for each later step, its choice, or None if that depends on scores
    likely: Sequence[Choice]  # guesses at the steps that depend on scores, the likeliest first, once for each repeat


Proposals = Generator[Sequence[Choice] | Forecast, Sequence[float], None]
Objective = Callable[[Choice, int, Progress], float]  # given how often that choice was scored before; higher is better


@dataclass(frozen=True)
class Costs:
    """Without prices, each layer costs one. A survey is paid for once, however many of its layers are used."""

    surveys: tuple[tuple[str, ...], ...]  # of each candidate's layers
    prices: dict[str, float]

    def __call__(self, choice: Choice) -> float:
        """The cost of a choice, in the prices' currency or in layers."""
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
        """A choice among the free candidates as one among all, with the forced ones added."""
        free = [index for index in range(self.candidates) if index not in self.forced]
        return tuple(sorted(chain(self.forced, (free[index] for index in choice))))


@dataclass
class Trials:
    """Every score, in the order in which it came."""

    order: list[tuple[Choice, float]] = field(default_factory=list)
    scores: dict[Choice, list[float]] = field(default_factory=dict)

    def add(self, choice: Choice, score: float) -> None:
        """Record one score."""
        self.order.append((choice, score))
        self.scores.setdefault(choice, []).append(score)

    def ask(self, batch: Sequence[Choice]) -> Proposals:
        """Propose the batch, unless it is empty, and keep its scores."""
        if batch:
            for choice, score in zip(batch, (yield batch), strict=True):
                self.add(choice, score)

    def means(self) -> dict[Choice, float]:
        """The mean score of each choice that was tried."""
        return {choice: sum(scores) / len(scores) for choice, scores in self.scores.items()}


def best_first(values: dict[Choice, float]) -> list[Choice]:
    """The choices from the highest value to the lowest. The smaller comes first among equals."""
    return sorted(values, key=lambda choice: (-values[choice], len(choice), choice))


def pareto_front(values: dict[Choice, float], cost: Callable[[Choice], float]) -> list[Choice]:
    """The choices that beat everything cheaper, the cheapest first."""
    front: list[Choice] = []
    for choice in sorted(best_first(values), key=cost):
        if not front or values[choice] > values[front[-1]]:
            front.append(choice)
    return front


class Strategy(Protocol):
    """A way of proposing subsets. It never knows what scores them."""

    @property
    def name(self) -> str:
        """As the log and the selection file give it."""

    @property
    def repeats(self) -> int:
        """Where subsets share their fits, how many of each are worth training."""

    @property
    def weighs_cost(self) -> bool:
        """Whether it trades the score against the cost, so that a cheaper subset should be recommended."""
        return False

    def budget(self, candidates: int) -> int:
        """The most scores that it will ask for. Raises InputError if it cannot search so many candidates."""

    def propose(self, space: Space, rng: np.random.Generator) -> Proposals:
        """Yield batches of choices, and be sent their scores. A `Forecast` is a batch of one."""

    def values(self, trials: Trials, candidates: int) -> dict[Choice, float]:
        """What it takes each choice that was tried to be worth."""
        return trials.means()


@dataclass(frozen=True)
class LookAhead:
    """Fits made before the search asks for them (speculative execution), where many cost little more than one.

    A trial's score must depend only on its choice and its repeat. The search then makes the same choices and gets the
    same scores as it would one fit at a time, since a strategy sees a score only once it has asked for it.
    """

    is_fitted: Callable[[Trial], bool]
    fit: Callable[[Sequence[Trial], Progress], None]  # makes and keeps these fits, for the objective to score
    batch_size: Callable[[], int]  # the most fits to make now, which the device and the budget allow
    most_trials: int | None = None  # where a budget of fits will end the search, if there is one

    def next_batch(self, trials: Trials, scheduled: Iterable[Choice | None], likely: Iterable[Choice]) -> list[Trial]:
        """The trials to fit now. `scheduled` and `likely` are as in `Forecast`, but start with the present step."""
        if self.most_trials is not None:
            # A fit that was never scored would use up the budget, and so end the search sooner.
            scheduled = islice(scheduled, max(1, self.most_trials - len(trials.order)))
            likely = ()
        certain = _with_repeats((choice for choice in scheduled if choice is not None), trials)
        # Guesses precede the later scheduled steps, since the search stalls soonest for want of them.
        wanted = dict.fromkeys(chain([next(certain)], _with_repeats(likely, trials), certain))
        missing = (trial for trial in wanted if not self.is_fitted(trial))
        return list(islice(missing, max(1, self.batch_size())))


def _with_repeats(choices: Iterable[Choice], trials: Trials) -> Iterator[Trial]:
    """Number each choice's repeats on from those that have been scored."""
    counts = Counter({choice: len(scores) for choice, scores in trials.scores.items()})
    for choice in choices:
        yield choice, counts[choice]
        counts[choice] += 1


def run_search(
    strategy: Strategy,
    space: Space,
    objective: Objective,
    rng: np.random.Generator,
    progress: Progress,
    spent: Callable[[], bool] = lambda: False,
    prepare: Callable[[Sequence[Choice], Progress], None] | None = None,
    look_ahead: LookAhead | None = None,
) -> Trials:
    """Runs until the strategy is done, or `spent` says that the user's budget is.

    `prepare` is shown each batch before the objective scores it, and may do the work for all of it at once.
    `look_ahead` does so within a budget, and also for a strategy that proposes one choice at a time.
    """
    trials = Trials()
    free = space.free()
    alone: list[Choice] = [()] * strategy.repeats if space.forced else []
    budget = len(alone) + (strategy.budget(free.candidates) if free.candidates else 0)

    def scored(proposal: Sequence[Choice] | Forecast) -> list[float] | None:
        """The proposal's scores, or None if the budget ran out."""
        forecast = proposal if isinstance(proposal, Forecast) else Forecast((), (), ())
        proposed = [proposal.choice] if isinstance(proposal, Forecast) else proposal
        batch = [space.whole(choice) for choice in proposed]
        done = len(trials.order)
        if prepare:
            prepare(batch, progress.part(done / budget, (done + len(batch)) / budget))
        for index, choice in enumerate(batch):
            repeat = len(trials.scores.get(choice, ()))
            # A fit that was made ahead has been paid for already.
            is_fitted = look_ahead is not None and look_ahead.is_fitted((choice, repeat))
            if trials.order and not is_fitted and spent():
                return None
            part = progress.part(len(trials.order) / budget, (len(trials.order) + 1) / budget)
            if not prepare:
                part.update(0)
            if look_ahead and not is_fitted:
                later = (None if each is None else space.whole(each) for each in forecast.scheduled)
                likely = map(space.whole, forecast.likely)
                look_ahead.fit(look_ahead.next_batch(trials, chain(batch[index:], later), likely), part)
            trials.add(choice, objective(choice, repeat, part))
        return [score for _, score in trials.order[done:]]

    if scored(alone) is not None and free.candidates:
        proposals = strategy.propose(free, rng)
        proposal = next(proposals)
        with suppress(StopIteration):
            while (scores := scored(proposal)) is not None:
                proposal = proposals.send(scores)
    return trials
