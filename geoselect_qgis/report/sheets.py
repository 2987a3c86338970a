"""A printable sheet for each target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..engine import Progress
from ..engine.arrays import Floats, Mask
from ..files.rasters.grid import Grid, spatial_reference
from .figures import panels, plain
from .maps import HALO, Picture, draw_map, maps
from .numbers import readable
from .page import Page
from .provenance import Provenance

NOTICEABLE = 0.05  # of the greatest effect at a target
MOST_NAMED = 8  # deposits in a close-up


class LayerAtTarget(NamedTuple):
    name: str
    value: float  # for a class, its share of the target
    unit: str
    rank: float  # the share of the map that is lower; for a class, its share of the map
    is_class: bool

    def in_words(self) -> str:
        if self.is_class:
            return f"{self.name.partition('=')[2]} {self.value:.0%} ({self.rank:.1%} of the map)"
        percentile = f"{100 * self.rank:.1f}" if min(self.rank, 1 - self.rank) < 0.01 else f"{100 * self.rank:.0f}"
        return f"{self.name} {readable(self.value, self.unit)}, percentile {percentile}"


class GroupAtTarget(NamedTuple):
    name: str
    effect: float | None  # on the score's logit, if the map uses the group and says
    covered: float  # the share of the target
    layers: Sequence[LayerAtTarget]


@dataclass(frozen=True)
class Sheet:
    row: dict[str, Any]  # of the targets' table
    close_up: Picture
    cells: Mask  # of the close-up
    groups: Sequence[GroupAtTarget]


@dataclass(frozen=True)
class Deposits:
    places: Floats  # rows of (x, y)
    names: Sequence[str]


def write_sheets(
    path: Path,
    overview: Picture,
    sheets: Sequence[Sheet],
    deposits: Deposits,
    notes: Sequence[str],
    provenance: Provenance,
    progress: Progress,
) -> None:
    page = Page(f"Targets from {overview.title}")
    page.verdict("doubtful", notes)
    figure = maps([overview], deposits.places)
    for sheet in sheets:
        place = (sheet.row["peak_x"], sheet.row["peak_y"])
        figure.axes[0].annotate(sheet.row["rank"], place, (3, 3), textcoords="offset points", size=7, path_effects=HALO)
        figure.axes[0].plot(*place, "k+", markersize=4)
    page.figure(figure, "The targets' peaks, by rank. Circles are known deposits.")
    rows = [
        [row["rank"], readable(row["peak"]), readable(row["area_km2"], "km²"), _nearest(row), row.get("drivers", "")]
        for row in (sheet.row for sheet in sheets)
    ]
    page.table(["Target", "Peak score", "Area", "Nearest known deposit", "Raised by"], rows)
    for sheet, _ in progress.each(sheets):
        page.heading(f"Target {sheet.row['rank']}", new_page=True)
        page.figure(
            _locator_and_close_up(overview, sheet, deposits), "Where it lies, and its outline. The cross is its peak."
        )
        page.table(["Where and how good", ""], _facts(sheet.row, overview.grid))
        _add_evidence(page, sheet.groups)
    page.write(path, provenance, {}, new_page=True)


def _nearest(row: dict[str, Any]) -> str:
    if "deposit_m" not in row:
        return ""
    metres = row["deposit_m"]
    distance = readable(metres / 1000, "km", 2) if metres >= 1000 else readable(metres, "m")
    return f"{row['deposit']}, " + (f"{distance} from its edge" if metres else "inside it")


def _facts(row: dict[str, Any], grid: Grid) -> list[tuple[str, str]]:
    facts = [(f"Peak, in {spatial_reference(grid.crs).GetName()}", f"X {row['peak_x']:,.10g}; Y {row['peak_y']:,.10g}")]
    if row["latitude"] is not None:
        north, east = "NS"[row["latitude"] < 0], "EW"[row["longitude"] < 0]
        facts.append(("Peak, in WGS 84", f"{abs(row['latitude']):.5f}° {north}, {abs(row['longitude']):.5f}° {east}"))
    score = f"{readable(row['peak'])} at its peak, {readable(row['mean'])} on average"
    if row.get("uncertainty") is not None:
        score += f", with an uncertainty of {readable(row['uncertainty'], figures=2)}"
    facts += [("Score", score), ("Area", readable(row["area_km2"], "km²"))]
    if row.get("applicability") is not None:
        facts.append(("Likeness to the training ground, from 0 to 1", f"{row['applicability']:.2f}"))
    return facts + [("Nearest known deposit", _nearest(row))] * ("deposit_m" in row)


def _add_evidence(page: Page, groups: Sequence[GroupAtTarget]) -> None:
    greatest = max((abs(group.effect or 0) for group in groups), default=0)

    def effect(group: GroupAtTarget) -> str:
        if group.effect is None:
            return "Not used" if greatest else ""
        if abs(group.effect) <= NOTICEABLE * greatest:
            return "Hardly any"
        return f"{'Raises' if group.effect > 0 else 'Lowers'} it, {group.effect:+.2f}"

    ordered = sorted(groups, key=lambda group: (group.effect is None, -(group.effect or 0)))
    rows = [[each.name, effect(each), "; ".join(map(LayerAtTarget.in_words, each.layers))] for each in ordered]
    if rows:
        page.table(["Evidence", "Effect on the score", "Its most unusual layers here"], rows)
    gaps = [f"{each.name} ({1 - each.covered:.0%} of the target)" for each in groups if each.covered < 0.995]
    if any(group.layers for group in groups):
        page.text(f"Missing here: {', '.join(gaps)}." if gaps else "Every survey covers this target.")


def _locator_and_close_up(overview: Picture, sheet: Sheet, deposits: Deposits) -> Figure:
    figure, (locator, close) = panels(1, 2, 3.9, width_ratios=(2, 3))
    grid = sheet.close_up.grid
    draw_map(locator, replace(overview, title="Locator"), np.empty((0, 2)), with_legend=False)
    frame = grid.to_map(grid.lattice(2))[[0, 1, 3, 2, 0]]
    locator.plot(*frame.T, color="black", linewidth=1.2, path_effects=HALO)
    draw_map(close, sheet.close_up, deposits.places)
    # Each cell becomes several, so that the contour follows its sides.
    fine = np.pad(np.kron(sheet.cells, np.ones((4, 4))), 1)
    x, y = grid.to_map((np.indices(fine.shape).reshape(2, -1).T - 0.5) / 4).T.reshape(2, *fine.shape)
    close.autoscale(False)
    close.contour(x, y, fine, [0.5], colors="black", linewidths=1.4).set(path_effects=HALO)
    close.plot(sheet.row["peak_x"], sheet.row["peak_y"], "+", color="white", markersize=9, markeredgewidth=1.6)
    cells = grid.to_cells(deposits.places)
    shown = np.flatnonzero(((cells > 0) & (cells < grid.shape)).all(1))
    named = {deposits.names[index]: deposits.places[index] for index in shown.tolist()}
    for name, place in named.items() if len(named) <= MOST_NAMED else ():
        close.annotate(plain(name), place, (4, 3), textcoords="offset points", size=7, path_effects=HALO, clip_on=True)
    return figure
