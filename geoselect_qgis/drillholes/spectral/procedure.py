"""Feature subset selection between drillholes: the steps from some holes to a model, and two recipes of them.

This is wrapper selection (Kohavi and John, 1997). NSGA-II (Deb et al., 2002) proposes subsets of features, and each is
scored by cross-validating a small network on it. A `Procedure` holds the steps, and sees only its own holes. A recipe,
at the end of the module, says which steps to take. `holdout` repeats a recipe without each fold of holes.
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
from ..validation import Split, Splitter
from .features import Feature
from .learners import LEARNERS, Ensemble, Networks, Part, Training, TrainingSet, VolumeLearner

_SEARCH_SAMPLES = 1200  # composites in one fit; more would only sharpen a score that the number of holes limits
_SEARCH_STEPS = 8  # of Levenberg-Marquardt: enough to rank subsets
_WEIGHT_DECAYS = (3e-4, 1.5e-3, 7e-3, 3e-2)  # those that are tried, for each sample
_MEMBERS = 8  # networks in an ensemble
_MAX_FINALISTS = 8  # points of the Pareto front that are scored again
_BLEND_STEPS = 4  # weights are tried in quarters: coarse, because the best on a few holes is partly luck


@dataclass(frozen=True)
class SpectralSettings:
    """How to search. `population` subsets of features are bred for `generations` rounds."""

    recipe: str = "default"  # or "paper": see `RECIPES`
    split: str = "holes"  # or "random", the paper's 70/10/20
    population: int = 20
    generations: int = 20

    def __post_init__(self) -> None:
        if self.recipe not in ("default", "paper") or self.split not in ("holes", "random"):
            raise InputError("The recipe must be default or paper, and the split holes or random.")


class FitPlan(NamedTuple):
    """Which networks to cross-validate. Its values also key their random stream, and their score in the journal."""

    purpose: object  # the held-out fold, or another key that keeps random streams apart
    choice: Choice
    decay: float
    steps: int


@dataclass(frozen=True)
class Table:
    """The features and targets of all the composites. This is what a worker needs in order to score subsets."""

    features: Floats  # (composite, feature)
    targets: Floats  # (composite, target)
    seed: int

    @cached_property
    def gpu(self) -> Gpu:
        """The GPU of whichever machine does the fitting, if it has one that works."""
        return Gpu.proven()

    def training_set(self, rows: Ints, choice: Choice, training: Training) -> TrainingSet:
        """Return the training set of some `rows`, with the features in `choice`."""
        return TrainingSet(self.features[rows][:, choice], self.targets[rows], training)

    def cross_validated(
        self,
        kind: type[VolumeLearner],
        choice: Choice,
        splits: Sequence[Split],
        training: Training,
        rng: np.random.Generator,
    ) -> Floats:
        """Fit a learner to each split, and return its predictions for the test rows in turn, as (composite, target)."""
        predictions = []
        for split in splits:
            learner = kind.fit(self.training_set(split.train, choice, training), rng)
            predictions.append(learner.predict(self.features[np.ix_(split.test, np.array(choice))]).mean(0))
        return np.concatenate(predictions)

    def network_predictions(self, plan: FitPlan, splits: Sequence[Split], members: int = 1) -> Floats:
        """Return the out-of-fold predictions of the plan's networks, each trained on a limited number of composites."""
        thinned = [Split(split.train[:: math.ceil(len(split.train) / _SEARCH_SAMPLES)], split.test) for split in splits]
        training = Training(plan.decay, plan.steps, [slice(None)] * members, self.gpu)
        return self.cross_validated(Networks, plan.choice, thinned, training, generator(self.seed, "fit", tuple(plan)))

    def fingerprint(self, *settings: object) -> str:
        """Return a hash of the data and `settings`, which tells whether a journal's scores can be reused."""
        digest = hashlib.sha256(repr((__version__, self.seed, self.features.shape, self.gpu.device, settings)).encode())
        for array in (self.features, self.targets):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _r_squared(table: Table, task: tuple[FitPlan, Sequence[Split]], progress: Progress) -> float:
    """Return the cross-validated R² of one plan: one less the mean squared error over the targets' variance.

    That variance includes any held-out holes, but it scales every subset's error alike, so it changes no choice.
    """
    plan, splits = task
    observed = table.targets[np.concatenate([split.test for split in splits])]
    squared_errors = np.square(table.network_predictions(plan, splits) - observed)
    return float(1 - squared_errors.mean(0).sum() / table.targets.var(0).sum())


