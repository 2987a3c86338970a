"""Every non-empty subset, several times each."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...errors import InputError
from ..strategy import Choice, Proposals, Space, Strategy

MOST_CANDIDATES = 12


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
