"""Ways of proposing subsets. A strategy never knows what scores them."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, product

import numpy as np
from scipy import linalg, special

from ..core.arrays import Floats, Mask
from ..core.errors import InputError
from .strategy import Choice, Forecast, Proposals, Space, Strategy, Trials, best_first

MOST_CANDIDATES = 12

# Table A2, as functions of n / N. Each falls from 1 to 0.1.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "exponential": lambda done: 10**-done,
    "linear": lambda done: 1 - 0.9 * done,
    "rational": lambda done: 1 / (1 + 9 * done**2),
    "elliptical": lambda done: (9 * math.sqrt(1 - done**2) + 1) / 10,
}

# What is fitted ahead for the greedy steps. These change the time that a search takes, and never its result.
LEADER_PULLS = 4  # at least
RUNNERS_UP = 4
RUNNER_UP_PULLS = 2
FORECAST_STEPS = 1000

# The adaptive search.
ENUMERABLE = 10  # candidates; with more, only the neighbours of the leading subsets are considered
LEADERS = 4
REFIT_GROWTH = 1.2  # of the count of scores, before the Gaussian process's settings are chosen again
OPTIMISM = 2.0  # standard deviations
TOLERANCE = 0.002  # the gain in score that is not worth another fit: no verdict calls a smaller one a lead
LENGTH_SCALES = (0.15, 0.4, 1.0, 3.0)  # the share of the candidates that must differ for two scores to part ways
NOISES = (0.01, 0.05, 0.2, 0.8)  # a score's variance between repeats, against that between subsets

FIRST_LARGEST = 24  # candidates in a first subset, where they come ranked


def all_choices(candidates: int) -> list[Choice]:
    """Every non-empty subset of so many candidates, the smallest first."""
    return [choice for size in range(1, candidates + 1) for choice in combinations(range(candidates), size)]


@dataclass(frozen=True)
class Exhaustive(Strategy):
    """Every non-empty subset, `repeats` times each."""

    repeats: int = 3
    name: str = "exhaustive"

    def budget(self, candidates: int) -> int:
        if candidates > MOST_CANDIDATES:
            raise InputError(
                f"An exhaustive search takes at most {MOST_CANDIDATES} groups and the stack has {candidates}, "
                "so join some groups or use another search."
            )
        return (2**candidates - 1) * self.repeats

    def propose(self, space: Space, rng: np.random.Generator) -> Proposals:
        yield all_choices(space.candidates) * self.repeats


def random_choice(candidates: int, rng: np.random.Generator) -> Choice:
    """Every non-empty subset is equally likely."""
    while True:
        if choice := tuple(np.flatnonzero(rng.random(candidates) < 0.5).tolist()):
            return choice


@dataclass(frozen=True)
class Bandit(Strategy):
    """The first paper's ε-greedy bandit (Sutton and Barto, 2018), with an arm for each subset.

    An arm's value is its sample mean. `schedule` names the decay of ε, as in the paper's Table A2.
    """

    steps: int | None = None  # the paper's four for each subset, from 50 to its 1,000
    schedule: str = "exponential"
    repeats: int = 3
    name: str = "bandit"

    def budget(self, candidates: int) -> int:
        return self.steps or max(50, min(1000, 4 * (2**candidates - 1)))

    def propose(self, space: Space, rng: np.random.Generator) -> Proposals:
        steps = self.budget(space.candidates)
        epsilon = SCHEDULES[self.schedule]
        # When it explores, and which arm, depends on no score. So that is drawn first, and can be fitted ahead.
        explored = [
            random_choice(space.candidates, rng) if rng.random() < epsilon(step / steps) else None
            for step in range(steps)
        ]
        pulls = Counter[Choice]()
        values = dict[Choice, float]()
        for step, arm in enumerate(explored):
            if arm is None:
                highest = max(values.values())
                best = [choice for choice, value in values.items() if value == highest]
                arm = best[rng.integers(len(best))]
            later = explored[step + 1 : step + 1 + FORECAST_STEPS]
            (score,) = yield Forecast(arm, later, _likely_greedy_arms(values, pulls, later.count(None)))
            pulls[arm] += 1
            values[arm] = values.get(arm, 0) + (score - values.get(arm, 0)) / pulls[arm]


def _likely_greedy_arms(values: dict[Choice, float], pulls: Counter[Choice], greedy_steps: int) -> list[Choice]:
    """A guess at the arms of the next greedy steps, of which `greedy_steps` remain.

    The leader is taken to last for as many pulls as it has had, so that its unused fits hardly outnumber its used ones.
    A lead is often luck, and then passes to one of the next best.
    """
    ranked = heapq.nlargest(1 + RUNNERS_UP, values, key=values.__getitem__)
    likely = [leader for leader in ranked[:1] for _ in range(max(LEADER_PULLS, pulls[leader]))]
    likely += ranked[1:] * RUNNER_UP_PULLS
    return likely[:greedy_steps]


def _membership(choices: Sequence[Choice], candidates: int) -> Floats:
    """(choice, candidate): 1 where the candidate is in the choice."""
    table = np.zeros((len(choices), candidates))
    table[
        np.repeat(np.arange(len(choices)), list(map(len, choices))), np.fromiter(chain.from_iterable(choices), int)
    ] = 1
    return table


def _hamming(first: Floats, second: Floats) -> Floats:
    """The share of the candidates on which each row of one membership differs from each of the other."""
    return (first.sum(1)[:, None] + second.sum(1) - 2 * first @ second.T) / first.shape[1]


class _GaussianProcess:
    """A Gaussian process over subsets, whose kernel falls exponentially with their Hamming distance.

    Unless they are given, its length scale and noise are those of a few that have the highest marginal likelihood.
    """

    def __init__(self, trials: Trials, candidates: int, settings: tuple[float, float] | None = None) -> None:
        self._tried = _membership(list(trials.scores), candidates)
        counts = np.array(list(map(len, trials.scores.values())))
        scores = np.array(list(chain.from_iterable(trials.scores.values())))
        means = np.add.reduceat(scores, counts.cumsum() - counts) / counts
        scatter = np.square(scores - means.repeat(counts)).sum()
        self._centre = means.mean()
        distances = _hamming(self._tried, self._tried)
        lowest = np.inf
        for length_scale, noise in [settings] if settings else product(LENGTH_SCALES, NOISES):
            factor = linalg.cholesky(
                np.exp(-distances / length_scale) + np.diag(noise / counts), lower=True, check_finite=False
            )
            whitened = linalg.solve_triangular(factor, means - self._centre, lower=True, check_finite=False)
            variance = (whitened @ whitened + scatter / noise) / counts.sum() + 1e-12
            deviance = counts.sum() * np.log(variance) + 2 * np.log(factor.diagonal()).sum()
            deviance += (counts - 1).sum() * np.log(noise)
            if deviance < lowest:
                lowest = deviance
                self.settings = (length_scale, noise)
                self._factor = factor
                self._whitened = whitened
                self._variance = variance

    def means_of_tried(self) -> Floats:
        """The posterior mean of each choice that has been scored, in their order."""
        return self.predict(self._tried)[0]

    def predict(self, membership: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of each choice's true score, from (choice, candidate)."""
        covariances = np.exp(-_hamming(self._tried, membership) / self.settings[0])
        explained = linalg.solve_triangular(self._factor, covariances, lower=True, check_finite=False)
        unexplained = (1 - np.square(explained).sum(0)).clip(min=1e-9)
        return self._centre + self._whitened @ explained, np.sqrt(self._variance * unexplained)


