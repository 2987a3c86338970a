"""Ways of proposing subsets. A strategy never knows what scores them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, product

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist

from ..core.arrays import Floats, Mask
from ..core.errors import InputError
from .strategy import Choice, Proposals, Space, Strategy, Trials, best_first

MOST_CANDIDATES = 12

# Table A2, as functions of n / N. Each falls from 1 to 0.1.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "exponential": lambda done: 10**-done,
    "linear": lambda done: 1 - 0.9 * done,
    "rational": lambda done: 1 / (1 + 9 * done**2),
    "elliptical": lambda done: (9 * math.sqrt(1 - done**2) + 1) / 10,
}

ENUMERABLE = 10  # candidates; with more, only the neighbours of the leading subsets are considered
LEADERS = 4
REFIT_GROWTH = 1.2  # of the count of scores, before the belief's settings are chosen again
OPTIMISM = 2.0  # standard deviations
TOLERANCE = 0.0002  # the gain in score that is not worth another fit
REACHES = (0.15, 0.4, 1.0, 3.0)  # the share of the candidates that must differ for two scores to part ways
NOISES = (0.01, 0.05, 0.2, 0.8)  # a score's variance between repeats, against that between subsets

FIRST_LARGEST = 24  # candidates in a first subset, where they come ranked


def all_choices(candidates: int) -> list[Choice]:
    return [choice for size in range(1, candidates + 1) for choice in combinations(range(candidates), size)]


@dataclass(frozen=True)
class Exhaustive(Strategy):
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
    steps: int | None = None  # the paper's four for each subset, from 50 to its 1,000
    schedule: str = "exponential"
    repeats: int = 3
    name: str = "bandit"

    def budget(self, candidates: int) -> int:
        return self.steps or max(50, min(1000, 4 * (2**candidates - 1)))

    def propose(self, space: Space, rng: np.random.Generator) -> Proposals:
        steps = self.budget(space.candidates)
        pulls = Counter[Choice]()
        values = dict[Choice, float]()
        for step in range(steps):
            if rng.random() < SCHEDULES[self.schedule](step / steps):
                arm = random_choice(space.candidates, rng)
            else:
                highest = max(values.values())
                best = [choice for choice, value in values.items() if value == highest]
                arm = best[rng.integers(len(best))]
            (score,) = yield [arm]
            pulls[arm] += 1
            values[arm] = values.get(arm, 0) + (score - values.get(arm, 0)) / pulls[arm]


def _members(choices: Sequence[Choice], candidates: int) -> Mask:
    table = np.zeros((len(choices), candidates), bool)
    table[np.repeat(np.arange(len(choices)), list(map(len, choices))), list(chain.from_iterable(choices))] = True
    return table


class _Belief:
    """The posterior, with the likeliest of a few settings unless they are given."""

    def __init__(self, trials: Trials, candidates: int, settings: tuple[float, float] | None = None) -> None:
        self._candidates = candidates
        self._tried = _members(list(trials.scores), candidates)
        counts = np.array(list(map(len, trials.scores.values())))
        scores = np.array(list(chain.from_iterable(trials.scores.values())))
        means = np.add.reduceat(scores, counts.cumsum() - counts) / counts
        scatter = np.square(scores - means.repeat(counts)).sum()
        self._centre = means.mean()
        distances = cdist(self._tried, self._tried, "hamming")
        lowest = np.inf
        for reach, noise in [settings] if settings else product(REACHES, NOISES):
            factor = linalg.cholesky(np.exp(-distances / reach) + np.diag(noise / counts), lower=True)
            whitened = linalg.solve_triangular(factor, means - self._centre, lower=True)
            variance = (whitened @ whitened + scatter / noise) / counts.sum() + 1e-12
            surprise = counts.sum() * np.log(variance) + 2 * np.log(factor.diagonal()).sum()
            surprise += (counts - 1).sum() * np.log(noise)
            if surprise < lowest:
                lowest = surprise
                self.settings = (reach, noise)
                self._factor = factor
                self._whitened = whitened
                self._variance = variance

    def of(self, choices: Sequence[Choice]) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each choice's true score."""
        likeness = np.exp(-cdist(self._tried, _members(choices, self._candidates), "hamming") / self.settings[0])
        explained = linalg.solve_triangular(self._factor, likeness, lower=True)
        unexplained = (1 - np.square(explained).sum(0)).clip(min=1e-9)
        return self._centre + self._whitened @ explained, np.sqrt(self._variance * unexplained)


@dataclass(frozen=True)
class Adaptive(Strategy):
    steps: int | None = None
    repeats: int = 2
    name: str = "adaptive"

    def budget(self, candidates: int) -> int:
        return self.steps or max(200, 5 * candidates)

    def values(self, trials: Trials, candidates: int) -> dict[Choice, float]:
        return dict(zip(trials.scores, _Belief(trials, candidates).of(list(trials.scores))[0].tolist(), strict=True))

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
        settings = None
        settled_at = 0
        while len(trials.order) < budget and count > 1:
            if len(trials.order) > REFIT_GROWTH * settled_at:
                settings = None
                settled_at = len(trials.order)
            belief = _Belief(trials, count, settings)
            settings = belief.settings
            tried = list(trials.scores)
            leaders = [tried[index] for index in np.argsort(-belief.of(tried)[0])[:LEADERS]]
            pool = everything or _neighbours(leaders, count)
            means, spreads = belief.of(pool)
            leader = pool.index(leaders[0])
            gains = _expected_gains(means - means[leader], spreads)
            gains[leader] = 0
            if gains.max() < TOLERANCE and len(trials.scores[leaders[0]]) >= self.repeats:
                return
            hopeful = np.argsort(-(means + OPTIMISM * spreads))[: 1 if everything else 8]
            # A leader must earn its place with repeats, or a lucky score would keep it there.
            unproven = len(trials.scores[leaders[0]]) < self.repeats and leader not in hopeful
            yield from ask([pool[index] for index in hopeful] + [leaders[0]] * unproven)


def _neighbours(leaders: Sequence[Choice], candidates: int) -> list[Choice]:
    flipped = (tuple(sorted(set(leader) ^ {index})) for leader in leaders for index in range(candidates))
    return list(dict.fromkeys([*leaders, *filter(None, flipped)]))


def _expected_gains(leads: Floats, spreads: Floats) -> Floats:
    ratios = leads / spreads
    return leads * special.ndtr(ratios) + spreads * np.exp(-np.square(ratios) / 2) / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Genetic(Strategy):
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
