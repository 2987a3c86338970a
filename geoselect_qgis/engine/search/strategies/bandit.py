"""The paper's ε-greedy bandit, with an arm for each subset and the sample mean as its value."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..strategy import Choice, Proposals, Space, Strategy

# Table A2, as functions of n / N. Each falls from 1 to 0.1.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "exponential": lambda done: 10**-done,
    "linear": lambda done: 1 - 0.9 * done,
    "rational": lambda done: 1 / (1 + 9 * done**2),
    "elliptical": lambda done: (9 * math.sqrt(1 - done**2) + 1) / 10,
}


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