@dataclass(frozen=True)
class Adaptive(Strategy):
    """Bayesian optimisation over subsets, so that each score also informs the subsets that resemble it.

    It scores the subsets with the highest upper confidence bound (Srinivas and others, 2010). It stops after `steps`
    scores, or once none has an expected improvement (Jones and others, 1998) of TOLERANCE.
    """

    steps: int | None = None
    repeats: int = 2
    name: str = "adaptive"

    def budget(self, candidates: int) -> int:
        return self.steps or max(200, 5 * candidates)

    def values(self, trials: Trials, candidates: int) -> dict[Choice, float]:
        return dict(zip(trials.scores, _GaussianProcess(trials, candidates).means_of_tried().tolist(), strict=True))

    def propose(self, space: Space, rng: np.random.Generator) -> Proposals:
        trials = Trials()
        budget = self.budget(space.candidates)
        count = space.candidates

        def ask(batch: Sequence[Choice]) -> Proposals:
            return trials.ask(batch[: budget - len(trials.order)])

        # Each alone, then the best few together: a good start, and among many candidates most of the answer.
        yield from ask([(index,) for index in range(count)])
        order = [index for (index,) in best_first(trials.means())]
        sizes = sorted({round(size) for size in np.geomspace(min(2, count), count, 12)})
        yield from ask([tuple(sorted(order[:size])) for size in sizes])
        everything = all_choices(count) if count <= ENUMERABLE else []
        all_members = _membership(everything, count)
        settings = None
        settled_at = 0
        while len(trials.order) < budget and count > 1:
            if len(trials.order) > REFIT_GROWTH * settled_at:
                settings = None
                settled_at = len(trials.order)
            posterior = _GaussianProcess(trials, count, settings)
            settings = posterior.settings
            tried = list(trials.scores)
            leaders = [tried[index] for index in np.argsort(-posterior.means_of_tried())[:LEADERS]]
            pool = everything or _neighbours(leaders, count)
            means, spreads = posterior.predict(all_members if everything else _membership(pool, count))
            leader = pool.index(leaders[0])
            improvements = _expected_improvement(means - means[leader], spreads)
            improvements[leader] = 0
            if improvements.max() < TOLERANCE and len(trials.scores[leaders[0]]) >= self.repeats:
                return
            optimistic = np.argsort(-(means + OPTIMISM * spreads))[: 1 if everything else 8]
            # A leader must earn its place with repeats, or a lucky score would keep it there.
            unproven = len(trials.scores[leaders[0]]) < self.repeats and leader not in optimistic
            yield from ask([pool[index] for index in optimistic] + [leaders[0]] * unproven)


