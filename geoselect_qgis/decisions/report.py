"""The printable sheet of each target, and the report on any map's score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..core.arrays import Floats, Mask, Window, percentiles
from ..core.layers import group_members
from ..core.progress import Progress
from ..evidence.stack import Stack
from ..files.grid import Grid, spatial_reference
from ..files.rasters import even_sample
from ..prospectivity.report import add_curves
from ..prospectivity.scoring import Standing
from ..report.maps import HALO, Picture, draw_map, maps
from ..report.page import Page, panels, plain
from ..report.text import Provenance, readable

NOTICEABLE = 0.05  # of the greatest effect at a target
MOST_NAMED = 8  # deposits in a close-up

LEAST_CLASS = 0.05  # of a target
MOST_LAYERS = 3  # that are shown of a group


def write_evaluation_report(
    path: Path,
    name: str,
    verdict: Sequence[str],
    curves: tuple[Standing, Standing],
    picture: Picture,
    deposits: Floats,
    provenance: Provenance,
) -> None:
    """`curves` has the occurrences' standing against all the ground, and against that without any."""
    page = Page(f"How well {name} ranks the occurrences")
    page.verdict("doubtful", verdict)
    caption = "The map, coloured by its ranking of the ground. Circles are the occurrences."
    page.figure(maps([picture], deposits), caption)
    page.heading("Curves")
    add_curves(page, {"This map": curves[0]}, curves[1])
    page.write(path, provenance, {})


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


class TargetEvidence:
    def __init__(self, stack: Stack, progress: Progress) -> None:
        """The stack is on the map's grid."""
        self._stack = stack
        self._bands = stack.bands(stack.layers)
        sample = even_sample(stack, self._bands, progress)
        self._ground = [np.sort(layer[~np.isnan(layer)]) for layer in sample]

    def groups_at(self, window: Window, cells: Mask) -> list[GroupAtTarget]:
        """Values are the medians over the target's cells."""
        values = self._stack.read(self._bands, window)[:, cells]
        groups = []
        for group, members in group_members(self._stack.layers).items():
            covered = float((~np.isnan(values[members])).any(0).mean())
            layers = self._most_unusual(members, values)
            groups.append(GroupAtTarget(group, None, covered, layers))
        return groups

    def _most_unusual(self, members: Sequence[int], values: Floats) -> list[LayerAtTarget]:
        found = []
        for index in members:
            own = values[index][~np.isnan(values[index])]
            ground = self._ground[index]
            if not (len(own) and len(ground)):
                continue
            name = self._stack.layers[index].name
            if "=" in name and ground[0] >= 0 and ground[-1] <= 1:
                if own.mean() >= LEAST_CLASS:
                    found.append(
                        (1 + own.mean(), LayerAtTarget(name, float(own.mean()), "", float(ground.mean()), True))
                    )
            else:
                median = np.median(own, keepdims=True)
                rank = float(percentiles(median, ground)[0])
                unit = self._stack.band(self._bands[index]).GetUnitType()
                found.append((abs(rank - 0.5), LayerAtTarget(name, float(median[0]), unit, rank, False)))
        return [layer for _, layer in sorted(found, key=lambda each: -each[0])[:MOST_LAYERS]]
