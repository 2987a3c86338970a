"""The map method: the search for evidence inside a nested holdout, the model and its maps."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..core.arrays import Floats, Mask, bounding_window, generator
from ..core.gpu import describe_device
from ..core.layers import Evidence, Subset
from ..core.portable import LEARNING, portable
from ..core.progress import Progress
from ..hosting.cluster import workers_of
from ..search.budget import Budget, announcing_time_left
from ..search.journal import Journal
from ..search.statistics import nested_holdout
from ..search.strategy import Choice, Space, Trials, best_first, pareto_front, run_search
from .applicability import Applicability
from .blend import learn_blend
from .findings import Holdout, Selection, SubsetScore, SurveyValue
from .fits import fingerprint
from .labels import Labels, Sites
from .model import Model, Predictor, calibrated, fit_model
from .recipes import Recipe, recipe_named
from .scoring import AucJudge, Standing, cells_to_beat, standing_on
from .selection import cheapest_as_good
from .settings import Searching, Training
from .tiles import Tile
from .trainer import Trainer

RIVAL_CELLS = 20_000  # of a fold: against so many, a rank is good to 0.003

CELLS_AT_ONCE = 20_000  # for applicability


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


@dataclass(frozen=True)
class TrainingData:
    evidence: Evidence
    labels: Labels
    training: Training
    seed: int


@dataclass(frozen=True)
class Searched:
    selection: Selection
    held_out: Floats  # on the labels' grid, while each fold was hidden: the score, and all layers' score
    standings: dict[str, Standing]  # of the hidden deposits, for "selected" and each rival
    model: Model | None
    journal: str
    other_maps: dict[str, Standing] = field(default_factory=dict)  # the user's, on the same ground


@portable(*LEARNING)
def search_and_train(
    data: TrainingData, space: Space, searching: Searching, with_model: bool, progress: Progress
) -> Searched:
    stage = progress.stages(journal=1, search=91, model=8 * with_model)
    trainer, recipe = _start(data, progress)
    journal = None
    if searching.journal and trainer.epochs:
        settings = (recipe.name, trainer.epochs, data.seed, trainer.device)
        journal = Journal(str(searching.journal), fingerprint(data.evidence, data.labels, settings, stage["journal"]))
        trainer.resume(journal)
    if trainer.resumed:
        progress.info(f"Resuming an earlier run, with {trainer.resumed} finished fits.")
    kind = "layers" if searching.single_layers else "groups"
    progress.info(
        f"Searching {space.candidates} {kind} with the {searching.strategy.name} search, by {searching.metric}."
    )
    trainer.budget = Budget(searching.max_fits, searching.max_minutes)
    nested = NestedSearch(trainer, recipe, space, searching, data.training.members)
    with workers_of(searching.cluster) as trainer.workers:
        selection = nested.run(announcing_time_left(stage["search"]))
        model = _final_model(trainer, recipe, selection.groups, nested.members, stage["model"]) if with_model else None
    folder = str(journal.folder) if journal else ""
    return Searched(replace(selection, fits=trainer.count), nested.held_out, nested.standings, model, folder)


@portable(*LEARNING)
def train_on_everything(data: TrainingData, progress: Progress) -> Model:
    return _final_model(*_start(data, progress), data.evidence.groups, data.training.members, progress)


def _start(data: TrainingData, progress: Progress) -> tuple[Trainer, Recipe]:
    recipe = recipe_named(data.training.recipe, progress)
    trainer = Trainer(data.evidence, data.labels, recipe.epochs and (data.training.epochs or recipe.epochs), data.seed)
    networks = ""
    if trainer.epochs:
        trainer.device, described = _device(progress)
        networks = f", for {trainer.epochs} epochs, on {described}"
    progress.info(f"Training with the {recipe.name} recipe{networks}.")
    if muted := [data.evidence.layers[index].name for index in np.flatnonzero(trainer.muted(data.labels.withheld()))]:
        progress.warn(
            f"These count for nothing: {', '.join(muted)}. Their coverage follows the known deposits, and within it "
            "their values do not."
        )
    return trainer, recipe


def _final_model(trainer: Trainer, recipe: Recipe, subset: Subset, members: int, progress: Progress) -> Model:
    stage = progress.stages(blend=4, fit=4, calibrate=1)
    labels = trainer.labels
    blend = learn_blend(trainer, recipe.learners(), subset, None, stage["blend"])
    progress.info(f"Training {members} members for the map, with the shares: {blend.in_words()}.")
    model = fit_model(trainer, subset, labels.withheld(), members, blend, stage["fit"])
    sites = np.zeros(labels.folds.shape, bool)
    sites[labels.sites.cells] = True
    layers = trainer.evidence.indices(subset)
    model = calibrated(model, trainer, layers, stage["calibrate"])
    values = [trainer.evidence.values[index] for index in layers]
    ground = labels.training_ground(labels.withheld())
    rng = generator(trainer.seed, "familiarity")
    applicability = Applicability.learn(values, model.layers, ground, sites, rng)
    provenance = {"recipe": recipe.name, "epochs": trainer.epochs, "members": members, "seed": trainer.seed}
    return replace(model, applicability=applicability, provenance=provenance)


@portable(*LEARNING)
def mapper(
    model: Model, applicability: bool, attribution: bool, progress: Progress
) -> Callable[[Tile, Progress], Floats]:
    """A function from a tile to its maps: the score, its spread, any applicability, and each group's attribution."""
    device = "cpu"
    if model.needs_torch:
        device, described = _device(progress)
        progress.info(f"Predicting on {described}.")
    predictor = Predictor(model, device)

    def maps_of(tile: Tile, progress: Progress) -> Floats:
        stage = progress.stages(scores=4, attribution=6 * attribution)
        maps = [predictor(tile, stage["scores"])]
        if applicability and model.applicability:
            cells = tile.centre.reshape(len(tile.values), -1)
            blocks = np.array_split(cells, cells.shape[1] // CELLS_AT_ONCE + 1, axis=1)
            familiar = [
                model.applicability(block, model.layers) * model.surveyed_share(block)
                for block, _ in progress.still.each(blocks)
            ]
            maps.append(np.concatenate(familiar).reshape(maps[0][:1].shape))
        if attribution:
            maps.append(predictor.attribution(tile, stage["attribution"]))
        return np.concatenate(maps, dtype=np.float32)

    return maps_of


def _device(progress: Progress) -> tuple[str, str]:
    """Where networks will run, by torch's name and in words."""
    from .networks.device import choose_device

    device = choose_device(progress)
    return device, describe_device(device)
