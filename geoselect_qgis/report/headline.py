"""The few sentences at the top of a map's report. Their figures come from the same ranks as its plots."""

from collections.abc import Sequence

from ..engine.decisions.success_rate import Standing
from ..engine.maps.selection.findings import UNTESTED, Selection, rival_title
from ..engine.search.verdict import BETTER, UNDECIDED, WORSE

WORDS = {BETTER: "did better than", WORSE: "did worse than", UNDECIDED: "could not be told apart from"}


def headline(selection: Selection, own: Standing | None, records: float) -> tuple[str, list[str]]:
    """The tone, and the lines. `own` is the standing of the hidden deposits, if any were hidden."""
    leaks = [f"'{name}' was left out: it looks like {likeness}." for name, likeness in selection.left_out.items()]
    forced = [
        f"'{name}' was forced in, and looks like {likeness}. No figure here will hold on new ground."
        for name, likeness in selection.forced_in.items()
    ]
    auc = selection.auc
    if auc is None or own is None:
        uses = "It uses all the evidence. Three camps, each over a patch from the next, would allow a test."
        return "doubtful", [UNTESTED, uses, *leaks, *forced]
    tone = "bad" if auc.low <= 0.5 or forced else "doubtful" if auc.low < 0.7 else "good"
    ground = "searched ground" if selection.as_searched else "map"
    first = f"On ground that it never saw, the best 10% of the {ground} held {own.captured(0.1):.0%} of the deposits."
    if auc.low <= 0.5:
        first = "On ground that it never saw, this map cannot be told from a guess. Do not act on it alone."
    dropped = [group for group in selection.candidates if group not in selection.groups]
    chosen = f"It uses {_listed(selection.groups)}"
    chosen += f", and leaves out {_listed(dropped)}." if dropped else "." if leaks else ": all the evidence."
    sure = f"Its AUC there was {auc.value:.2f}, where a guess gets 0.5. The true figure is likely between "
    sure += f"{auc.low:.2f} and {auc.high:.2f}. It was tested on {selection.tested_on}, from {records:.0f} records."
    rival = selection.rivals[selection.best_rival]
    title = rival_title(selection.best_rival)
    against = f"It {WORDS[rival.verdict]} the best of the usual methods, {title} ({rival.score.value:.2f})"
    against += f", and {WORDS[selection.verdict]} keeping every layer ({selection.holdout_auc_all:.2f})."
    others = [
        f"It {WORDS[other.verdict]} the map '{name}' ({other.score.value:.2f})."
        for name, other in selection.compared.items()
    ]
    return tone, [*forced, first, chosen, *leaks, sure, against, *others]


def _listed(names: Sequence[str]) -> str:
    names = [*names[:12], f"{len(names) - 12} more"] if len(names) > 13 else names
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