@dataclass
class Scorer:
    """Scores subsets on the workers, and remembers each score, in the journal too if there is one."""

    table: Table
    journal: Journal | None = None
    workers: Workers = HERE
    scores: dict[FitPlan, float] = field(default_factory=dict)
    fits: list[int] = field(default_factory=list)  # counts of networks trained; several threads add to it

    def __post_init__(self) -> None:
        for entry in self.journal.entries() if self.journal else ():
            for (purpose, choice, decay, steps), value in json.loads(str(entry["scores"])):
                self.scores[FitPlan(purpose, tuple(choice), decay, steps)] = value

    def prepare(self, plans: Sequence[FitPlan], splits: Sequence[Split], progress: Progress) -> None:
        """Fill in `scores` for those of the plans that lack one. Finished scores are journalled even on cancelling."""
        tasks = [(plan, splits) for plan in dict.fromkeys(plans) if plan not in self.scores]
        done = []
        try:
            for (plan, _), value in self.workers.map(_r_squared, self.table, tasks, progress):
                self.scores[plan] = value
                self.fits.append(len(splits))
                done.append((plan, value))
        finally:
            if self.journal and done:
                self.journal.record({"scores": np.array(json.dumps(done))})


@dataclass(frozen=True)
class Tuned:
    """A subset of features, with the weight decay that suits networks on it."""

    choice: Choice
    decay: float
    predictions: Floats  # (composite, target): out of fold, for the procedure's `validation_rows`


@dataclass(frozen=True)
class Learnt:
    """What a recipe learnt from one set of holes."""

    choice: Choice  # the selected features
    ensemble: Ensemble
    shares: dict[str, float]  # the weight of each candidate for the blend, by its description
    trials: Trials  # each score is one less the error's share of the variance
    predictions: Floats | None = None  # out of fold, as for `Tuned`; None if the residuals are not to be kriged


