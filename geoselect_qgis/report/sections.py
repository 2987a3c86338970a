"""Vertical sections, with the ground and the nearby holes."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..engine import Progress
from ..engine.volumes.meshes import Volume, middles
from ..engine.volumes.sections import Holes, Section
from .figures import GREY, RED, WIDTH, as_map, panels, plain
from .page import Page
from .provenance import Provenance
from .slices import colour_scale, keyed_bar

MOST_NAMED_HOLES = 30


def write_sections(
    path: Path,
    sections: list[Section],
    volumes: list[Volume],
    holes: Holes | None,
    corridor: float,
    provenance: Provenance,
    progress: Progress,
) -> None:
    page = Page("Sections" if len(sections) > 1 else "Section")
    page.figure(_plan(sections, volumes[0], holes), "Where the sections run, over the first volume's extent.")
    for number, part in progress.each(range(len(sections))):
        section = sections[number]
        start, end = (f"{x:.0f}, {y:.0f}" for x, y in section.line.corners[[0, -1]])
        page.heading(f"Section {number + 1}, from {start} to {end}", new_page=number > 0)
        nearby = f" Samples within {corridor:g} of the line are projected onto it." if holes else ""
        for index, _ in part.each(range(len(volumes))):
            figure = _drawn(section, volumes[index], section.cuts[index], holes, corridor)
            page.figure(figure, f"{volumes[index].name}. The brown line is the ground.{nearby}")
    page.write(path, provenance, {})


def _plan(sections: list[Section], volume: Volume, holes: Holes | None) -> Figure:
    figure, (axes,) = panels(1, 1, 3.2)
    axes.fill(volume.mesh.x[[0, -1, -1, 0]], volume.mesh.y[[0, 0, -1, -1]], color="#eef1f4")
    if holes:
        axes.plot(*holes.places[:, :2].T, ".", color=GREY, markersize=1.5)
    for number, section in enumerate(sections, 1):
        axes.plot(*section.line.corners.T, color=RED)
        axes.annotate(str(number), section.line.corners[0], color=RED, weight="bold", ha="right", va="bottom")
    as_map(axes, "")
    return figure


def _drawn(section: Section, volume: Volume, cut: np.ndarray, holes: Holes | None, corridor: float) -> Figure:
    length, height = section.distances[-1], np.ptp(section.elevations)
    stretch = max(1, int(0.25 * length / height))
    tallness = np.clip(0.78 * WIDTH * stretch * height / length, 1.8, 6) + 1.1 + 0.5 * bool(holes and holes.field)
    figure, (axes,) = panels(1, 1, tallness)
    look = colour_scale(cut, volume.classes)
    image = axes.pcolormesh(section.distances, section.elevations, cut, **look)
    keyed_bar(figure, image, axes, volume.name, volume.classes)
    axes.plot(middles(section.distances), section.ground, color="#6b4a2b", linewidth=1.3)
    for bend in section.line.bends[1:-1] if len(section.line.bends) < 12 else ():
        axes.axvline(bend, color=GREY, linewidth=0.8, linestyle="--")
    if holes:
        _add_holes(figure, axes, section, holes, corridor)
    axes.set(xlim=(0, length), ylim=(section.elevations[-1], section.elevations[0] + 0.12 * height), aspect=stretch)
    axes.set_xlabel("Distance along the line" + f". Heights × {stretch}" * (stretch > 1), fontsize=9)
    axes.set_ylabel("Elevation", fontsize=9)
    return figure


def _add_holes(figure: Figure, axes: Any, section: Section, holes: Holes, corridor: float) -> None:
    along, off = section.line.project(holes.places)
    near = (off <= corridor) & (along > 0) & (along < section.distances[-1]) & ~np.isnan(holes.places[:, 2])
    along, heights, names, values = along[near], holes.places[near, 2], holes.names[near], holes.values[near]
    axes.scatter(along, heights, s=26 if holes.field else 4, color="black", linewidths=0, zorder=3)
    if not np.isnan(values).all():
        look = colour_scale(holes.values, holes.classes, "plasma")
        dots = axes.scatter(along, heights, s=12, c=values, linewidths=0, zorder=4, **look)
        keyed_bar(figure, dots, axes, f"{holes.field} in the holes", holes.classes, location="bottom", aspect=50)
    for name in np.unique(names) if len(set(names)) <= MOST_NAMED_HOLES else ():
        top = np.where(names == name, heights, -np.inf).argmax()
        backing = {"facecolor": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0}
        place = along[top], heights[top]
        axes.annotate(
            plain(name), place, (0, 5), textcoords="offset points", size=6, ha="center", bbox=backing, zorder=5
        )