def _neighbours(leaders: Sequence[Choice], candidates: int) -> list[Choice]:
    """The leaders, and every subset that differs from one of them by a single candidate."""
    flipped = (tuple(sorted(set(leader) ^ {index})) for leader in leaders for index in range(candidates))
    return list(dict.fromkeys([*leaders, *filter(None, flipped)]))


def _expected_improvement(leads: Floats, spreads: Floats) -> Floats:
    ratios = leads / spreads
    return leads * special.ndtr(ratios) + spreads * np.exp(-np.square(ratios) / 2) / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Genetic(Strategy):
    """NSGA-II (Deb and others, 2002), from pymoo, over a subset's score and its cost."""

    population: int = 24
    generations: int = 20
    repeats: int = 2
    name: str = "genetic"
    weighs_cost: bool = True
    crossover: float = 0.9  # the share of pairs that mix
    mutation: float = 1.0  # the share of offspring that mutate
    flips: float | None = None  # the chance of each candidate then changing; by default one in all of them
    halves: bool = False  # start from random halves, as the 3D paper does

    def budget(self, candidates: int) -> int:
        return self.repeats * min(2**candidates - 1, 2 * candidates + self.population * self.generations)

    def propose(self, space: Space, rng: np.random.Generator) -> Proposals:
        from pymoo.algorithms.moo.nsga2 import NSGA2
        from pymoo.core.problem import Problem
        from pymoo.operators.crossover.ux import UniformCrossover
        from pymoo.operators.mutation.bitflip import BitflipMutation

        trials = Trials()
        count = space.candidates

        def ask(choices: list[Choice]) -> Proposals:
            new = [choice for choice in dict.fromkeys(choices) if choice and choice not in trials.scores]
            return trials.ask(new * self.repeats)

        if 2**count <= 2 * self.population:
            yield from ask(all_choices(count))
            return
        if self.halves:
            first = rng.random((self.population, count)) < 0.5
        else:
            if not space.promising:
                yield from ask([(index,) for index in range(count)])
            first = self._first_generation(space, trials, rng)
        mixing = UniformCrossover(prob=self.crossover)
        algorithm = NSGA2(self.population, first, crossover=mixing, mutation=BitflipMutation(self.mutation, self.flips))
        problem = Problem(n_var=count, n_obj=2, n_ieq_constr=1, xl=0, xu=1, vtype=bool)
        algorithm.setup(problem, termination=("n_gen", self.generations), seed=int(rng.integers(2**31)))
        while algorithm.has_next() and (offspring := algorithm.ask()) is not None:
            choices = [tuple(np.flatnonzero(genes).tolist()) for genes in offspring.get("X")]
            yield from ask(choices)
            means = trials.means()
            offspring.set("F", np.array([(-means.get(choice, 0), space.cost(choice)) for choice in choices]))
            offspring.set("G", np.array([[float(not choice)] for choice in choices]))
            algorithm.tell(infills=offspring)

    def _first_generation(self, space: Space, alone: Trials, rng: np.random.Generator) -> Mask:
        """(subset, candidate): the best few, and sparse draws. Random halves of many are all poor and dear."""
        count = space.candidates
        rank = np.argsort(space.promising or [index for (index,) in best_first(alone.means())])
        largest = min(count, FIRST_LARGEST) if space.promising else count
        sizes = np.unique(np.geomspace(1, largest, self.population // 2).round())
        densities = np.geomspace(1 / count, 0.7 * largest / count, self.population - len(sizes))[:, None]
        return np.vstack([rank < sizes[:, None], rng.random((len(densities), count)) < densities])
