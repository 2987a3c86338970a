"""What a spectral search found, and how the whole procedure did on samples that it never saw."""

from dataclasses import dataclass

from ...search.statistics import BETTER, WORSE, Comparison, Estimate
from .procedure import SpectralSettings

# A sure but tiny gain is no reason to drill.
LEAST_SKILL = 0.1  # of the way from a guess to a perfect score
LEAST_GAIN = 0.05  # in the score, over kriging

RIVALS = {
    "all": "a network on all features",
    "nearest": "the nearest sample",
    "kriging": "kriging",
    "forest": "a random forest on the properties",
}


def is_skilful(score: Estimate, chance: float) -> bool:
    return score.low > chance and score.value - chance >= LEAST_SKILL * (1 - chance)


def lack_of_skill(score: Estimate, chance: float) -> str:
    relation = "is hardly better than" if score.low > chance else "cannot be told from"
    return f"On unseen holes this model {relation} a guess, so do not act on it."


@dataclass(frozen=True)
class FrontPoint:
    features: tuple[str, ...]
    score: float  # the search's own, which chose it and so flatters it


@dataclass(frozen=True)
class Findings:
    field: str
    classes: tuple[str, ...]  # empty for a grade
    features: tuple[str, ...]
    candidates: int
    score: Estimate
    chance: float
    rivals: dict[str, Comparison]
    shares: dict[str, float]  # of each part of the blend
    chosen_share: dict[str, float]  # of the holdouts' searches that also chose each feature
    holes: int
    composites: int
    settings: SpectralSettings
    seed: int
    fits: int
    resumed_scores: int
    front: tuple[FrontPoint, ...]  # the smallest first

    @property
    def measure(self) -> str:
        return "Balanced accuracy" if self.classes else "R²"

    @property
    def skilful(self) -> bool:
        return is_skilful(self.score, self.chance)

    @property
    def geophysics_adds(self) -> bool:
        kriging = self.rivals["kriging"]
        return self.skilful and kriging.verdict == BETTER and kriging.lead.value >= LEAST_GAIN

    def verdict(self) -> str:
        if self.settings.split != "holes":
            return (
                "The test samples were drawn at random from the training holes, so this score flatters the model, and "
                "says little about the ground between holes."
            )
        if not self.skilful:
            return lack_of_skill(self.score, self.chance)
        better = [RIVALS[name] for name in ("kriging", "nearest") if self.rivals[name].verdict == WORSE]
        if better:
            return f"The model has skill on unseen holes, but {better[0]} does better, with no geophysics."
        if not self.geophysics_adds:
            return "The model has skill on unseen holes, but the geophysics adds little or nothing to kriging."
        return "The model has skill on unseen holes, and the geophysics adds to what kriging gives."

    def in_words(self) -> list[str]:
        unseen = "unseen holes" if self.settings.split == "holes" else "a random fifth of the samples"
        more = f" and {len(self.features) - 12} more" if len(self.features) > 12 else ""
        return [
            f"Selected {len(self.features)} of {self.candidates} features: {'; '.join(self.features[:12])}{more}.",
            "The blend: " + ", ".join(f"{part} {share:.0%}" for part, share in self.shares.items() if share) + ".",
            f"{self.measure} on {unseen}, with its 95 % interval: {self.score}. A guess scores {self.chance:.2g}.",
            *(rival.in_words(RIVALS[name]) for name, rival in self.rivals.items()),
            f"Verdict: {self.verdict()}",
        ]
