"""The look that all figures share. They use no pyplot, whose state belongs to the whole process."""

from typing import Any

from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

BLUE, ORANGE, GREY, RED = "#1f5c99", "#d9822b", "#98a2ad", "#b3261e"
WIDTH = 9.0  # inches


def plain(text: str) -> str:
    """A user's words, which matplotlib would read as mathematics between dollar signs."""
    return (text if len(text) <= 40 else text[:39] + "…").replace("$", r"\$")


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(WIDTH, height), dpi=110, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).ravel())
    for each in axes:
        each.tick_params(labelsize=8)
        if each.name != "polar":
            each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label(axes: Any, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(plain(title), fontsize=10)
    axes.set_xlabel(plain(x), fontsize=9)
    axes.set_ylabel(plain(y), fontsize=9)


def as_map(axes: Any, title: str) -> None:
    """Equal scales, and coordinates written in full."""
    axes.set_aspect("equal")
    axes.set_title(plain(title), fontsize=10)
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.tick_params(labelsize=7)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_locator(MaxNLocator(4))


def colour_bar(figure: Figure, image: Any, axes: Any, title: str, **options: Any) -> Any:
    bar = figure.colorbar(image, ax=axes, shrink=0.8, **options)
    if isinstance(image.norm, LogNorm) and image.norm.vmax < 300 * image.norm.vmin:
        bar.set_ticks(LogLocator(subs=(1, 2, 5)))
        bar.formatter = StrMethodFormatter("{x:g}")
        bar.minorticks_off()
    bar.set_label(plain(title), fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return bar
