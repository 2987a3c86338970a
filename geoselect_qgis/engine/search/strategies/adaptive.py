"""A Gaussian process over subsets, so that each score also informs the subsets that resemble it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist

from ...arrays import Floats, Mask
from ..strategy import Choice, Proposals, Space, Strategy, Trials, best_first
from .exhaustive import all_choices

ENUMERABLE = 10  # candidates; with more, only the neighbours of the leading subsets are considered
LEADERS = 4
REFIT_GROWTH = 1.2  # of the count of scores, before the belief's settings are chosen again
OPTIMISM = 2.0  # standard deviations
TOLERANCE = 0.0002  # the gain in score that is not worth another fit
REACHES = (0.15, 0.4, 1.0, 3.0)  # the share of the candidates that must differ for two scores to part ways
NOISES = (0.01, 0.05, 0.2, 0.8)  # a score's variance between repeats, against that between subsets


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
