"""What a search found, and how the whole procedure did on ground that it never saw."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..core.layers import Subset
from ..search.statistics import BETTER, UNDECIDED, Comparison, Estimate
from .learners.registry import LEARNERS

UNTESTED = (
    "This map is untested: there are too few separate camps to hide any, so it has no HOLDOUT_AUC. It shows ground "
    "that resembles the known deposits, and nothing here says whether that finds others."
)


def rival_title(name: str) -> str:
    """What a sentence calls the rival that has this key in `Selection.rivals`."""
    return "the same map without selection" if name == "all" else LEARNERS[name].title


@dataclass(frozen=True)
class SubsetScore:
    """What a search made of one subset."""

    groups: Subset
    mean: float
    spread: float  # the standard deviation over its repeats
    repeats: int
    cost: float  # its layers, or what the user said that its surveys cost


@dataclass(frozen=True)
class Holdout:
    """One fold, scored by a search and an ensemble that were made without it."""

    fold: int
    occurrences: float  # in separate cells
    groups: Subset
    auc: float
    auc_all: float


@dataclass(frozen=True)
class GroupValue:
    """What one group is worth on unseen ground."""

    group: str
    alone: Estimate  # its AUC
    lost: Estimate  # from the AUC of everything, without it
    stand_ins: Subset  # groups that give nearly all that it gives
    lost_with_stand_ins: Estimate


@dataclass(frozen=True)
class BestForBudget:
    """The best subset that can be had for a cost."""

    cost: float
    groups: Subset
    auc: Estimate  # of choosing within this budget, on folds that the choice did not see


@dataclass(frozen=True)
class SurveyValue:
    """What each survey is worth, and which to buy."""

    groups: tuple[GroupValue, ...]  # the most valuable first
    budgets: tuple[BestForBudget, ...]  # the cheapest first, where costs were given


@dataclass(frozen=True)
class Selection:
    """The groups that were chosen, and the score of the whole procedure on hidden folds, beside its rivals'."""

    groups: Subset
    candidates: Subset
    single_layers: bool  # whether groups and candidates name layers
    auc: Estimate | None  # None where there were too few camps to hold any out
    rivals: dict[str, Comparison]  # "all", and then learners by name
    chosen_share: dict[str, float]  # of the holdouts' searches that chose each candidate
    shares: dict[str, float]  # of each learner in the map
    strategy: str
    metric: str
    recipe: str
    seed: int
    fits: int  # trained in this run
    resumed_fits: int
    holdouts: tuple[Holdout, ...]
    front: tuple[SubsetScore, ...]  # those that nothing cheaper beats, the cheapest first
    subsets: tuple[SubsetScore, ...]  # best first; these scores chose the winner, so they flatter it
    history: tuple[float, ...]  # every score, in order
    value: SurveyValue | None = None  # except with the paper's recipe
    camps: int = 0  # that the hidden deposits form
    as_searched: bool = False  # whether an effort weighed the ground
    compared: dict[str, Comparison] = field(default_factory=dict)  # the user's other maps, by name
    left_out: dict[str, str] = field(default_factory=dict)  # layers made from the deposits, and what each resembles
    forced_in: dict[str, str] = field(default_factory=dict)  # likewise, those that the user insisted on

    @property
    def holdout_auc(self) -> float | None:
        """The AUC on hidden folds, from 0.5 for a guess to 1, or None if the map is untested."""
        return self.auc.value if self.auc else None

    @property
    def holdout_auc_all(self) -> float | None:
        """The same for the map of every group."""
        return self.rivals["all"].score.value if self.auc else None

    @property
    def verdict(self) -> str:
        """Whether selection did better or worse than using everything, or that it is untested."""
        return self.rivals["all"].verdict if self.auc else "untested"

    @property
    def best_rival(self) -> str:
        """The key in `rivals` of the best of the methods that a user might run instead."""
        others = [name for name in self.rivals if name not in ("all", "networks")]
        return max(others, key=lambda name: self.rivals[name].score.value)

    @property
    def tested_on(self) -> str:
        """The number of hidden cells with deposits, and of their camps, in words."""
        cells = round(sum(holdout.occurrences for holdout in self.holdouts))
        return f"{cells} cell{'s' * (cells != 1)} with deposits, in {self.camps} camp{'s' * (self.camps != 1)}"

    def listed_as(self, order: Subset) -> "Selection":
        """The same, with every list of groups in this order."""

        def listed(groups: Subset) -> Subset:
            return tuple(sorted(groups, key=order.index))

        def each_listed(records: tuple[Any, ...], name: str = "groups") -> tuple[Any, ...]:
            return tuple(replace(each, **{name: listed(getattr(each, name))}) for each in records)

        value = self.value and SurveyValue(each_listed(self.value.groups, "stand_ins"), each_listed(self.value.budgets))
        return replace(
            self,
            groups=listed(self.groups),
            candidates=listed(self.candidates),
            chosen_share={name: self.chosen_share[name] for name in listed(tuple(self.chosen_share))},
            holdouts=each_listed(self.holdouts),
            front=each_listed(self.front),
            subsets=each_listed(self.subsets),
            value=value,
        )

    def in_words(self) -> list[str]:
        """The findings as sentences, for the log and the selection file."""
        if self.auc is None:
            return [f"Selected: {', '.join(self.groups)}, which is everything.", UNTESTED]
        folds = len(self.holdouts)
        chosen = [f"{name} in {share * folds:.0f}" for name, share in self.chosen_share.items() if share]
        lines = [
            f"Selected: {', '.join(self.groups)}.",
            f"With {folds} fold{'s' * (folds > 1)} hidden in turn, the search chose {', '.join(chosen)}.",
            f"AUC on unseen ground, from {self.tested_on}, with its 95 % interval: {self.auc}.",
        ]
        lines += [rival.in_words(rival_title(name)) for name, rival in self.rivals.items()]
        lines += [other.in_words(f"the map '{name}'") for name, other in self.compared.items()]
        if self.auc.low <= 0.5:
            lines.append("Verdict: this map cannot be told from chance on unseen ground, so do not act on it alone.")
        elif self.verdict == UNDECIDED:
            lines.append("Verdict: the map beats chance, and selection is not distinguishable from using everything.")
        else:
            advice = "" if self.verdict == BETTER else " Consider keeping every group."
            lines.append(
                f"Verdict: the map beats chance, and selection is {self.verdict} than using everything.{advice}"
            )
        return lines
