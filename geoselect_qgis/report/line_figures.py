"""Figures along DC and IP lines: the inverted section, and pseudosections of the readings."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..engine.arrays import Floats, Ints
from ..engine.inversion.electrodes import numbered, pseudo_depths, spacing_of
from ..engine.inversion.lines import Trace, lines_among
from ..engine.inversion.results import Inverted, Section
from ..engine.inversion.surveys import Survey
from .figures import WIDTH, colour_bar, label, panels
from .page import Page
from .slices import colour_scale

MOST_PSEUDOSECTIONS = 12


def section_figure(section: Section, survey: Survey, colours: str, logarithmic: bool, faintest: float = 0) -> Figure:
    """Of its model. Cells whose sensitivity is under `faintest` are pale."""
    mesh, cut = section.model.mesh, section.model.values[:, 0]
    stretch = max(1, int(0.22 * np.ptp(mesh.x) / np.ptp(mesh.z)))
    height = float(np.clip(0.8 * WIDTH * stretch * np.ptp(mesh.z) / np.ptp(mesh.x), 1.5, 5))
    figure, (axes,) = panels(1, 1, height + 0.9)
    faint = section.sensitivity.values[:, 0] < faintest
    image = axes.pcolormesh(mesh.x, mesh.z, cut, **colour_scale(cut[~faint], {}, colours, logarithmic))
    axes.pcolormesh(mesh.x, mesh.z, np.where(faint, 0, np.nan), cmap="Greys", vmin=0, vmax=1, alpha=0.6)
    electrodes = numbered(survey)[0]
    axes.plot(section.trace.stations(electrodes), electrodes[:, 2], "k|", markersize=4)
    axes.set(xlim=mesh.x[[0, -1]], aspect=stretch)
    axes.ticklabel_format(useOffset=False, style="plain")
    label(axes, "", "Station" + f". Heights × {stretch}" * (stretch > 1), "Elevation")
    colour_bar(figure, image, axes, section.model.name)
    return figure


def fit_views(
    result: Inverted, observed: Floats, predicted: Floats, colours: str | None = None
) -> list[tuple[str, Floats, dict[str, Any]]]:
    """The title, values and colour scale of the three panels that show a fit. Wild readings stretch no scale."""
    low, high = np.nanquantile(observed[~result.fit.wild], [0.01, 0.99])
    shared = {"vmin": low, "vmax": high, "cmap": colours}
    reach = 3 * result.error_factor
    return [
        ("Observed", observed, shared),
        ("Predicted", predicted, shared),
        ("Residual", result.residuals, {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}),
    ]


def add_pseudosections(page: Page, result: Inverted, observed: Floats, predicted: Floats, unit: str) -> bool:
    """One figure for each line. Returns whether those show nearly all the readings."""
    places = result.survey.places
    if result.section:
        lines: list[tuple[Trace, Ints]] = [(result.section.trace, np.arange(len(places)))]
    else:
        lines = lines_among(places, spacing_of(numbered(result.survey)[0]))[:MOST_PSEUDOSECTIONS]
    for trace, rows in lines:
        stations = trace.stations(places[rows])
        start, end = (f"{x:.0f}, {y:.0f}" for x, y in trace.at(np.array([stations.min(), stations.max()])))
        page.figure(
            _pseudosections(result, trace, rows, observed, predicted, unit),
            f"Pseudosections of the line from {start} to {end}. Each reading is drawn at the depth above which half "
            "of it comes from, and wild ones are crossed. Residuals should look like noise.",
        )
    return sum(len(rows) for _, rows in lines) >= 0.9 * len(places)


def _pseudosections(
    result: Inverted, trace: Trace, rows: Ints, observed: Floats, predicted: Floats, unit: str
) -> Figure:
    figure, axes = panels(3, 1, 5.2, sharex=True)
    places, wild = result.survey.places[rows], result.fit.wild[rows]
    x, depths = trace.stations(places).mean(1), pseudo_depths(places)
    views = fit_views(result, observed, predicted, "Spectral" if "ohm" in unit else "viridis")
    size = np.clip(22_000 / len(rows), 6, 130)
    images = []
    for each, (title, values, colours) in zip(axes, views, strict=True):
        images.append(each.scatter(x, depths, size, values[rows], marker="s", linewidths=0, **colours))
        each.plot(x[wild], depths[wild], "kx", markersize=5)
        each.set_ylim(1.12 * depths.max(), 0)
        each.ticklabel_format(useOffset=False, style="plain")
        label(each, title, "Station" if title == "Residual" else "", "Depth")
    colour_bar(figure, images[0], axes[:2], unit)
    colour_bar(figure, images[2], axes[2], "Standard deviations", aspect=10)
    return figure
