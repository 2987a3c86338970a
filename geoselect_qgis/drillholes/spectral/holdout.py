"""The whole procedure, repeated without each fold of holes and scored on it, beside the usual ways of doing without."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Ints, generator
from ...core.portable import portable
from ...core.progress import Progress
from ...hosting.cluster import Cluster, workers_of
from ...search.budget import announcing_time_left
from ...search.journal import Journal
from ...search.statistics import nested_holdout
from ...search.strategy import Choice, pareto_front
from ..composites import Composites, Splitter
from ..kriging import ErrorScale, kriging, nearest_neighbour
from ..scoring import HoleJudge
from .features import FeatureSet
from .findings import RIVALS, Findings, FrontPoint
from .learners import RandomForest
from .prediction import ErrorCurve, VolumeModel, learn_residuals
from .procedure import RECIPES, Learnt, Procedure, Scorer, SpectralSettings, Table

RIVAL_MEMBERS = 3
LEARNING_SHARE = 0.85  # of a fold's time; the rivals take the rest


@dataclass(frozen=True)
class SpectralResult:
    model: VolumeModel
    findings: Findings
    tested: Ints  # rows of the composites
    predicted: Floats  # for each of those, while it was held out
    tried: Floats  # rows of a subset's size and score
    journal: str


def rival_guesses(
    procedure: Procedure, composites: Composites, features: Floats, places: Floats, progress: Progress
) -> dict[str, Floats]:
    """What each of RIVALS, given the procedure's holes, predicts at rows of (x, y, z) that have these features."""
    stage = progress.stages(networks=1, others=1)
    everything = procedure.tuned(tuple(range(features.shape[1])), stage["networks"])
    networks = procedure.networks(everything.choice, everything.decay, RIVAL_MEMBERS)
    stage["others"].update(0)
    forest = procedure.fitted(RandomForest, procedure.of_kind("property"))
    known = composites.places[procedure.rows], composites.targets[procedure.rows]
    return {
        "all": networks.learner.predict(features).mean(0),
        "nearest": nearest_neighbour(*known, places),
        "kriging": kriging(*known, places, generator(procedure.table.seed, "kriging", procedure.fold)),
        "forest": forest.learner.predict(features[:, forest.columns]).mean(0),
    }


@portable("sklearn", "pymoo", "pywt")
def search_features(
    source: FeatureSet,
    composites: Composites,
    field: str,
    settings: SpectralSettings,
    seed: int,
    journal_folder: str,
    cluster: Cluster | None,
    progress: Progress,
) -> SpectralResult:
    """A model of the composites' targets, which `field` names, and how the whole search does on unseen holes.

    With a `journal_folder`, scores are kept there, and a search that was stopped resumes from them.
    """
    stage = progress.stages(features=2, search=98)
    splitter = Splitter(composites, settings.split == "holes", seed)
    outer = splitter.outer()
    features = source.transform.features()
    table = Table(source.at(composites.cells, stage["features"]), composites.targets, seed)
    identity = (settings, composites.holes.tolist(), composites.cells.tolist())
    journal = Journal(journal_folder, table.fingerprint(*identity)) if journal_folder else None

    def without(fold: int | None) -> Procedure:
        rows = np.arange(len(composites.cells)) if fold is None else outer[fold].train
        return Procedure(scorer, splitter, features, settings, rows, fold)

    def learn(fold: int | None, part: Progress) -> Learnt:
        return RECIPES[settings.recipe].learn(without(fold), part)

    def predict(fold: int, learnt: Learnt, part: Progress) -> tuple[Choice, dict[str, Floats]]:
        unseen = table.features[outer[fold].test]
        mean, variance = learnt.ensemble(unseen[:, learnt.ensemble.columns])
        places = composites.places[outer[fold].test]
        if residuals := learn_residuals(without(fold), learnt, composites, part.still):
            mean, claimed = residuals(places, unseen[:, residuals.drilled.columns], mean, variance)
            variance = claimed[:, None]
        rivals = rival_guesses(without(fold), composites, unseen, places, part)
        return learnt.choice, {"delivered": mean, "variance": variance, **rivals}

    def names(choice: Choice) -> tuple[str, ...]:
        return tuple(features[index].name for index in choice)

    with workers_of(cluster) as workers:
        scorer = Scorer(table, journal, workers)
        if resumed := len(scorer.scores):
            progress.info(f"Resuming an earlier run, with {resumed} subsets scored.")
        progress.info(f"Searching {len(features)} features, on {'CUDA and ' * bool(table.gpu.device)}the CPU.")
        table.gpu.report(progress)
        timed = announcing_time_left(stage["search"])
        final, folds = nested_holdout(range(len(outer)), learn, predict, splitter.by_hole, LEARNING_SHARE, timed)
        residuals = learn_residuals(without(None if splitter.by_hole else 0), final, composites, timed.part(1, 1))
        table.gpu.report(progress)

    choices, held_out = zip(*folds, strict=True)
    guesses = {name: np.concatenate([each[name] for each in held_out]) for name in held_out[0]}
    delivered = guesses["delivered"]
    tested = np.concatenate([split.test for split in outer])
    judge = HoleJudge(composites.targets[tested], splitter.units[tested], seed)
    means = final.trials.means()
    findings = Findings(
        field=field,
        classes=tuple(composites.classes.values()),
        features=names(final.choice),
        candidates=len(features),
        score=judge.estimate(delivered),
        chance=judge.chance,
        rivals={name: judge.compare(delivered, guesses[name]) for name in RIVALS},
        shares=final.shares,
        chosen_share={features[i].name: sum(i in each for each in choices) / len(choices) for i in final.choice},
        holes=int(composites.holes.max() + 1),
        composites=len(composites.cells),
        settings=settings,
        seed=seed,
        fits=scorer.fits,
        resumed_scores=resumed,
        front=tuple(FrontPoint(names(choice), means[choice]) for choice in pareto_front(means, len)),
    )
    hidden = delivered[:, 0], guesses["variance"][:, 0], composites.targets[tested, 0]
    errors = ErrorScale.learn(*hidden) if residuals else ErrorCurve.learn(*hidden)
    cell_size = source.mesh.cell_size
    model = VolumeModel(field, composites.classes, source.transform, cell_size, final.ensemble, errors, seed, residuals)
    tried = np.array([(len(choice), score) for choice, score in means.items()])
    return SpectralResult(model, findings, tested, delivered, tried, str(journal.folder) if journal else "")
