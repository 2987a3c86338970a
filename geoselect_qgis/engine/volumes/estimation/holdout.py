"""The whole procedure, repeated without each fold of holes and scored on it, beside the usual ways of doing without."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints, generator
from ...execution.budget import announcing_time_left
from ...execution.journal import Journal
from ...execution.portable import portable
from ...execution.workers import Cluster, Workers, workers_of
from ...progress import Progress
from ...search.estimates import Estimate
from ...search.strategy import pareto_front
from ...search.verdict import BETTER, UNDECIDED, WORSE, Comparison
from ..spectral.features import FeatureSet
from .composites import Composites, Splitter
from .findings import Findings, FrontPoint
from .interpolation import kriging, nearest_neighbour
from .objective import Scorer, Table
from .prediction import ErrorCurve, VolumeModel
from .procedure import Learnt, Procedure, SpectralSettings

RESAMPLES = 1000
RIVAL_MEMBERS = 3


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
    """What each of RIVALS, given the procedure's holes, predicts at places that have these features."""
    everything, known = (
        tuple(range(features.shape[1])),
        (composites.places[procedure.rows], composites.targets[procedure.rows]),
    )
    decay, _ = procedure.tuned(everything, progress.part(0, 0.5))
    guesses = {"all": procedure.networks(everything, decay, RIVAL_MEMBERS).each(features).mean(0)}
    progress.update(0.7)
    return guesses | {
        "nearest": nearest_neighbour(*known, places),
        "kriging": kriging(*known, places, generator(procedure.scorer.table.seed, "kriging", procedure.name)),
        "forest": procedure.forest(procedure.properties).each(features[:, procedure.properties])[0],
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
    with workers_of(cluster) as workers:
        return _search(source, composites, field, settings, seed, journal_folder, workers, progress)


def _search(
    source: FeatureSet,
    composites: Composites,
    field: str,
    settings: SpectralSettings,
    seed: int,
    journal_folder: str,
    workers: Workers,
    progress: Progress,
) -> SpectralResult:
    splitter, features = Splitter(composites, settings.split == "holes", seed), source.transform.features()
    outer, table = (
        splitter.outer(),
        Table(source.at(composites.cells, progress.part(0, 0.02)), composites.targets, seed),
    )
    parts = (settings, composites.holes.tolist(), composites.cells.tolist())
    journal = Journal(journal_folder, table.fingerprint(*parts)) if journal_folder else None
    scorer = Scorer(table, journal, workers)
    if resumed := len(scorer.scores):
        progress.info(f"Resuming an earlier run, with {resumed} subsets scored.")
    progress.info(f"Searching {len(features)} features, on {'CUDA and ' * bool(table.gpu)}the CPU.")
    progress, stretch = announcing_time_left(progress.part(0.02, 1)), 1 / (len(outer) + 0.85 * splitter.by_hole)
    held_out, folds = list[dict[str, Floats]](), list[Learnt]()
    for fold, split in enumerate(outer):
        part = progress.part(fold * stretch, (fold + 1) * stretch)
        procedure, unseen = (
            Procedure(scorer, splitter, features, settings, split.train, fold),
            table.features[split.test],
        )
        folds.append(procedure.run(part.part(0, 0.85)))
        mean, variance = folds[-1].ensemble(unseen[:, folds[-1].ensemble.columns])
        rivals = rival_guesses(procedure, composites, unseen, composites.places[split.test], part.part(0.85, 1))
        held_out.append({"delivered": mean, "variance": variance, **rivals})
    final = folds[0]
    if splitter.by_hole:
        everything = Procedure(scorer, splitter, features, settings, np.arange(len(composites.cells)), None)
        final = everything.run(progress.part(len(outer) * stretch, 1))
    tested = np.concatenate([split.test for split in outer])
    guesses = {name: np.concatenate([each[name] for each in held_out]) for name in held_out[0]}
    observed, delivered, variance = composites.targets[tested], guesses.pop("delivered"), guesses.pop("variance")
    judge, means = _Judge(observed, splitter.units[tested], seed), final.trials.means()

    def names(choice: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(features[index].name for index in choice)

    findings = Findings(
        field=field,
        classes=tuple(composites.classes.values()),
        features=names(final.choice),
        candidates=len(features),
        score=judge.estimate(judge.scores(delivered)),
        chance=judge.chance,
        rivals={name: judge.compare(delivered, other) for name, other in guesses.items()},
        shares=final.shares,
        chosen_share={features[i].name: sum(i in each.choice for each in folds) / len(folds) for i in final.choice},
        holes=int(composites.holes.max() + 1),
        composites=len(composites.cells),
        settings=settings,
        seed=seed,
        fits=scorer.fits,
        resumed_scores=resumed,
        front=tuple(FrontPoint(names(choice), means[choice]) for choice in pareto_front(means, len)),
    )
    errors = ErrorCurve.learn(delivered[:, 0], variance[:, 0], observed[:, 0])
    model = VolumeModel(
        field, composites.classes, source.transform, source.mesh.cell_size, final.ensemble, errors, seed
    )
    tried = np.array([(len(choice), score) for choice, score in means.items()])
    return SpectralResult(model, findings, tested, delivered, tried, str(journal.folder) if journal else "")


class _Judge:
    """R² or balanced accuracy, as it is and then with the holes resampled."""

    def __init__(self, observed: Floats, units: Ints, seed: int) -> None:
        self._observed, self._units = observed, np.unique(units, return_inverse=True)[1]
        count = self._units.max() + 1
        self._draws = np.vstack([np.ones(count), generator(seed, "intervals").exponential(size=(RESAMPLES, count))])
        self._present = np.unique(observed.argmax(1))
        self.chance = 0.0 if observed.shape[1] == 1 else 1 / len(self._present)

    def _sums(self, values: np.ndarray) -> Floats:
        return self._draws @ np.bincount(self._units, values)

    def scores(self, predicted: Floats) -> Floats:
        if predicted.shape[1] == 1:
            centred = self._observed[:, 0] - self._observed.mean()
            variance = self._sums(centred**2) - self._sums(centred) ** 2 / self._sums(np.ones(len(centred)))
            return 1 - self._sums(np.square(predicted - self._observed)[:, 0]) / variance.clip(min=1e-30)
        truth, right = self._observed.argmax(1), predicted.argmax(1) == self._observed.argmax(1)
        return np.mean([self._sums(right & (truth == each)) / self._sums(truth == each) for each in self._present], 0)

    def estimate(self, scores: Floats) -> Estimate:
        return Estimate(float(scores[0]), *np.quantile(scores[1:], [0.025, 0.975]).tolist())

    def compare(self, delivered: Floats, other: Floats) -> Comparison:
        ours, theirs = self.scores(delivered), self.scores(other)
        lead, skilful = self.estimate(ours - theirs), self.estimate(ours).low > self.chance
        verdict = BETTER if lead.low > 0 and skilful else WORSE if lead.high < 0 else UNDECIDED
        return Comparison(self.estimate(theirs), lead, verdict)
