"""NSGA-II, from pymoo, over a subset's score and its cost."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Mask
from ..strategy import Choice, Proposals, Space, Strategy, Trials, best_first
from .exhaustive import all_choices

FIRST_LARGEST = 24  # candidates in a first subset, where they come ranked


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
