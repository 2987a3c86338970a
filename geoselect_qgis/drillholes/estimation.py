"""Kriging from the holes alone, within hard boundaries, and how it does on holes that it never saw."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints, generator
from ..core.progress import SILENT, Progress
from ..search.statistics import Comparison, Estimate
from .composites import LEAST_COMPOSITES, Composites, Splitter
from .kriging import DRIFT, ErrorScale, Kriging, declustered_mean, inverse_distance, nearest_neighbour, possible
from .scoring import HoleJudge
from .spectral.findings import is_skilful, lack_of_skill
from .variogram import fit_variogram

UNLIKELY = 0.02  # a domain with less chance than this is not kriged at a place
NINETY_PER_CENT = 1.645  # standard deviations
TESTED_SHARE = 0.9  # of the hidden composites, whose distance from the other holes sets how far the score holds
WEIGHTINGS = tuple(product((1, 2, 3), (16, 64)))  # inverse distance's power and neighbours: it gets the best of them
RIVALS = {"idw": "anisotropic inverse distance", "nearest": "the nearest sample"}


@dataclass(frozen=True)
class DomainKriging:
    """A place takes its likeliest domain, and is estimated from that domain's samples alone."""

    within: list[Kriging]
    domains: Ints  # the number of each
    boundaries: Kriging | None  # of each domain's indicator

    @classmethod
    def fit(cls, places: Floats, targets: Floats, domains: Ints, rng: np.random.Generator) -> "DomainKriging":
        numbers = np.unique(domains)
        members = domains[:, None] == numbers
        few = members.sum(0) < LEAST_COMPOSITES
        # A small domain borrows the variogram of all samples about their own domains' means.
        centred = targets - members @ (members.T @ targets / members.sum(0)[:, None])
        pooled = fit_variogram(places, centred, rng) if few.any() else None
        within = [
            Kriging(pooled, places[rows], targets[rows], DRIFT, declustered_mean(places[rows], targets[rows]))
            if pooled and is_small
            else Kriging.fit(places[rows], targets[rows], rng)
            for rows, is_small in zip(members.T, few, strict=True)
        ]
        return cls(within, numbers, Kriging.fit(places, members.astype(float), rng) if len(numbers) > 1 else None)

    def chances(self, wanted: Floats, progress: Progress = SILENT) -> Floats:
        """(place, domain)."""
        if self.boundaries is None:
            return np.ones((len(wanted), 1))
        return possible(self.boundaries(wanted, progress)[0], self.boundaries.values)

    def __call__(self, wanted: Floats, progress: Progress = SILENT) -> tuple[Floats, Floats]:
        """The estimate (place, target) and each place's variance, which allows for its being in another domain."""
        stage = progress.stages(domains=bool(self.boundaries), grades=1)
        chances = self.chances(wanted, stage["domains"])
        likeliest = chances.argmax(1)
        estimates, first_moments = np.zeros((2, len(wanted), self.within[0].values.shape[1]))
        second_moments, totals = np.zeros((2, len(wanted)))
        for index, part in stage["grades"].each(range(len(self.within))):
            kriging = self.within[index]
            rows = np.flatnonzero((chances[:, index] >= UNLIKELY) | (likeliest == index))
            own, variances = kriging(wanted[rows], part)
            own = possible(own, kriging.values)
            estimates[rows[likeliest[rows] == index]] = own[likeliest[rows] == index]
            totals[rows] += chances[rows, index]
            first_moments[rows] += chances[rows, index, None] * own
            second_moments[rows] += chances[rows, index] * (variances + np.square(own).sum(1))
        variances = (second_moments - 2 * (estimates * first_moments).sum(1)) / totals + np.square(estimates).sum(1)
        return estimates, variances.clip(min=1e-300)

    def by_inverse_distance(self, wanted: Floats) -> Floats:
        """(weighting, place, target), within the same boundaries."""
        likeliest = self.chances(wanted).argmax(1)
        guesses = np.zeros((len(WEIGHTINGS), len(wanted), self.within[0].values.shape[1]))
        for index in np.unique(likeliest):
            rows = likeliest == index
            guesses[:, rows] = [inverse_distance(self.within[index], wanted[rows], *each) for each in WEIGHTINGS]
        return guesses


