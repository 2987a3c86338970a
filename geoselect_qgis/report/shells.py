"""The report of the bodies above a cut-off."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from ..engine.arrays import Floats
from ..engine.volumes.shells import Surface
from ..engine.volumes.tonnage import Blocks
from .colours import CLASS_COLOURS
from .figures import BLUE, GREY, ORANGE, as_map, label, panels
from .numbers import readable
from .page import Page
from .provenance import Provenance

LISTED = 25
MOST_FACES = 150_000  # that are drawn
CURVE_CELLS = 100_000


def write_shells_report(
    path: Path,
    name: str,
    summary: list[str],
    blocks: Blocks,
    cutoff: float,
    columns: Mapping[str, Sequence[Any]],
    surfaces: list[Surface],
    holes: Floats | None,
    provenance: Provenance,
) -> None:
    page = Page(f"Shells of {name} above {cutoff:g}")
    page.verdict("doubtful", summary)
    if surfaces:
        page.heading("The bodies")
        drill = np.column_stack([columns[f"drill_{axis}"] for axis in "xyz"])[:LISTED]
        page.figure(_views(surfaces, drill, holes), "From above and from the south. Each rank marks where to drill.")
        titles = {"tonnes": "Tonnes", "mean_grade": "Mean grade", "exp_tonnes": "Of which expected to pass"}
        titles |= {"depth_m": "Depth, m", "to_hole_m": "Nearest hole, m"}
        shown = {key: title for key, title in titles.items() if columns[key][0] is not None}
        rows = [
            [rank, *(_figure(columns[key][rank - 1]) for key in shown), ", ".join(f"{each:.0f}" for each in place)]
            for rank, place in enumerate(drill, 1)
        ]
        page.table(["Rank", *shown.values(), "Drill at x, y, z"], rows)
    page.heading("Grade and tonnage")
    page.figure(
        _curves(blocks.thinned(CURVE_CELLS), cutoff),
        "The tonnes above each cut-off, and their mean grade. An estimate is smoother than the rock, so it shows too "
        "few tonnes above a high cut-off and too many above a low one.",
    )
    page.write(path, provenance, {})


def _figure(value: float) -> str:
    return readable(float(f"{value:.3g}"))


def _views(surfaces: list[Surface], drill: Floats, holes: Floats | None) -> Figure:
    drawn = max(1, int(np.searchsorted(np.cumsum([len(each.faces) for each in surfaces]), MOST_FACES)))
    triangles = np.concatenate([each.triangles for each in surfaces[:drawn]])
    owners = np.repeat(np.arange(len(surfaces))[:drawn], [len(each.faces) for each in surfaces[:drawn]])
    colours = np.array([to_rgb(each) for each in CLASS_COLOURS])[owners % len(CLASS_COLOURS)]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-30)
    lit = colours * (0.7 + 0.3 * normals @ np.array([-0.4, -0.4, 0.82]))[:, None].clip(0, 1)
    extent = np.ptp(triangles.reshape(-1, 3), axis=0)
    figure, axes = panels(2, 1, 7.5, height_ratios=[1, float(np.clip(extent[2] / extent[1], 0.35, 1))])
    for panel, up, viewer, title in zip(axes, (1, 2), ([0, 0, 1], [0, -1, 0]), ("Plan", "Looking north"), strict=True):
        facing = np.flatnonzero(normals @ viewer > 0)
        facing = facing[np.argsort(triangles[facing].mean(1) @ viewer)]
        panel.add_collection(PolyCollection(triangles[facing][..., [0, up]], facecolors=lit[facing], antialiased=False))
        if holes is not None:
            panel.plot(holes[:, 0], holes[:, up], ".", color="black", markersize=0.6)
        for rank, place in enumerate(drill[:10], 1):
            backing = {"boxstyle": "circle", "facecolor": "white", "pad": 0.2}
            panel.annotate(str(rank), place[[0, up]], size=7, ha="center", va="center", bbox=backing)
        panel.autoscale_view()
        as_map(panel, title)
    return figure


def _curves(blocks: Blocks, cutoff: float) -> Figure:
    low, high = np.quantile(blocks.grades, [0.01, 0.999])
    cutoffs = np.linspace(min(low, cutoff), max(high, cutoff + 0.2 * abs(cutoff)), 30)
    curves = [("As estimated", BLUE, blocks.above)]
    if blocks.deviations is not None:
        curves.append(("Expected", ORANGE, blocks.expected_above))
    figure, (tonnage, grade) = panels(1, 2, 3.3)
    for name, colour, above in curves:
        tonnes, means = np.array([above(each) for each in cutoffs]).T
        tonnage.plot(cutoffs, np.where(tonnes > 0, tonnes / 1e6, np.nan), color=colour, label=name)
        grade.plot(cutoffs, means, color=colour)
    for panel, title in ((tonnage, "Million tonnes"), (grade, "Mean grade")):
        panel.axvline(cutoff, color=GREY, linestyle="--", linewidth=0.8)
        label(panel, "", "Cut-off", title)
    tonnage.set_yscale("log")
    tonnage.legend(fontsize=8, frameon=False)
    return figure
