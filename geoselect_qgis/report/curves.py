"""The curves by which a map is judged."""

import numpy as np

from ..engine.decisions.success_rate import TOP_SHARES, Curves
from .figures import BLUE, GREY, ORANGE, label, panels
from .page import Page

AREAS = np.r_[0, np.geomspace(0.001, 0.05, 30), np.linspace(0.055, 1, 120)]


def add_curves(page: Page, curves: dict[str, Curves]) -> None:
    """The first is the map's own, and a second is drawn beside it."""
    figure, (roc, success, both) = panels(1, 3, 3.2)
    for (name, each), colour in zip(reversed(curves.items()), (ORANGE, BLUE)[-len(curves) :], strict=True):
        for axes, standing in ((roc, each.against_barren), (success, each.against_all)):
            axes.plot(100 * AREAS, [100 * standing.captured(area) for area in AREAS], color=colour, label=name)
    for axes in (roc, success):
        axes.plot([0, 100], [0, 100], color=GREY, linewidth=0.8, label="Chance")
    success.legend(fontsize=8, frameon=False, loc="lower right")
    label(roc, "ROC", "Other ground flagged, %", "Deposits flagged, %")
    label(success, "Success rate", "Best share of the area, %", "Deposits in it, %")
    own = next(iter(curves.values()))
    ground = np.sort(own.ground_scores)
    thresholds = np.quantile(own.ground_scores, 1 - AREAS[1:])
    captured = np.array([np.average(own.site_scores >= each, weights=own.against_all.shares) for each in thresholds])
    rest = np.asarray(ground.searchsorted(thresholds)) / len(ground)
    both.plot(thresholds, 100 * captured, color=BLUE, label="Deposits above")
    both.plot(thresholds, 100 * rest, color=GREY, label="Area below")
    both.legend(fontsize=8, frameon=False, loc="upper center", ncols=2, columnspacing=0.8, handlelength=1)
    both.set_ylim(-5, 116)
    label(both, "Prediction against area", "Score", "%")
    crossing = int(np.abs(captured - rest).argmin())
    page.figure(
        figure,
        "How soon the deposits are found when the ground is searched from the best down. The prediction-area curves "
        f"cross where {captured[crossing]:.0%} of the deposits lie in {1 - rest[crossing]:.0%} of the area.",
    )
    rows = [[name, *(f"{each.against_all.captured(top):.0%}" for top in TOP_SHARES)] for name, each in curves.items()]
    page.table(["Deposits found in", *(f"The best {top:.0%} of the area" for top in TOP_SHARES)], rows)
