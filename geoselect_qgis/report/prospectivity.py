"""The report of a search for evidence, and of the map that it led to."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..engine.arrays import Floats
from ..engine.decisions.success_rate import Curves, Standing
from ..engine.maps.jobs import Searched
from ..engine.maps.labelling.labels import NEGATIVE, UNLABELLED, Labels
from ..engine.maps.metrics import percentiles
from ..engine.maps.selection.findings import UNTESTED, Selection, rival_title
from ..engine.search.estimates import Estimate
from ..engine.search.verdict import BETTER, UNDECIDED, WORSE
from ..files.rasters.grid import Grid
from .colours import FOLD_COLOURS
from .curves import add_curves
from .figures import BLUE, GREY, ORANGE, label, panels
from .maps import Picture, maps
from .page import Interval, Page
from .provenance import Provenance
from .survey_value import add_survey_value

MOST_SUBSETS = 10


def write_map_report(
    path: Path, found: Searched, labels: Labels, grid: Grid, delivered: Sequence[Picture], provenance: Provenance
) -> None:
    """`grid` is that of the labels. `delivered` holds the prospectivity and its uncertainty, if they were made."""
    selection = found.selection
    page = Page("Prospectivity" if delivered else "Which evidence helps")
    deposits = grid.to_map(labels.sites.positions)
    curves = {}
    if selection.auc:
        curves = {"Selected": _curves(found.held_out[0], labels), "All layers": _curves(found.held_out[1], labels)}
        page.verdict(*_verdict(selection, selection.auc, curves["Selected"]))
    else:
        uses = "It uses all the evidence. Three camps, each over a patch from the next, would allow a test."
        page.verdict("doubtful", [UNTESTED, uses])
    if delivered:
        page.figure(
            maps(delivered, deposits),
            "The delivered maps. Circles are the known deposits, which these were trained on, so a good match here "
            "proves nothing. Prospectivity ranks ground, and is not the chance of a deposit.",
        )
    if selection.auc:
        add_survey_value(page, selection)
        _add_scores(page, selection, selection.auc)
        add_curves(page, curves)
        _add_folds(page, found, labels, grid)
    if selection.subsets:
        _add_search(page, selection)
    derived = {
        "Patch and buffer": f"{labels.rule.patch[0]:,.0f} m and {labels.rule.buffer:,.0f} m",
        "Search": f"{selection.strategy}, with the {selection.recipe} recipe, seed {selection.seed} and "
        f"{selection.fits:,} networks",
        "Blend": ", ".join(f"{part} {share:.0%}" for part, share in selection.shares.items()),
    }
    page.write(path, provenance, derived)


def _add_scores(page: Page, selection: Selection, auc: Estimate) -> None:
    page.heading("On ground that it never saw")
    page.text(
        f"The area was cut into folds, and {len(selection.holdouts)} were hidden in turn, each with a gap around it. "
        "The whole search and training were repeated without that ground, and then scored on it. AUC is the chance "
        "that a hidden deposit outranks a random place: 0.5 is a guess, and 1 is perfect."
    )
    rows = [("This procedure", auc, Interval(auc, 0.3, 1, 0.5), "")]
    for name, rival in selection.rivals.items():
        rows.append(
            (
                rival_title(name).capitalize(),
                rival.score,
                Interval(rival.score, 0.3, 1, 0.5),
                rival.verdict.capitalize(),
            )
        )
    page.table(["Method", "AUC, with its 95 % interval", "Against a guess", "This procedure is"], rows)


def _add_folds(page: Page, found: Searched, labels: Labels, grid: Grid) -> None:
    deposits = grid.to_map(labels.sites.positions)
    bands = {"Selected": found.held_out[0], "All layers": found.held_out[1]}
    hidden = [Picture(name, _by_fold(scores, labels), grid) for name, scores in bands.items()]
    page.figure(
        maps(hidden, deposits),
        "Selected against all layers. Each fold is drawn as it was predicted while hidden, and ranked within itself.",
    )
    folds = np.where(labels.gaps(), len(FOLD_COLOURS) + 1, np.where(labels.folds == UNLABELLED, np.nan, labels.folds))
    page.figure(
        maps([Picture("Folds", folds, grid, "folds")], deposits),
        "The folds. A gap is scored with its own fold, and is not trained on while the next is hidden.",
    )
    page.table(
        ["Fold", "Deposits", "Chosen without it", "AUC", "With all layers"],
        [
            (h.fold, f"{h.occurrences:.0f}", ", ".join(h.groups), f"{h.auc:.3f}", f"{h.auc_all:.3f}")
            for h in found.selection.holdouts
        ],
    )


def _add_search(page: Page, selection: Selection) -> None:
    page.heading("The search")
    page.figure(
        _search(selection),
        "The search's own scores, with a star on the selection. The top ones are partly luck, so they are not to be "
        "quoted, and evidence is dropped only where it is shown not to help.",
    )
    page.table(
        ["Best subsets", f"Mean {selection.metric}", "Spread", "Scores"],
        [
            (", ".join(each.groups), f"{each.mean:.3f}", f"{each.spread:.3f}", each.repeats)
            for each in selection.subsets[:MOST_SUBSETS]
        ],
    )


def _verdict(selection: Selection, auc: Estimate, curves: Curves) -> tuple[str, list[str]]:
    count = sum(each.occurrences for each in selection.holdouts)
    rival = selection.rivals[selection.best_rival]
    tone = "bad" if auc.low <= 0.5 else "doubtful" if auc.low < 0.7 else "good"
    held = curves.against_all.captured(0.1)
    headline = f"On ground that it never saw, the best 10% of the map held {held:.0%} of the deposits."
    if tone == "bad":
        headline = "On ground that it never saw, this map cannot be told from a guess. Do not act on it alone."
    dropped = [group for group in selection.candidates if group not in selection.groups]
    chosen = f"It uses {_listed(selection.groups)}" + (
        f", and leaves out {_listed(dropped)}." if dropped else ": all the evidence."
    )
    words = {BETTER: "did better than", WORSE: "did worse than", UNDECIDED: "could not be told apart from"}
    title = rival_title(selection.best_rival)
    against = f"It {words[rival.verdict]} the best of the usual methods, {title} ({rival.score.value:.2f})"
    against += f", and {words[selection.verdict]} keeping every layer ({selection.holdout_auc_all:.2f})."
    sure = f"Its AUC there was {auc.value:.2f}, where a guess gets 0.5. With {count:.0f} deposits to test on, "
    sure += f"the true figure is likely between {auc.low:.2f} and {auc.high:.2f}."
    return tone, [headline, chosen, sure, against]


def _listed(names: Sequence[str]) -> str:
    names = [*names[:12], f"{len(names) - 12} more"] if len(names) > 13 else names
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _by_fold(scores: Floats, labels: Labels) -> Floats:
    ranks = np.full(scores.shape, np.nan, np.float32)
    for fold in labels.fold_numbers:
        if (own := (labels.folds == fold) & ~np.isnan(scores)).any():
            ranks[own] = percentiles(scores[own], scores[own][:: own.sum() // 5000 + 1])
    return ranks


def _curves(scores: Floats, labels: Labels) -> Curves:
    """Each deposit is ranked within its own fold, as in the holdout's AUC."""
    against_all, against_barren, own_scores = [], [], []
    for fold in labels.fold_numbers:
        if (ground := (labels.folds == fold) & ~np.isnan(scores)).any():
            sites = labels.sites.where(ground[labels.sites.cells])
            own_scores.append(own := scores[sites.cells])
            against_all.append(Standing.among(own, sites.shares, [scores[ground]]))
            against_barren.append(Standing.among(own, sites.shares, [scores[ground & (labels.classes == NEGATIVE)]]))
    sample = scores[~np.isnan(scores)][:: scores.size // 100_000 + 1]
    return Curves(Standing.joined(against_all), Standing.joined(against_barren), np.concatenate(own_scores), sample)


def _search(selection: Selection) -> Figure:
    figure, (subsets, steps) = panels(1, 2, 3.2)
    sizes, means = np.array([(len(each.groups), each.mean) for each in selection.subsets]).T
    chosen = [each.groups == selection.groups for each in selection.subsets]
    subsets.plot(sizes, means, ".", color=BLUE, alpha=0.5)
    subsets.plot(sizes[chosen], means[chosen], "*", color=ORANGE, markersize=14)
    subsets.xaxis.get_major_locator().set_params(integer=True)
    label(subsets, "Scores by subset", "Candidates in the subset", f"Mean {selection.metric}")
    steps.plot(selection.history, ".", color=GREY, markersize=3)
    steps.plot(np.maximum.accumulate(selection.history), color=BLUE)
    label(steps, "Progress, and the best so far", "Subsets scored", selection.metric)
    return figure
