"""The steps from some holes to a model: scoring subsets of features, the search and the blend.

The two ways from some holes to a model. Each names its steps, and `Procedure` carries them out.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ... import __version__
from ...core.arrays import Floats, Ints, generator
from ...core.errors import InputError
from ...core.gpu import Gpu
from ...core.progress import Progress
from ...hosting.cluster import HERE, Workers
from ...search.journal import Journal
from ...search.statistics import clustered_error, voted_shares
from ...search.strategies import Genetic
from ...search.strategy import Choice, Space, Strategy, Trials, pareto_front, run_search
from ..composites import Split, Splitter
from .features import Feature
from .learners import LEARNERS, Ensemble, Networks, Part, Training, TrainingSet, VolumeLearner

SEARCH_SAMPLES = 1200  # for one fit; more would only sharpen a score that the holes already limit

DECAYS = (3e-4, 1.5e-3, 7e-3, 3e-2)  # for each sample
MEMBERS = 8
MOST_FINALISTS = 8
QUARTERS = 4  # a blend's mixes go in these: coarse, because the best of a few holes is partly luck

SEARCH_STEPS = 8  # of training: enough to rank subsets


class FitPlan(NamedTuple):
    """Which networks to fit. Its values also key their random stream, and their score in the journal."""

    purpose: object
    choice: Choice
    decay: float
    steps: int


@dataclass(frozen=True)
class Table:
    features: Floats  # (composite, feature)
    targets: Floats  # (composite, target)
    seed: int

    @cached_property
    def gpu(self) -> Gpu:
        """Of whichever machine does the fitting."""
        return Gpu.proven()

    def samples(self, rows: Ints, choice: Choice, training: Training) -> TrainingSet:
        """The inputs and targets to learn from."""
        return TrainingSet(self.features[rows][:, choice], self.targets[rows], training)

    def cross_validated(
        self,
        kind: type[VolumeLearner],
        choice: Choice,
        splits: Sequence[Split],
        training: Training,
        rng: np.random.Generator,
    ) -> Floats:
        """(composite, target) guesses for each split's test rows in turn, learnt from its training rows."""
        guesses = []
        for split in splits:
            learner = kind.fit(self.samples(split.train, choice, training), rng)
            guesses.append(learner.predict(self.features[np.ix_(split.test, np.array(choice))]).mean(0))
        return np.concatenate(guesses)

    def guesses(self, plan: FitPlan, splits: Sequence[Split], members: int = 1) -> Floats:
        """Cross-validated, by the plan's networks."""
        thinned = [Split(split.train[:: math.ceil(len(split.train) / SEARCH_SAMPLES)], split.test) for split in splits]
        training = Training(plan.decay, plan.steps, [slice(None)] * members, self.gpu)
        return self.cross_validated(Networks, plan.choice, thinned, training, generator(self.seed, "fit", tuple(plan)))

    def fingerprint(self, *settings: object) -> str:
        digest = hashlib.sha256(repr((__version__, self.seed, self.features.shape, self.gpu.device, settings)).encode())
        for array in (self.features, self.targets):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def score(table: Table, task: tuple[FitPlan, Sequence[Split]]) -> float:
    """One less the squared error's share of the variance.

    That variance includes any hidden holes, but it scales every subset's error alike, so it changes no choice.
    """
    plan, splits = task
    observed = table.targets[np.concatenate([split.test for split in splits])]
    return float(1 - np.square(table.guesses(plan, splits) - observed).mean(0).sum() / table.targets.var(0).sum())


@dataclass
class Scorer:
    table: Table
    journal: Journal | None = None
    workers: Workers = HERE
    scores: dict[FitPlan, float] = field(default_factory=dict)
    fits: int = 0

    def __post_init__(self) -> None:
        for entry in self.journal.entries() if self.journal else ():
            for (purpose, choice, decay, steps), value in json.loads(str(entry["scores"])):
                self.scores[FitPlan(purpose, tuple(choice), decay, steps)] = value

    def prepare(self, plans: Sequence[FitPlan], splits: Sequence[Split], progress: Progress) -> None:
        """Fill in `scores` for these plans."""
        tasks = [(plan, splits) for plan in dict.fromkeys(plans) if plan not in self.scores]
        done = []
        try:
            for (plan, _), value in self.workers.map(score, self.table, tasks, progress):
                self.scores[plan] = value
                self.fits += len(splits)
                done.append((plan, value))
        finally:
            if self.journal and done:
                self.journal.record({"scores": np.array(json.dumps(done))})


@dataclass(frozen=True)
class SpectralSettings:
    """How to search. `population` subsets of features are bred for `generations` rounds."""

    recipe: str = "default"  # or "paper": see `recipes`
    split: str = "holes"  # or "random", the paper's 70/10/20
    population: int = 20
    generations: int = 20

    def __post_init__(self) -> None:
        if self.recipe not in ("default", "paper") or self.split not in ("holes", "random"):
            raise InputError("The recipe must be default or paper, and the split holes or random.")


