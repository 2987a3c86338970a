"""A report as one HTML file that holds its own styles and figures, and the look that all those figures share.

Every text is escaped here, and nowhere else. The page's content security policy forbids scripts and the network.
Figures are made without pyplot, whose state belongs to the whole process.
"""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

from .. import __version__
from ..core.arrays import Floats, Ints
from ..core.errors import reported_as
from ..hosting import packages
from ..search.statistics import Estimate
from .text import Provenance

BLUE, ORANGE, GREY, RED = "#1f5c99", "#d9822b", "#98a2ad", "#b3261e"
WIDTH = 9.0  # inches

_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#1d2530;max-width:60rem;margin:2rem auto;padding:0 1.2rem}
h1{font-size:1.7rem;margin:0 0 .8rem}h2{font-size:1.2rem;margin:2rem 0 .4rem;border-bottom:1px solid #ccd3db}
h1,td,p,pre,li{overflow-wrap:anywhere}
.verdict{border-left:6px solid;padding:.5rem 1.1rem;background:#f4f6f8}.verdict p{margin:.4rem 0}
.verdict p:first-child{font-size:1.15rem;font-weight:600}
.good{border-color:#2c7a4b}.doubtful{border-color:#c98a12}.bad{border-color:#b3261e}
table{border-collapse:collapse;margin:.7rem 0;width:100%;font-variant-numeric:tabular-nums}
th,td{text-align:left;padding:.25rem .9rem .25rem 0;border-bottom:1px solid #e4e8ec;vertical-align:top}
th{font-size:.85rem;color:#55606d}td:first-child{min-width:5rem}.short{white-space:nowrap}
figure{margin:1rem 0}img{max-width:100%;display:block;margin:auto}figcaption{font-size:.87rem;color:#55606d}
pre{white-space:pre-wrap;background:#f4f6f8;padding:.7rem;font-size:.82rem}
svg{display:block}img.small{max-width:none;margin:0}h2.sheet{break-before:page}
@page{margin:16mm}
@media print{body{margin:0;max-width:none;font-size:11pt}figure,tr,.verdict{break-inside:avoid}h2{break-after:avoid}
table,h2.sheet~p{font-size:8.5pt;line-height:1.3}th{font-size:8pt}h2.sheet{margin-top:0}}
"""


def plain(text: str) -> str:
    """Make a user's words safe for a figure: shorten them, and keep matplotlib from reading $ as mathematics."""
    return (text if len(text) <= 40 else text[:39] + "…").replace("$", r"\$")


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Any]]:
    """Return a page-wide figure that is `height` inches tall, and its axes row by row. `options` go to `subplots`."""
    figure = Figure(figsize=(WIDTH, height), dpi=110, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).ravel())
    for each in axes:
        each.tick_params(labelsize=8)
        if each.name != "polar":
            each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label(axes: Any, title: str = "", x: str = "", y: str = "") -> None:
    """Set the title of some axes, and the labels of their x and y axes."""
    axes.set_title(plain(title), fontsize=10)
    axes.set_xlabel(plain(x), fontsize=9)
    axes.set_ylabel(plain(y), fontsize=9)


def as_map(axes: Any, title: str) -> None:
    """Give some axes a title, equal scales, and coordinates that are written in full."""
    axes.set_aspect("equal")
    axes.set_title(plain(title), fontsize=10)
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.tick_params(labelsize=7)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_locator(MaxNLocator(4))


def colour_bar(figure: Figure, image: Any, axes: Any, title: str, **options: Any) -> Any:
    """Add a colour bar for `image` beside `axes`, and return it. `options` go to matplotlib's `colorbar`."""
    bar = figure.colorbar(image, ax=axes, shrink=0.8, **options)
    if isinstance(image.norm, LogNorm) and image.norm.vmax < 300 * image.norm.vmin:
        bar.set_ticks(LogLocator(subs=(1, 2, 5)))
        bar.formatter = StrMethodFormatter("{x:g}")
        bar.minorticks_off()
    bar.set_label(plain(title), fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return bar


@dataclass(frozen=True)
class Interval:
    """A table's cell: an estimate and its interval, on a scale from `lowest` to `highest`, with a tick at `mark`."""

    estimate: Estimate
    lowest: float
    highest: float
    mark: float

    def html(self) -> str:
        """Draw it as inline SVG."""
        low, value, high, mark = (
            5 + 150 * min(1.0, max(0.0, (each - self.lowest) / (self.highest - self.lowest)))
            for each in (self.estimate.low, self.estimate.value, self.estimate.high, self.mark)
        )
        return (
            f'<svg width="160" height="22" aria-hidden="true"><path d="M{mark:.0f} 0v22" stroke="#98a2ad"/>'
            f'<path d="M{low:.1f} 11H{high:.1f}" stroke="#8db3d6" stroke-width="5"/>'
            f'<circle cx="{value:.1f}" cy="11" r="4" fill="#1f5c99"/></svg>'
        )


@dataclass(frozen=True)
class Bars:
    """A table's cell: a bar chart of shares that add up to one, with a line where they would be equal."""

    shares: Sequence[float]

    def html(self) -> str:
        """Draw it as inline SVG."""
        bars = "".join(f"M{8 + 14 * n} 62v{-60 * share:.1f}" for n, share in enumerate(self.shares))
        even = f'<path d="M0 {62 - 60 / len(self.shares):.1f}h{14 * len(self.shares) + 2}" stroke="#55606d"/>'
        drawn = f'<path d="{bars}" stroke="#8db3d6" stroke-width="11"/>{even}'
        return f'<svg width="76" height="64" aria-hidden="true">{drawn}</svg>'


@dataclass(frozen=True)
class Thumbnail:
    """A table's cell: a small map of (row, column) values from 0 to 1, with `dots` at rows of (row, column)."""

    values: Floats
    dots: Ints

    def html(self) -> str:
        """Draw it as an embedded PNG."""
        pixels = colormaps["viridis"](self.values, bytes=True)
        for step in np.ndindex(2, 2):
            pixels[tuple((self.dots - step).clip(min=0).T)] = (255, 40, 40, 255)
        picture = io.BytesIO()
        imsave(picture, pixels, format="png", metadata={"Software": None})
        return f'<img class="small" alt="" src="{_data_url(picture)}">'


class Page:
    """A report that is built from top to bottom, and then written once."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts = list[str]()

    def verdict(self, tone: str, lines: Iterable[str]) -> None:
        """Add a box of sentences, the first in bold. Its colour follows `tone`: "good", "doubtful" or "bad"."""
        self._parts.append(f'<div class="verdict {tone}">{"".join(f"<p>{escape(line)}</p>" for line in lines)}</div>')

    def heading(self, text: str, new_page: bool = False) -> None:
        """Add a section's heading. With `new_page`, it starts a page when printed."""
        self._parts.append(('<h2 class="sheet">' if new_page else "<h2>") + f"{escape(text)}</h2>")

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._parts.append(f"<p>{escape(text)}</p>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table.

        A cell may be an `Interval`, `Bars` or a `Thumbnail`, or a list of lines of which the first is a title. None is
        blank, and anything else is written as text.
        """

        def cell(value: object) -> str:
            if isinstance(value, Interval | Bars | Thumbnail):
                return f"<td>{value.html()}</td>"
            if isinstance(value, list):  # lines, of which the first is a title
                lines = "".join(f'<div class="short">{escape(line)}</div>' for line in value[1:])
                return f"<td><b>{escape(value[0])}</b>{lines}</td>"
            value = "" if value is None else value
            short = isinstance(value, Estimate) or len(str(value)) <= 16
            return ('<td class="short">' if short else "<td>") + f"{escape(str(value))}</td>"

        titles = "".join(f"<th>{escape(title)}</th>" for title in header)
        body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
        self._parts.append(f"<table><thead><tr>{titles}</tr></thead><tbody>{body}</tbody></table>")

    def figure(self, figure: Figure, caption: str) -> None:
        """Add a figure as an embedded PNG. The first sentence of its caption is its alternative text."""
        picture = io.BytesIO()
        figure.savefig(picture, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})
        words = escape(caption)
        image = f'<img alt="{words.partition(". ")[0]}" src="{_data_url(picture)}">'
        self._parts.append(f"<figure>{image}<figcaption>{words}</figcaption></figure>")

    def write(self, path: Path, provenance: Provenance, derived: Mapping[str, object], new_page: bool = False) -> None:
        """End the page with how to repeat the run, and write it. `derived` has settings that the run worked out."""
        self.heading("Inputs and settings", new_page)
        versions = {"GeoSelect": __version__, **packages.versions(), **provenance.versions}
        listed = ", ".join(f"{name} {version}" for name, version in versions.items())
        self.table(["Setting", "Value"], [*provenance.settings.items(), *derived.items(), ("Versions", listed)])
        if provenance.command:
            self.text("This command repeats the run:")
            self._parts.append(f"<pre>{escape(provenance.command)}</pre>")
        head = (
            f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">'
            '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
            f"<title>{self._title}</title><style>{_STYLE}</style>"
        )
        body = "\n".join([f"<h1>{self._title}</h1>", *self._parts])
        html = f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'
        with reported_as(f"'{path.name}' cannot be written"):
            path.write_text(html, "utf-8")


def _data_url(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