@dataclass
class Procedure:
    """The steps that a recipe is made of. They learn from `rows` of the composites, and from no other."""

    scorer: Scorer
    splitter: Splitter
    features: Sequence[Feature]
    settings: SpectralSettings
    rows: Ints
    fold: int | None  # the outer fold that is held out, or None for the final model

    @property
    def table(self) -> Table:
        """The features and targets of all the composites, including those that must not be read."""
        return self.scorer.table

    @cached_property
    def splits(self) -> list[Split]:
        """Inner folds for tuning and blending. They differ from the search's, to undo some of its winners' luck."""
        return self.splitter.inner(self.rows, ("check", self.fold))

    @cached_property
    def validation_rows(self) -> Ints:
        """The rows that `splits` test, in the order in which out-of-fold predictions are returned."""
        return np.concatenate([split.test for split in self.splits])

    def features_of_kind(self, kind: str) -> Choice:
        """Return the columns of all features of one kind, such as "property"."""
        return tuple(index for index, feature in enumerate(self.features) if feature.kind == kind)

    def tune(self, choice: Choice, progress: Progress) -> Tuned:
        """Choose the weight decay for networks on the features in `choice`, by cross-validation."""
        decays = progress.each(_WEIGHT_DECAYS)
        tried = [Tuned(choice, decay, self._network_predictions(choice, decay)) for decay, _ in decays]
        return min(tried, key=lambda each: self._squared_errors(each.predictions).mean())

    def rank_by_residuals(self, baseline: Tuned) -> Choice:
        """Rank the other features by their correlation with the baseline's residuals, the strongest first."""
        residuals = self.table.targets[self.validation_rows] - baseline.predictions
        features = self.table.features[self.validation_rows]
        standardised = (features - features.mean(0)) / features.std(0).clip(min=1e-9)
        correlations = np.square(standardised.T @ residuals).sum(1)
        strongest_first = np.argsort(-correlations, kind="stable").tolist()
        return tuple(index for index in strongest_first if index not in baseline.choice)

    def search(
        self, strategy: Strategy, space: Space, columns: Sequence[int], training: Training, progress: Progress
    ) -> Trials:
        """Run a search of subsets, and return all that it tried.

        `columns` gives the feature that each of the space's candidates stands for.
        """
        splits = self.splitter.inner(self.rows, ("search", self.fold))

        def plan(choice: Choice) -> FitPlan:
            return FitPlan(self.fold, tuple(columns[index] for index in choice), training.decay, training.steps)

        def prepare(batch: Sequence[Choice], part: Progress) -> None:
            self.scorer.prepare([plan(choice) for choice in batch], splits, part)

        rng = self._rng("search")
        scores = self.scorer.scores
        return run_search(strategy, space, lambda choice, *_: scores[plan(choice)], rng, progress, prepare=prepare)

    def select(self, front: list[Choice], baseline: Tuned, progress: Progress) -> Choice:
        """Choose from the Pareto front by the one-standard-error rule (Breiman et al., 1984), and then prune.

        The choice is the smallest subset within a standard error of the best. Among hundreds of features some fit by
        chance, so backward elimination then drops each one whose absence costs less than a standard error.
        """
        stage = progress.stages(finalists=1, pruning=1)
        losses = {baseline.choice: self._squared_errors(baseline.predictions)}

        def losses_of(choice: Choice) -> Floats:
            if choice in losses:
                return losses[choice]
            return self._squared_errors(self._network_predictions(choice, baseline.decay, members=2))

        finalists = [front[round(at)] for at in np.linspace(0, len(front) - 1, _MAX_FINALISTS)]
        for choice, _ in stage["finalists"].each(finalists):
            losses[choice] = losses_of(choice)
        best = min(losses.values(), key=lambda each: each.mean())
        picked = next(choice for choice, own in losses.items() if self._within_standard_error(own, best))
        to_match = losses[picked]
        for feature, _ in stage["pruning"].each([each for each in picked[::-1] if each not in baseline.choice]):
            fewer = tuple(each for each in picked if each != feature)
            without = losses_of(fewer)
            if self._within_standard_error(without, to_match):
                picked = fewer
                to_match = min(without, to_match, key=lambda each: each.mean())
        return picked

    def blend(self, chosen: Tuned, baseline: Tuned, progress: Progress) -> tuple[Ensemble, dict[str, float], Floats]:
        """Stack every learner on the chosen features and on the baseline's, with weights from a bootstrap of the holes.

        Returns the blend, the weights by description, and its out-of-fold predictions for the `validation_rows`.
        """
        stage = progress.stages(drafts=5, fits=7)
        predictions = [chosen.predictions, baseline.predictions]
        fitters = [partial(self.fit_networks, each.choice, each.decay) for each in (chosen, baseline)]
        for learner, part in stage["drafts"].each(list(LEARNERS.values())[1:]):
            distinct = {chosen.choice, baseline.choice}
            drafts = {each: self._draft_predictions(learner, each) for each, _ in part.each(distinct)}
            predictions += [drafts[each.choice] for each in (chosen, baseline)]
            fitters += [partial(self.fit_learner, learner, each.choice) for each in (chosen, baseline)]
        shares = self._blend_weights(np.array(predictions))
        if chosen.choice == baseline.choice:  # each learner's two parts are then the same, so one is enough
            shares[1::2] += shares[::2]
            shares[::2] = 0
        parts = tuple(fitters[index]() for index, _ in stage["fits"].each(np.flatnonzero(shares)))
        names = [f"{name} on the {features}" for name in LEARNERS for features in ("chosen features", "properties")]
        by_name = dict(zip(names, shares.tolist(), strict=True))
        return Ensemble(parts, shares[shares > 0]), by_name, np.tensordot(shares, predictions, 1)

    def fit_networks(self, choice: Choice, decay: float, members: int = _MEMBERS) -> Part:
        """Fit an ensemble of networks to all of `rows`.

        Each member lacks a different eighth of the holes, so that the members disagree where few holes constrain them.
        """
        rng = self._rng("members", choice)
        units = np.unique(self.splitter.units[self.rows], return_inverse=True)[1]
        eighths = rng.permutation(units.max() + 1)[units] % _MEMBERS
        rows = [np.flatnonzero(eighths != member) for member in range(members)]
        training = Training(decay, members=rows, gpu=self.table.gpu)
        self.scorer.fits.append(members)
        return Part(Networks.fit(self.table.training_set(self.rows, choice, training), rng), choice)

    def fit_learner(self, learner: type[VolumeLearner], choice: Choice) -> Part:
        """Fit a learner that needs no tuning to all of `rows`."""
        rng = self._rng(learner.name, choice)
        return Part(learner.fit(self.table.training_set(self.rows, choice, Training()), rng), choice)

    def _rng(self, *purpose: object) -> np.random.Generator:
        return generator(self.table.seed, self.fold, *purpose)

    def _network_predictions(self, choice: Choice, decay: float, members: int = 1) -> Floats:
        self.scorer.fits.append(members * len(self.splits))
        plan = FitPlan(("check", self.fold), choice, decay, Training.steps)
        return self.table.network_predictions(plan, self.splits, members)

    def _draft_predictions(self, learner: type[VolumeLearner], choice: Choice) -> Floats:
        rng = self._rng(f"{learner.name} check", choice)
        return self.table.cross_validated(learner, choice, self.splits, Training(draft=True), rng)

    def _squared_errors(self, predictions: Floats) -> Floats:
        return np.square(predictions - self.table.targets[self.validation_rows]).sum(-1)

    def _within_standard_error(self, losses: Floats, rival: Floats) -> bool:
        """Tell whether `losses` exceed the rival's by no more than a standard error, clustered by hole."""
        excess = losses - rival
        holes = self.splitter.units[self.validation_rows]
        return bool(excess.mean() <= clustered_error(excess, np.ones(len(excess)), holes))

    def _blend_weights(self, predictions: Floats) -> Floats:
        """Return each candidate's weight in the blend, from its predictions as (candidate, composite, target)."""
        counts = product(range(_BLEND_STEPS + 1), repeat=len(predictions))
        mixes = np.array([mix for mix in counts if sum(mix) == _BLEND_STEPS]) / _BLEND_STEPS
        merits = [-self._squared_errors(np.tensordot(mix, predictions, 1)) for mix in mixes]
        units = self.splitter.units[self.validation_rows]
        return voted_shares(mixes, merits, np.ones(len(units)), units, self._rng("blend"))