@dataclass(frozen=True)
class Tuned:
    """The weight decay that suits networks on some features."""

    choice: Choice
    decay: float
    guesses: Floats  # (checked composite, target), each made without its hole


@dataclass(frozen=True)
class Learnt:
    choice: Choice
    ensemble: Ensemble
    shares: dict[str, float]
    trials: Trials  # each score is one less the error's share of the variance
    guesses: Floats | None = None  # (checked composite, target), each made without its hole, if residuals are kriged


@dataclass
class Procedure:
    """The steps that a recipe is made of. They learn from `rows` of the composites, and from no other."""

    scorer: Scorer
    splitter: Splitter
    features: Sequence[Feature]
    settings: SpectralSettings
    rows: Ints
    fold: int | None  # the one that is hidden from it

    @property
    def table(self) -> Table:
        return self.scorer.table

    @cached_property
    def splits(self) -> list[Split]:
        """For the choices after the search. Fresh folds and weights undo some of the luck that made its winners."""
        return self.splitter.inner(self.rows, ("check", self.fold))

    @cached_property
    def checked(self) -> Ints:
        return np.concatenate([split.test for split in self.splits])

    def of_kind(self, kind: str) -> Choice:
        return tuple(index for index, feature in enumerate(self.features) if feature.kind == kind)

    def tuned(self, choice: Choice, progress: Progress) -> Tuned:
        tried = [Tuned(choice, decay, self._guesses(choice, decay)) for decay, _ in progress.each(DECAYS)]
        return min(tried, key=lambda each: self._losses(each.guesses).mean())

    def promising(self, plain: Tuned) -> Choice:
        """The other features, by how well each follows what the properties leave unexplained."""
        residuals = self.table.targets[self.checked] - plain.guesses
        features = self.table.features[self.checked]
        standard = (features - features.mean(0)) / features.std(0).clip(min=1e-9)
        likeness = np.square(standard.T @ residuals).sum(1)
        return tuple(index for index in np.argsort(-likeness, kind="stable").tolist() if index not in plain.choice)

    def search(
        self, strategy: Strategy, space: Space, columns: Sequence[int], training: Training, progress: Progress
    ) -> Trials:
        """`columns` gives the feature that each of the space's candidates stands for."""
        splits = self.splitter.inner(self.rows, ("search", self.fold))

        def plan(choice: Choice) -> FitPlan:
            return FitPlan(self.fold, tuple(columns[index] for index in choice), training.decay, training.steps)

        def prepare(batch: Sequence[Choice], part: Progress) -> None:
            self.scorer.prepare([plan(choice) for choice in batch], splits, part)

        rng = self._random("search")
        scores = self.scorer.scores
        return run_search(strategy, space, lambda choice, *_: scores[plan(choice)], rng, progress, prepare=prepare)

    def pick(self, front: list[Choice], plain: Tuned, progress: Progress) -> Choice:
        """The fewest features that come within a standard error of the best, hole by hole.

        Among hundreds, some fit by chance, so each one must then show that it is missed.
        """
        stage = progress.stages(finalists=1, pruning=1)
        losses = {plain.choice: self._losses(plain.guesses)}

        def losses_of(choice: Choice) -> Floats:
            return losses[choice] if choice in losses else self._losses(self._guesses(choice, plain.decay, members=2))

        finalists = [front[round(at)] for at in np.linspace(0, len(front) - 1, MOST_FINALISTS)]
        for choice, _ in stage["finalists"].each(finalists):
            losses[choice] = losses_of(choice)
        best = min(losses.values(), key=lambda each: each.mean())
        picked = next(choice for choice, own in losses.items() if self._as_good(own, best))
        to_match = losses[picked]
        for feature, _ in stage["pruning"].each([each for each in picked[::-1] if each not in plain.choice]):
            fewer = tuple(each for each in picked if each != feature)
            without = losses_of(fewer)
            if self._as_good(without, to_match):
                picked = fewer
                to_match = min(without, to_match, key=lambda each: each.mean())
        return picked

    def blend(self, chosen: Tuned, plain: Tuned, progress: Progress) -> tuple[Ensemble, dict[str, float], Floats]:
        """Every learner on both sets of features, in the shares that the holes vote for.

        Also those shares by name, and the blend's guesses at the checked composites.
        """
        stage = progress.stages(drafts=5, fits=7)
        guesses = [chosen.guesses, plain.guesses]
        makers = [partial(self.networks, each.choice, each.decay) for each in (chosen, plain)]
        for learner, part in stage["drafts"].each(list(LEARNERS.values())[1:]):
            drafts = {each: self._draft_guesses(learner, each) for each, _ in part.each({chosen.choice, plain.choice})}
            guesses += [drafts[each.choice] for each in (chosen, plain)]
            makers += [partial(self.fitted, learner, each.choice) for each in (chosen, plain)]
        shares = self._vote(np.array(guesses))
        if chosen.choice == plain.choice:  # each learner's two parts are then the same, so one is enough
            shares[1::2] += shares[::2]
            shares[::2] = 0
        parts = tuple(makers[index]() for index, _ in stage["fits"].each(np.flatnonzero(shares)))
        names = [f"{name} on the {features}" for name in LEARNERS for features in ("chosen features", "properties")]
        by_name = dict(zip(names, shares.tolist(), strict=True))
        return Ensemble(parts, shares[shares > 0]), by_name, np.tensordot(shares, guesses, 1)

    def networks(self, choice: Choice, decay: float, members: int = MEMBERS) -> Part:
        """Each member lacks a different eighth of the holes, so that they differ where few holes have a say."""
        rng = self._random("members", choice)
        units = np.unique(self.splitter.units[self.rows], return_inverse=True)[1]
        eighths = rng.permutation(units.max() + 1)[units] % MEMBERS
        rows = [np.flatnonzero(eighths != member) for member in range(members)]
        training = Training(decay, members=rows, gpu=self.table.gpu)
        self.scorer.fits += members
        return Part(Networks.fit(self.table.samples(self.rows, choice, training), rng), choice)

    def fitted(self, learner: type[VolumeLearner], choice: Choice) -> Part:
        """For a learner that needs no tuning."""
        rng = self._random(learner.name, choice)
        return Part(learner.fit(self.table.samples(self.rows, choice, Training()), rng), choice)

    def _random(self, *purpose: object) -> np.random.Generator:
        return generator(self.table.seed, self.fold, *purpose)

    def _guesses(self, choice: Choice, decay: float, members: int = 1) -> Floats:
        self.scorer.fits += members * len(self.splits)
        return self.table.guesses(FitPlan(("check", self.fold), choice, decay, Training.steps), self.splits, members)

    def _draft_guesses(self, learner: type[VolumeLearner], choice: Choice) -> Floats:
        rng = self._random(f"{learner.name} check", choice)
        return self.table.cross_validated(learner, choice, self.splits, Training(draft=True), rng)

    def _losses(self, guesses: Floats) -> Floats:
        return np.square(guesses - self.table.targets[self.checked]).sum(-1)

    def _as_good(self, losses: Floats, rival: Floats) -> bool:
        excess = losses - rival
        return bool(excess.mean() <= clustered_error(excess, np.ones(len(excess)), self.splitter.units[self.checked]))

    def _vote(self, guesses: Floats) -> Floats:
        """From (part, checked composite, target) to each part's share."""
        counts = product(range(QUARTERS + 1), repeat=len(guesses))
        mixes = np.array([mix for mix in counts if sum(mix) == QUARTERS]) / QUARTERS
        merits = [-self._losses(np.tensordot(mix, guesses, 1)) for mix in mixes]
        units = self.splitter.units[self.checked]
        return voted_shares(mixes, merits, np.ones(len(units)), units, self._random("blend"))


