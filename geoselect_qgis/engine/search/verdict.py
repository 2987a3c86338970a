"""Whether the delivered procedure beats a rival on the same hidden ground."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..arrays import Floats
from .estimates import Estimate

BETTER = "better"
WORSE = "worse"
UNDECIDED = "not distinguishable"


@dataclass(frozen=True)
class Comparison:
    """A rival's score, and how far the delivered procedure leads it."""

    score: Estimate  # an AUC, an R² or a balanced accuracy
    lead: Estimate
    verdict: str

    def in_words(self, rival: str) -> str:
        relation = f"{self.verdict} {'from' if self.verdict == UNDECIDED else 'than'}"
        return f"That is {relation} {rival}, at {self.score.value:.3f}: a lead of {self.lead}."


class Judge(ABC):
    """Scores methods by their results: one for each hidden deposit or sample, always in the same order."""

    chance: float  # what a guess scores
    least_lead = 0.0  # a smaller one is no lead, however sure

    @abstractmethod
    def estimate(self, results: Floats) -> Estimate: ...

    @abstractmethod
    def lead(self, results: Floats, others: Floats) -> Estimate:
        """Paired, so that the luck which both share cancels."""

    def compare(self, delivered: Floats, rival: Floats) -> Comparison:
        lead = self.lead(delivered, rival)
        # What cannot be told from a guess is better than nothing else.
        skilful = self.estimate(delivered).low > self.chance
        verdict = BETTER if lead.low > 0 and skilful else WORSE if lead.high < 0 else UNDECIDED
        return Comparison(self.estimate(rival), lead, verdict if abs(lead.value) >= self.least_lead else UNDECIDED)
