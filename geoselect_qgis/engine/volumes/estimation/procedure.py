"""From some holes to a model: the search, the pick from its Pareto front, and the blend. It sees no other hole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ...arrays import Floats, Ints, generator
from ...progress import Progress
from ...search.estimates import clustered_error
from ...search.strategies.genetic import Genetic
from ...search.strategy import Choice, Space, Trials, pareto_front, run_search
from ...search.vote import resampled_winners
from ..spectral.features import Feature
from .composites import Split, Splitter
from .ensemble import Ensemble, Networks, Trees
from .objective import Job, Scorer, Table

DECAYS = (3e-4, 1.5e-3, 7e-3, 3e-2)  # for each sample
STEPS, SEARCH_STEPS = 20, 8
MEMBERS = 8
MOST_FINALISTS = 8

PARTS = (
    "networks on the chosen features",
    "networks on the properties",
    "forest on the chosen features",
    "forest on the properties",
)
# Shares in quarters. The best of a few holes is partly luck, so no part stands alone unless it wins again and again.
MIXES = np.array([mix for mix in product(range(5), repeat=len(PARTS)) if sum(mix) == 4]) / 4


@dataclass(frozen=True)
class SpectralSettings:
    recipe: str = "default"  # or "paper": spectral features alone, a random start, the lowest error, and no blend
    split: str = "holes"  # or "random", the paper's 70/10/20
    population: int = 20
    generations: int = 20

    def strategy(self) -> Genetic:
        if self.recipe == "paper":
            return Genetic(self.population, self.generations, 1, crossover=0.7, mutation=0.4, flips=0.05, halves=True)
        return Genetic(self.population, self.generations, 1)


@dataclass(frozen=True)
class Learnt:
    choice: Choice
    ensemble: Ensemble
    shares: dict[str, float]
    trials: Trials  # each score is one less the error's share of the variance


@dataclass
class Procedure:
    scorer: Scorer
    splitter: Splitter
    features: Sequence[Feature]
    settings: SpectralSettings
    rows: Ints
    name: int | None  # the fold that is hidden from it

    @property
    def _table(self) -> Table:
        return self.scorer.table

    @cached_property
    def properties(self) -> Choice:
        return tuple(index for index, feature in enumerate(self.features) if feature.kind == "property")

    @cached_property
    def _splits(self) -> list[Split]:
        """For the choices after the search. Fresh folds and weights undo some of the luck that made its winners."""
        return self.splitter.inner(self.rows, ("check", self.name))

    def _random(self, *purpose: object) -> np.random.Generator:
        return generator(self._table.seed, self.name, *purpose)

    def run(self, progress: Progress) -> Learnt:
        if self.settings.recipe == "paper":
            return self._as_in_the_paper(progress)
        plain_decay, plain = self.tuned(self.properties, progress.part(0, 0.02))
        space = Space(len(self.features), forced=self.properties, promising=self._promising(plain))
        trials = self._search(space, range(len(self.features)), plain_decay, progress.part(0.02, 0.8))
        choice = self._pick(pareto_front(trials.means(), len), plain_decay, plain, progress.part(0.8, 0.85))
        decay, chosen = self.tuned(choice, progress.part(0.85, 0.88))
        forests = {
            each: self._forest_guesses(each) for each, _ in progress.part(0.88, 0.93).each({choice, self.properties})
        }
        shares = self._shares(np.array([chosen, plain, forests[choice], forests[self.properties]]))
        if choice == self.properties:
            shares = np.array([0, shares[0] + shares[1], 0, shares[2] + shares[3]])
        makers = (
            lambda: self.networks(choice, decay),
            lambda: self.networks(self.properties, plain_decay),
            lambda: self.forest(choice),
            lambda: self.forest(self.properties),
        )
        parts = tuple(makers[index]() for index, _ in progress.part(0.93, 1).each(np.flatnonzero(shares)))
        return Learnt(
            choice, Ensemble(parts, shares[shares > 0]), dict(zip(PARTS, shares.tolist(), strict=True)), trials
        )

    def _as_in_the_paper(self, progress: Progress) -> Learnt:
        spectral = tuple(index for index, feature in enumerate(self.features) if feature.kind == "spectral")
        spectral = spectral or self.properties
        decay, _ = self.tuned(spectral, progress.part(0, 0.02))
        found, trials = self._search(Space(len(spectral)), spectral, decay, progress.part(0.02, 0.95)), Trials()
        for choice, score in found.order:
            trials.add(tuple(spectral[index] for index in choice), score)
        choice = pareto_front(trials.means(), len)[-1]
        return Learnt(choice, Ensemble((self.networks(choice, decay),), np.ones(1)), {PARTS[0]: 1.0}, trials)

    def _search(self, space: Space, columns: Sequence[int], decay: float, progress: Progress) -> Trials:
        splits = self.splitter.inner(self.rows, ("search", self.name))
        steps = STEPS if self.settings.recipe == "paper" else SEARCH_STEPS

        def job(choice: Choice) -> Job:
            return Job(self.name, tuple(columns[index] for index in choice), decay, steps)

        def prepare(batch: Sequence[Choice], part: Progress) -> None:
            self.scorer.prepare([job(choice) for choice in batch], splits, part)

        return run_search(
            self.settings.strategy(),
            space,
            lambda choice, *_: self.scorer.scores[job(choice)],
            self._random("search"),
            progress,
            prepare=prepare,
        )

    @cached_property
    def _checked(self) -> Ints:
        return np.concatenate([split.test for split in self._splits])

    def _losses(self, guesses: Floats) -> Floats:
        return np.square(guesses - self._table.targets[self._checked]).sum(-1)

    def _guesses(self, choice: Choice, decay: float, members: int = 1) -> Floats:
        self.scorer.fits += members * len(self._splits)
        return self._table.guesses(Job(("check", self.name), choice, decay, STEPS), self._splits, members)

    def _forest_guesses(self, choice: Choice) -> Floats:
        table, targets, rng = self._table.features, self._table.targets, self._random("forest check", choice)
        return np.concatenate(
            [
                Trees.fit(table[split.train], choice, targets[split.train], rng, 40).each(table[split.test][:, choice])[
                    0
                ]
                for split in self._splits
            ]
        )

    def tuned(self, choice: Choice, progress: Progress) -> tuple[float, Floats]:
        """The weight decay that suits these features, and the guesses that it gives on unseen holes."""
        guesses = {decay: self._guesses(choice, decay) for decay, _ in progress.each(DECAYS)}
        best = min(DECAYS, key=lambda decay: self._losses(guesses[decay]).mean())
        return best, guesses[best]

    def _promising(self, plain: Floats) -> Choice:
        """The other features, by how well each follows what the properties leave unexplained."""
        residuals, table = self._table.targets[self._checked] - plain, self._table.features[self._checked]
        table = (table - table.mean(0)) / table.std(0).clip(min=1e-9)
        likeness = np.square(table.T @ residuals).sum(1)
        return tuple(index for index in np.argsort(-likeness, kind="stable").tolist() if index not in self.properties)

    def _pick(self, front: list[Choice], decay: float, plain: Floats, progress: Progress) -> Choice:
        """The fewest features that come within a standard error of the best, hole by hole.

        Among hundreds, some fit by chance, so each one must then show that it is missed.
        """
        losses = {self.properties: self._losses(plain)}
        finalists = [front[round(at)] for at in np.linspace(0, len(front) - 1, MOST_FINALISTS)]
        for choice, _ in progress.part(0, 0.5).each(finalists):
            if choice not in losses:
                losses[choice] = self._losses(self._guesses(choice, decay, 2))
        best = min(losses.values(), key=lambda each: each.mean())
        picked = next(choice for choice, own in losses.items() if self._as_good(own, best))
        kept = losses[picked]
        for feature, _ in progress.part(0.5, 1).each([each for each in picked[::-1] if each not in self.properties]):
            fewer = tuple(each for each in picked if each != feature)
            without = losses[fewer] if fewer in losses else self._losses(self._guesses(fewer, decay, 2))
            if self._as_good(without, kept):
                picked, kept = fewer, min(without, kept, key=lambda each: each.mean())
        return picked

    def _as_good(self, losses: Floats, rival: Floats) -> bool:
        excess, units = losses - rival, self.splitter.units[self._checked]
        return bool(excess.mean() <= clustered_error(excess, np.ones(len(excess)), units))

    def _shares(self, guesses: Floats) -> Floats:
        contenders = [-self._losses(np.tensordot(mix, guesses, 1)) for mix in MIXES]
        units = self.splitter.units[self._checked]
        shares = MIXES[resampled_winners(contenders, np.ones(len(units)), units, self._random("blend"))].mean(0)
        shares[shares < 0.04] = 0
        return shares / shares.sum()

    def networks(self, choice: Choice, decay: float, members: int = MEMBERS) -> Networks:
        """Each member lacks a different eighth of the holes, so that they differ where few holes have a say."""
        rng, table = self._random("members", choice), self._table
        units = np.unique(self.splitter.units[self.rows], return_inverse=True)[1]
        eighths = rng.permutation(units.max() + 1)[units] % MEMBERS
        rows = [np.flatnonzero(eighths != member) for member in range(members)]
        self.scorer.fits += members
        return Networks.fit(
            table.features[self.rows], choice, table.targets[self.rows], decay, STEPS, rng, table.gpu, rows
        )

    def forest(self, choice: Choice) -> Trees:
        table = self._table
        return Trees.fit(table.features[self.rows], choice, table.targets[self.rows], self._random("forest", choice))