class DefaultRecipe:
    """Adds to the properties only what unseen holes show to be missed, and blends several learners."""

    def learn(self, procedure: Procedure, progress: Progress) -> Learnt:
        stage = progress.stages(plain=2, search=78, pick=5, tune=3, blend=12)
        plain = procedure.tuned(procedure.of_kind("property"), stage["plain"])
        everything = range(len(procedure.features))
        space = Space(len(everything), forced=plain.choice, promising=procedure.promising(plain))
        strategy = Genetic(procedure.settings.population, procedure.settings.generations, repeats=1)
        trials = procedure.search(strategy, space, everything, Training(plain.decay, SEARCH_STEPS), stage["search"])
        choice = procedure.pick(pareto_front(trials.means(), len), plain, stage["pick"])
        chosen = procedure.tuned(choice, stage["tune"])
        ensemble, shares, guesses = procedure.blend(chosen, plain, stage["blend"])
        return Learnt(choice, ensemble, shares, trials, guesses)


class PaperRecipe:
    """Spectral features alone, a random start, the lowest error, and no blend."""

    def learn(self, procedure: Procedure, progress: Progress) -> Learnt:
        stage = progress.stages(tune=2, search=93, fit=5)
        spectral = procedure.of_kind("spectral") or procedure.of_kind("property")
        decay = procedure.tuned(spectral, stage["tune"]).decay
        size = procedure.settings.population, procedure.settings.generations
        strategy = Genetic(*size, repeats=1, crossover=0.7, mutation=0.4, flips=0.05, halves=True)
        found = procedure.search(strategy, Space(len(spectral)), spectral, Training(decay), stage["search"])
        trials = Trials()
        for choice, score in found.order:
            trials.add(tuple(spectral[index] for index in choice), score)
        choice = pareto_front(trials.means(), len)[-1]
        ensemble = Ensemble((procedure.networks(choice, decay),), np.ones(1))
        return Learnt(choice, ensemble, {"networks on the chosen features": 1.0}, trials)


RECIPES: dict[str, DefaultRecipe | PaperRecipe] = {"default": DefaultRecipe(), "paper": PaperRecipe()}