class DefaultRecipe:
    """Adds to the properties only the features that held-out holes show to help, and blends several learners."""

    def learn(self, procedure: Procedure, progress: Progress) -> Learnt:
        """Select features and fit the blend, on the procedure's holes."""
        stage = progress.stages(baseline=2, search=78, select=5, tune=3, blend=12)
        baseline = procedure.tune(procedure.features_of_kind("property"), stage["baseline"])
        everything = range(len(procedure.features))
        space = Space(len(everything), forced=baseline.choice, promising=procedure.rank_by_residuals(baseline))
        strategy = Genetic(procedure.settings.population, procedure.settings.generations, repeats=1)
        trials = procedure.search(strategy, space, everything, Training(baseline.decay, _SEARCH_STEPS), stage["search"])
        choice = procedure.select(pareto_front(trials.means(), len), baseline, stage["select"])
        chosen = procedure.tune(choice, stage["tune"])
        ensemble, shares, predictions = procedure.blend(chosen, baseline, stage["blend"])
        return Learnt(choice, ensemble, shares, trials, predictions)


class PaperRecipe:
    """The published search: spectral features alone, a random start, the lowest error, and no blend."""

    def learn(self, procedure: Procedure, progress: Progress) -> Learnt:
        """Select features and fit an ensemble of networks, on the procedure's holes."""
        stage = progress.stages(tune=2, search=93, fit=5)
        spectral = procedure.features_of_kind("spectral") or procedure.features_of_kind("property")
        decay = procedure.tune(spectral, stage["tune"]).decay
        size = procedure.settings.population, procedure.settings.generations
        strategy = Genetic(*size, repeats=1, crossover=0.7, mutation=0.4, flips=0.05, halves=True)
        found = procedure.search(strategy, Space(len(spectral)), spectral, Training(decay), stage["search"])
        trials = Trials()
        for choice, score in found.order:
            trials.add(tuple(spectral[index] for index in choice), score)
        choice = pareto_front(trials.means(), len)[-1]
        ensemble = Ensemble((procedure.fit_networks(choice, decay),), np.ones(1))
        return Learnt(choice, ensemble, {"networks on the chosen features": 1.0}, trials)


RECIPES: dict[str, DefaultRecipe | PaperRecipe] = {"default": DefaultRecipe(), "paper": PaperRecipe()}
