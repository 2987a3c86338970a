"""Nested spatial validation: the whole procedure is repeated without each fold, and then scored on it."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Floats, bounding_window, generator
from ..errors import InputError
from ..evidence.layers import Subset
from ..execution.budget import Budget
from ..execution.workers import HERE
from ..progress import Progress
from ..search.strategy import Choice, Space, Strategy, Trials, best_first, pareto_front, run_search
from .blend import REPEATS, learn_blend
from .labelling.labels import Sites
from .model import PARTS, Predictor
from .scoring.judge import AucJudge
from .scoring.metrics import percentiles
from .selection.findings import RIVALS, Holdout, Selection, SubsetScore
from .selection.objective import MapObjective
from .selection.recommendation import recommend
from .selection.survey_value import survey_value
from .training.fits import Draw
from .training.trainer import Trainer


@dataclass(frozen=True)
class _Searched:
    groups: Subset
    trials: Trials
    values: dict[Choice, float]


@dataclass(frozen=True)
class _Scored:
    fold: int
    groups: Subset
    sites: Sites
    ranks: dict[str, Floats]  # by method, the share of the fold that each site outranks


@dataclass
class NestedSearch:
    trainer: Trainer
    strategy: Strategy
    space: Space
    metric: str = "auc"
    members: int = 5
    budget: Budget = field(default_factory=Budget)
    single_layers: bool = False
    priced: bool = False
    held_out: Floats = field(init=False)  # while each fold was hidden: the score, its spread, and all layers' score

    def run(self, progress: Progress) -> Selection:
        self.strategy.budget(self.space.free().candidates)  # refuses before any training
        if not self.trainer.labels.nests:
            progress.warn("The occurrences form too few separate camps to test a selection on, so everything is kept.")
        self.held_out = np.full((3, *self.trainer.labels.folds.shape), np.nan, np.float32)
        run = self._with_shared_fits if self.trainer.recipe.per_group else self._with_a_fit_for_each_score
        final, scored = run(progress.part(0, 0.98))
        blend = learn_blend(self.trainer, final.groups, None, progress.part(0.98, 1))
        selection = self._summary(final, scored, dict(zip(PARTS, blend.shares, strict=True)))
        if not self.trainer.recipe.per_group:
            return selection
        # A best set for a budget needs the fits for a search beside every fold.
        priced = self.priced and self.trainer.labels.nests and len(scored) == len(self.trainer.labels.fold_numbers)
        repeats = max(REPEATS, self.strategy.repeats)
        value = survey_value(self.trainer, self.space, final.values, priced, repeats, progress.part(1, 1))
        return replace(selection, value=value)

    def _with_shared_fits(self, progress: Progress) -> tuple[_Searched, list[_Scored]]:
        """Train every group's networks first. A network that lacks two folds serves the searches beside both."""
        trainer, labels, everything = self.trainer, self.trainer.labels, self.trainer.evidence.groups
        repeats = max(REPEATS, self.strategy.repeats)

        def draws(folds: list[int]) -> set[Draw]:
            searches = [None, *folds] if labels.nests else [None]
            needed = {draw for each in searches for draw in MapObjective(trainer, each, "auc", repeats).draws()}
            return needed | {Draw(labels.withheld(fold), member) for fold in folds for member in range(self.members)}

        # Under a budget, folds are held out for as long as it lasts, the richest first.
        waiting = sorted(labels.fold_numbers, key=lambda fold: -labels.sites.count(labels.scored_ground(fold)))
        total, held_out = len(draws(waiting)), waiting[:1] if self.budget.limited else waiting
        self._require(len(draws(held_out)) * len(everything))
        done = set[Draw]()
        while True:
            wanted = draws(held_out)
            trainer.train(everything, wanted - done, progress.part(0.7 * len(done) / total, 0.7 * len(wanted) / total))
            done, more = wanted, waiting[: len(held_out) + 1]
            if more == held_out or not self._allows(len(draws(more) - done) * len(everything)):
                break
            held_out = more
        if held_out != waiting:
            progress.warn(f"The budget allows {len(held_out)} of {len(waiting)} holdouts, so the score is less sure.")
        scored = []
        for fold, part in progress.part(0.7, 0.97).each(sorted(held_out)):
            chosen = self._search(fold, part.part(0, 0.2)).groups if labels.nests else everything
            scored.append(self._score(fold, chosen, part.part(0.2, 1)))
        return self._search(None, progress.part(0.97, 1)), scored

    def _with_a_fit_for_each_score(self, progress: Progress) -> tuple[_Searched, list[_Scored]]:
        """One search beside one holdout must do, and its choice is the one delivered."""
        labels, ensembles = self.trainer.labels, 2 * self.members
        fold = max(labels.fold_numbers, key=lambda fold: labels.sites.count(labels.scored_ground(fold)))
        self._require(ensembles + 1)
        searched = self._search(fold if labels.nests else None, progress.part(0, 0.7), reserve=ensembles + 1)
        return searched, [self._score(fold, searched.groups, progress.part(0.7, 1))]

    def _require(self, fits: int) -> None:
        if self.budget.fits is not None and fits > self.budget.fits:
            raise InputError(f"A budget of {self.budget.fits} fits is too small, as an honest score here takes {fits}.")

    def _allows(self, more: int) -> bool:
        return self.budget.allows(self.trainer.count + self.trainer.resumed, self.trainer.count, more)

    def _search(self, holdout: int | None, progress: Progress, reserve: int = 0) -> _Searched:
        objective = MapObjective(self.trainer, holdout, self.metric, max(REPEATS, self.strategy.repeats))
        rng = generator(self.trainer.seed, "search", holdout)
        # A budget is checked before each fit, which a whole batch at once would overrun.
        at_once = self.trainer.workers is not HERE and not (self.trainer.recipe.per_group or self.budget.limited)
        trials = run_search(
            self.strategy,
            self.space,
            objective,
            rng,
            progress,
            lambda: bool(reserve) and not self._allows(reserve),
            objective.prepare if at_once else None,
        )
        values = self.strategy.values(trials, self.space.candidates)
        if not self.trainer.labels.nests:
            return _Searched(self.trainer.evidence.groups, trials, values)
        choice = recommend(values, objective, self.space, self.strategy.weighs_cost)
        return _Searched(objective.subset(choice), trials, values)

    def _score(self, fold: int, subset: Subset, progress: Progress) -> _Scored:
        """Rank the fold's occurrences against every one of its cells, on maps made just as the delivered one is."""
        trainer, labels, evidence = self.trainer, self.trainer.labels, self.trainer.evidence
        ground = labels.scored_ground(fold)
        window, sites = bounding_window(ground), labels.sites.where(ground[labels.sites.cells])
        rows, columns = (cells - part.start for cells, part in zip(sites.cells, window, strict=True))
        ranks = {}
        for groups, part in progress.each(list(dict.fromkeys([subset, evidence.groups]))):
            blend = learn_blend(trainer, groups, fold, part.part(0, 0.3))
            model = trainer.model(groups, labels.withheld(fold), self.members, part.part(0.3, 0.5), blend)
            predictor = Predictor(model, trainer.device, with_parts=groups == evidence.groups)
            mean, spread, *parts = predictor(evidence.with_halo(evidence.indices(groups), window), part.part(0.5, 1))
            for band, values, its_groups in ((0, mean, subset), (1, spread, subset), (2, mean, evidence.groups)):
                if groups == its_groups:
                    self.held_out[band][ground] = values[ground[window]]
            ranks[groups] = [percentiles(each[rows, columns], each[ground[window]]) for each in (mean, *parts)]
        by_method = dict(zip(RIVALS, ranks[evidence.groups], strict=True))
        return _Scored(fold, subset, sites, by_method | {"selected": ranks[subset][0]})

    def _summary(self, final: _Searched, scored: list[_Scored], shares: dict[str, float]) -> Selection:
        trainer, everything, judge = (
            self.trainer,
            self.trainer.evidence.groups,
            AucJudge([each.sites for each in scored]),
        )
        ranks = {name: np.concatenate([each.ranks[name] for each in scored]) for name in scored[0].ranks}

        def described(choice: Choice) -> SubsetScore:
            scores, groups = final.trials.scores[choice], tuple(everything[index] for index in choice)
            return SubsetScore(
                groups, float(np.mean(scores)), float(np.std(scores)), len(scores), self.space.cost(choice)
            )

        def holdout(each: _Scored) -> Holdout:
            aucs = (float(np.average(each.ranks[name], weights=each.sites.shares)) for name in ("selected", "all"))
            return Holdout(each.fold, each.sites.count(), each.groups, *aucs)

        return Selection(
            groups=final.groups,
            candidates=everything,
            single_layers=self.single_layers,
            auc=judge.estimate(ranks["selected"]),
            rivals={name: judge.compare(ranks["selected"], ranks[name]) for name in RIVALS},
            chosen_share={name: sum(name in each.groups for each in scored) / len(scored) for name in everything},
            shares=shares,
            strategy=self.strategy.name,
            metric=self.metric,
            recipe=trainer.recipe.name,
            seed=trainer.seed,
            fits=trainer.count,
            resumed_fits=trainer.resumed,
            holdouts=tuple(map(holdout, scored)),
            front=tuple(map(described, pareto_front(final.values, self.space.cost))),
            subsets=tuple(map(described, best_first(final.values))),
            history=tuple(score for _, score in final.trials.order),
        )
