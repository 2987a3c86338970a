"""The report of a search for evidence, and of the map that it led to."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..engine.arrays import Floats
from ..engine.decisions.success_rate import Standing
from ..engine.maps.hidden_ground import cells_to_beat, mapped_folds, ranks_by_fold, standing_on
from ..engine.maps.jobs import Searched
from ..engine.maps.labelling.labels import NEGATIVE, UNLABELLED, Labels
from ..engine.maps.selection.findings import Selection, rival_title
from ..engine.search.estimates import Estimate
from ..files.rasters.grid import Grid
from .curves import add_curves
from .figures import BLUE, GREY, ORANGE, label, panels
from .headline import headline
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
    page.verdict(*headline(selection, found.standings.get("selected"), labels.records))
    if delivered:
        page.figure(
            maps(delivered, deposits),
            "The delivered maps. Circles are the known deposits, which these were trained on, so a good match here "
            "proves nothing. Prospectivity ranks ground, and is not the chance of a deposit.",
        )
    if selection.auc:
        add_survey_value(page, selection)
        _add_scores(page, selection, selection.auc)
        ground = "searched ground" if selection.as_searched else "area"
        add_curves(page, _titled_standings(found), _against_barren(found.held_out[0], labels), ground)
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
    if selection.as_searched:
        page.text("The random places are drawn as the search was made, so finding searched ground earns nothing.")
    rows: list[tuple[object, ...]] = [("This procedure", auc, Interval(auc, 0.3, 1, 0.5), "", "")]
    others = {_title(name): rival for name, rival in selection.rivals.items()}
    others |= {f"The map '{name}'": other for name, other in selection.compared.items()}
    for title, other in others.items():
        rows.append((title, other.score, Interval(other.score, 0.3, 1, 0.5), other.lead, other.verdict.capitalize()))
    page.table(["Method", "AUC, with its 95 % interval", "Against a guess", "Lead over it", "This procedure is"], rows)
    if selection.compared:
        page.text(
            "Another map is scored on the same folds and deposits, and its lead is on the ground that both cover. "
            "If it was made from these deposits, they were not hidden from it, and its score is flattered."
        )


def _add_folds(page: Page, found: Searched, labels: Labels, grid: Grid) -> None:
    deposits = grid.to_map(labels.sites.positions)
    bands = {"Selected": found.held_out[0], "All layers": found.held_out[1]}
    hidden = [Picture(name, ranks_by_fold(scores, labels), grid) for name, scores in bands.items()]
    page.figure(
        maps(hidden, deposits),
        "Selected against all layers. Each fold is drawn as it was predicted while hidden, and ranked within itself.",
    )
    folds = np.where(labels.folds == UNLABELLED, np.nan, labels.folds)
    page.figure(
        maps([Picture("Folds", folds, grid, "folds", labels.gaps())], deposits),
        "The folds. A grey gap is scored with its own fold, and is not trained on while the next is hidden. Ground "
        "with no number is only trained on.",
    )
    page.table(
        ["Fold", "Cells with deposits", "Chosen without it", "AUC", "With all layers"],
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


def _titled_standings(found: Searched) -> dict[str, Standing]:
    own = {"This procedure" if name == "selected" else _title(name): each for name, each in found.standings.items()}
    return own | {f"The map '{name}'": each for name, each in found.other_maps.items()}


def _title(rival: str) -> str:
    return rival_title(rival).capitalize()


def _against_barren(scores: Floats, labels: Labels) -> Standing:
    return Standing.joined(
        [
            standing_on(scores, sites, cells_to_beat(labels, ground & (labels.classes == NEGATIVE)))
            for ground, sites in mapped_folds(labels, ~np.isnan(scores))
        ]
    )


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