@dataclass(frozen=True)
class KrigingFindings:
    """How kriging did on hidden holes."""

    measure: str
    score: Estimate
    chance: float
    rivals: dict[str, Comparison]
    coverage: float | None  # the share of hidden composites within their 90 % interval, for a grade
    reach: float  # in map units: how far from other holes the hidden composites were

    @property
    def skilful(self) -> bool:
        return is_skilful(self.score, self.chance)

    def in_words(self) -> list[str]:
        """The verdict first."""
        return [
            "Kriging has skill on unseen holes." if self.skilful else lack_of_skill(self.score, self.chance),
            f"{self.measure} on unseen holes, with its 95 % interval: {self.score}. A guess scores {self.chance:.2g}.",
            *(rival.in_words(RIVALS[name]) for name, rival in self.rivals.items()),
            *([] if self.coverage is None else [f"The 90 % interval holds {self.coverage:.0%} of hidden composites."]),
        ]


@dataclass(frozen=True)
class Kriged:
    model: DomainKriging
    errors: ErrorScale
    findings: KrigingFindings
    hidden: Floats  # (composite, target), each as it was estimated without its hole


def krige_holes(composites: Composites, uncut: Floats, seed: int, progress: Progress) -> Kriged:
    """The variograms are fitted anew without each fold. Scores are against the `uncut` (composite, target)."""
    splits = Splitter(composites, True, seed).outer()
    stage = progress.stages(folds=len(splits), final=1)
    places, targets = composites.places, composites.targets

    def fitted(rows: Ints, fold: int | None) -> DomainKriging:
        return DomainKriging.fit(
            places[rows], targets[rows], composites.domains[rows], generator(seed, "kriging", fold)
        )

    hidden, nearest = np.zeros((2, *targets.shape))
    weighted = np.zeros((len(WEIGHTINGS), *targets.shape))
    claimed, apart = np.zeros((2, len(places)))
    for fold, part in stage["folds"].each(range(len(splits))):
        train, test = splits[fold].train, splits[fold].test
        model = fitted(train, fold)
        hidden[test], claimed[test] = model(places[test], part)
        weighted[:, test] = model.by_inverse_distance(places[test])
        nearest[test] = nearest_neighbour(places[train], targets[train], places[test])
        apart[test] = KDTree(places[train]).query(places[test])[0]
    judge = HoleJudge(uncut, composites.holes, seed)
    best_weighted = max(weighted, key=lambda each: judge.estimate(each).value)
    grades = hidden[:, 0], claimed, uncut[:, 0]
    findings = KrigingFindings(
        measure="Balanced accuracy" if composites.classes else "R²",
        score=judge.estimate(hidden),
        chance=judge.chance,
        rivals={"idw": judge.compare(hidden, best_weighted), "nearest": judge.compare(hidden, nearest)},
        coverage=None if composites.classes else _coverage(*grades, [split.test for split in splits]),
        reach=float(np.quantile(apart, TESTED_SHARE)),
    )
    return Kriged(fitted(np.arange(len(places)), None), ErrorScale.learn(*grades), findings, hidden)


def _coverage(predicted: Floats, claimed: Floats, observed: Floats, folds: list[Ints]) -> float:
    """Each fold's intervals are scaled by the other folds' errors."""
    held = 0
    for rows in folds:
        scale = ErrorScale.learn(*(np.delete(each, rows) for each in (predicted, claimed, observed)))
        limits = NINETY_PER_CENT * scale.deviation(predicted[rows], claimed[rows])
        held += int(np.sum(np.abs(predicted - observed)[rows] <= limits))
    return held / len(predicted)
