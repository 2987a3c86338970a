"""The curves by which a map is judged. All are drawn from the same ranks as its AUC."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize

from ..engine.decisions.success_rate import TOP_SHARES, Standing
from .figures import BLUE, GREY, ORANGE, label, panels, plain
from .page import Page

AREAS = np.unique(np.r_[np.linspace(0, 0.05, 51), np.linspace(0.05, 1, 191)].round(3))
RIVAL_COLOURS = (ORANGE, "#2c7a4b", "#8e5ea2", "#8c564b", "#17a2b8", "#c2185b", "#6b6b00")


def add_curves(page: Page, standings: dict[str, Standing], against_barren: Standing, ground: str = "area") -> None:
    """The first standing is the map's own. `against_barren` ranks it against ground that has no deposit."""
    area = crossing(next(iter(standings.values())))
    page.figure(
        curves_figure(standings, against_barren, ground),
        "How soon the deposits are found when the ground is searched from the best down. The prediction-area curves "
        f"cross where {1 - area:.0%} of the deposits lie in the best {area:.0%} of the {ground}.",
    )
    rows = [[name, *(f"{each.captured(top):.0%}" for top in TOP_SHARES)] for name, each in standings.items()]
    page.table(["Deposits found in", *(f"The best {top:.0%} of the {ground}" for top in TOP_SHARES)], rows)


def crossing(standing: Standing) -> float:
    """The best share of the area that leaves out as large a share of the deposits."""
    return float(optimize.brentq(lambda area: standing.captured(area) + area - 1, -1e-9, 1 + 1e-9))


def curves_figure(standings: dict[str, Standing], against_barren: Standing, ground: str) -> Figure:
    figure, (success, both, roc) = panels(1, 3, 3.1 + 0.2 * (len(standings) // 3 + 1))
    (name, own), *rivals = standings.items()
    success.plot(100 * AREAS, _captured(own), color=BLUE, linewidth=2, zorder=3, label=plain(name))
    for (title, rival), colour in zip(rivals, cycle(RIVAL_COLOURS)):
        success.plot(100 * AREAS, _captured(rival), color=colour, linewidth=0.9, label=plain(title))
    roc.plot(100 * AREAS, _captured(against_barren), color=BLUE)
    for axes in (roc, success):
        axes.plot([0, 100], [0, 100], color=GREY, linewidth=0.8, linestyle="--", label="A guess")
    figure.legend(*success.get_legend_handles_labels(), fontsize=8, frameon=False, loc="outside lower center", ncols=3)
    label(success, "Success rate", f"Best share of the {ground}, %", "Deposits in it, %")
    label(roc, "ROC", "Ground without deposits flagged, %", "Deposits flagged, %")
    both.plot(100 * AREAS, _captured(own), color=BLUE, label="Deposits in it")
    both.plot(100 * AREAS, 100 * (1 - AREAS), color=GREY, label="Ground left out")
    both.legend(fontsize=8, frameon=False, loc="upper center", ncols=2, columnspacing=0.8, handlelength=1)
    both.set_ylim(-5, 116)
    label(both, "Prediction against area", f"Best share of the {ground}, %", "%")
    return figure


def _captured(standing: Standing) -> list[float]:
    return [100 * standing.captured(area) for area in AREAS]
