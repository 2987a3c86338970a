"""The search for evidence inside a nested holdout, so that its score is of ground that it never saw."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Floats, Mask, bounding_window, generator
from ..decisions.success_rate import Standing
from ..evidence.layers import Subset
from ..progress import Progress
from ..search.holdout import nested_holdout
from ..search.strategy import Choice, Space, Trials, best_first, pareto_front, run_search
from .blend import learn_blend
from .hidden_ground import cells_to_beat, standing_on
from .judge import AucJudge
from .labelling.labels import Sites
from .model import Predictor, fit_model
from .recipes.recipe import Recipe
from .selection.findings import Holdout, Selection, SubsetScore, SurveyValue
from .selection.recommendation import cheapest_as_good
from .settings import Searching
from .tiles import Tile
from .training.trainer import Trainer

RIVAL_CELLS = 20_000  # of a fold: against so many, a rank is good to 0.003


@dataclass(frozen=True)
class Chosen:
    groups: Subset
    trials: Trials
    values: dict[Choice, float]


@dataclass(frozen=True)
class ScoredFold:
    fold: int
    groups: Subset
    sites: Sites
    standings: dict[str, Standing]  # of its sites, for "selected" and each rival


@dataclass
class NestedSearch:
    trainer: Trainer
    recipe: Recipe
    space: Space
    searching: Searching
    members: int

    def __post_init__(self) -> None:
        # While each fold was hidden: the score, and that of all layers.
        self.held_out = np.full((2, *self.trainer.labels.folds.shape), np.nan, np.float32)
        self.standings: dict[str, Standing] = {}

    def run(self, progress: Progress) -> Selection:
        trainer = self.trainer
        labels = trainer.labels
        relearns = self.recipe.relearns
        stage = progress.stages(networks=50 * relearns * bool(trainer.epochs), holdouts=45, survey_value=5)
        if not labels.fold_numbers:
            return self._summary(Chosen(trainer.evidence.groups, Trials(), {}), [], None, progress)
        if not labels.nests:
            progress.warn("The occurrences form too few separate camps to test a selection on, so everything is kept.")
        folds = self.recipe.holdouts(trainer, self.searching, self.members, stage["networks"])
        final, scored = nested_holdout(folds, self.choose, self.score, relearns, 0.7, stage["holdouts"])
        value = None
        if final.values:
            value = self.recipe.survey_value(
                trainer, self.space, self.searching, final.values, folds, stage["survey_value"]
            )
        return self._summary(final, scored, value, progress.part(1, 1))

    def choose(self, holdout: int | None, progress: Progress) -> Chosen:
        """With too few camps for a search beside a holdout, the subsets are scored on all folds, and none is chosen."""
        trainer = self.trainer
        if trainer.labels.nests:
            return self._search(holdout, progress)
        if not trainer.labels.search_folds(None):
            return Chosen(trainer.evidence.groups, Trials(), {})
        return trainer.once("unnested search", lambda: self._search(None, progress))

    def _search(self, holdout: int | None, progress: Progress) -> Chosen:
        trainer = self.trainer
        strategy = self.searching.strategy
        stage = progress.stages(blend=1, search=2)
        objective = self.recipe.objective(trainer, holdout, self.searching, stage["blend"])
        rng = generator(trainer.seed, "search", holdout)
        spent = partial(self.recipe.spent, trainer, self.members)
        trials = run_search(strategy, self.space, objective, rng, stage["search"], spent, objective.prepare)
        values = strategy.values(trials, self.space.candidates)
        if not trainer.labels.nests:
            return Chosen(trainer.evidence.groups, trials, values)
        recommend = cheapest_as_good if strategy.weighs_cost else self.recipe.recommend
        return Chosen(objective.subset(recommend(values, objective, self.space)), trials, values)

    def score(self, fold: int, chosen: Chosen, progress: Progress) -> ScoredFold:
        """Rank the fold's occurrences against its cells, on maps made just as the delivered one is."""
        labels = self.trainer.labels
        everything = self.trainer.evidence.groups
        ground = labels.scored_ground(fold)
        sites = labels.sites.where(ground[labels.sites.cells])
        cells = cells_to_beat(labels, ground)
        drawn = generator(self.trainer.seed, "rivals", fold).choice(cells, min(len(cells), RIVAL_CELLS), replace=False)
        sample = np.zeros(ground.shape, bool)
        sample.flat[drawn] = sample[sites.cells] = True
        subsets = dict.fromkeys([chosen.groups, everything])
        maps = {subset: self.hidden_maps(fold, subset, sample, part) for subset, part in progress.each(subsets)}
        blends = {"selected": maps[chosen.groups]["score"], "all": maps[everything]["score"]}
        self.held_out[:, ground] = [scores[ground] for scores in blends.values()]
        standings = {name: standing_on(scores, sites, cells) for name, scores in blends.items()}
        for rival, learner in self.recipe.rivals().items():
            standings[rival] = standing_on(maps[everything][learner], sites, drawn)
        return ScoredFold(fold, chosen.groups, sites, standings)

    def hidden_maps(self, fold: int, subset: Subset, sample: Mask, progress: Progress) -> dict[str, Floats]:
        """The score and each learner's logit, on the labels' grid, of which only the fold is mapped.

        The rivals are made with every group, and mapped only on the sample.
        """
        trainer = self.trainer
        stage = progress.stages(blend=3, fit=2, predict=5)
        blend = learn_blend(trainer, self.recipe.learners(), subset, fold, stage["blend"])
        members = self.recipe.hidden_members(self.members)
        names = self.recipe.rivals().values() if subset == trainer.evidence.groups else ()
        rivals = {name: members if name in blend.shares else self.members for name in names}
        model = fit_model(trainer, subset, trainer.labels.withheld(fold), members, blend, stage["fit"], rivals)
        window = bounding_window(trainer.labels.scored_ground(fold))
        tile = Tile.cut(trainer.evidence.values, trainer.evidence.indices(subset), window, model.reach)
        predictor = Predictor(model, trainer.device if model.needs_torch else "cpu")
        maps = np.zeros((2 + len(model.learners), *sample.shape), np.float32)
        maps[:, *window] = predictor(tile, stage["predict"], sample[window])
        return dict(zip(["score", "spread", *model.learners], maps, strict=True))

    def _summary(
        self, final: Chosen, scored: list[ScoredFold], value: SurveyValue | None, progress: Progress
    ) -> Selection:
        everything = self.trainer.evidence.groups
        auc = None
        rivals = {}
        camps = 0
        if scored:
            judge = AucJudge([each.sites for each in scored])
            camps = judge.camps
            for name in scored[0].standings:
                self.standings[name] = Standing.joined([each.standings[name] for each in scored])
            ranks = {name: standing.ranks for name, standing in self.standings.items()}
            delivered = ranks.pop("selected")
            auc = judge.estimate(delivered)
            rivals = {name: judge.compare(delivered, rival) for name, rival in ranks.items()}

        def described(choice: Choice) -> SubsetScore:
            scores = final.trials.scores[choice]
            groups = tuple(everything[index] for index in choice)
            return SubsetScore(
                groups, float(np.mean(scores)), float(np.std(scores)), len(scores), self.space.cost(choice)
            )

        def holdout(each: ScoredFold) -> Holdout:
            aucs = (each.standings[name].auc for name in ("selected", "all"))
            return Holdout(each.fold, each.sites.count(), each.groups, *aucs)

        return Selection(
            groups=final.groups,
            candidates=everything,
            single_layers=self.searching.single_layers,
            auc=auc,
            rivals=rivals,
            chosen_share={
                name: sum(name in each.groups for each in scored) / len(scored) for name in everything if scored
            },
            shares=learn_blend(self.trainer, self.recipe.learners(), final.groups, None, progress).shares,
            strategy=self.searching.strategy.name,
            metric=self.searching.metric,
            recipe=self.recipe.name,
            seed=self.trainer.seed,
            fits=self.trainer.count,
            resumed_fits=self.trainer.resumed,
            holdouts=tuple(map(holdout, scored)),
            front=tuple(map(described, pareto_front(final.values, self.space.cost))),
            subsets=tuple(map(described, best_first(final.values))),
            history=tuple(score for _, score in final.trials.order),
            value=value,
            camps=camps,
            as_searched=self.trainer.labels.effort is not None,
        )
