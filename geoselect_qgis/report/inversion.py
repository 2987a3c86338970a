"""The report of an inversion: whether it fitted, where it did not, and what it found."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from ..engine.inversion.electrodes import geometric_factors
from ..engine.inversion.results import Inverted
from ..engine.volumes.meshes import OHM_METRES
from ..files.rasters.grid import metres_in
from .figures import BLUE, GREY, as_map, colour_bar, label, panels
from .line_figures import add_pseudosections, fit_views, section_figure
from .page import Page
from .provenance import Provenance
from .slices import slices

WELL_SEEN, BARELY_SEEN = 0.02, 0.002  # of the sensitivity at the surface
SMOOTH = "Many models fit the same readings. This is a smooth one: real bodies are smaller, sharper and stronger."
COMPACT = (
    "Many models fit the same readings. This is a compact one: the readings fix a body's contrast times its size, and "
    "hardly either alone, so its sharp edges and its peak are a choice."
)
ONE_LINE = (
    "One line cannot tell what lies under it from what lies beside it. The ground is taken not to change across it."
)


def write_inversion_report(path: Path, results: Sequence[Inverted], provenance: Provenance) -> None:
    page = Page(f"Inversion of {' and '.join(dict.fromkeys(result.survey.name for result in results))}")
    tone = "good" if all(each.reached for each in results) else "bad"
    findings = [words for each in results for words in (each.in_words(), each.wild_in_words()) if words]
    cautions = [COMPACT if results[0].fit.control.compact else SMOOTH, *[ONE_LINE] * bool(results[0].section)]
    page.verdict(tone, [*findings, *cautions])
    for result in results:
        page.heading(result.volume.name)
        _add_model(page, result)
        if result.survey.places.ndim == 2 or not add_pseudosections(page, result, *_comparable(result)):
            caption = (
                "The readings in plan. Residuals should look like noise: a pattern is something that the model lacks."
            )
            page.figure(
                _maps(result), caption + " Each is drawn at the middle of its array." * (result.survey.places.ndim == 3)
            )
        caption = "The fit. A misfit of one means that the readings are matched as well as their errors allow."
        page.figure(_fit(result), caption)
    page.heading("Sensitivity")
    first = results[0]
    page.figure(
        section_figure(first.section._replace(model=first.section.sensitivity), first.survey, "magma", True)
        if first.section
        else slices(first.sensitivity, strongest(first), colours="magma", logarithmic=True),
        "How much the readings respond to each cell, against a typical cell at the surface. Where this is very small, "
        "the model is the background that it started from.",
    )
    derived = {"Volume": first.volume.mesh.describe(), "Memory estimate": f"{first.memory / 1e9:.2f} GB"}
    page.write(path, provenance, derived)


def _add_model(page: Page, result: Inverted) -> None:
    volume = result.volume
    is_resistivity = volume.unit == OHM_METRES
    unit = {"nT": "SI", "mGal": "g/cm³", "V/A": volume.unit or "V/V"}.get(result.unit, result.unit)
    title = f"{volume.name}, {unit}"
    colours = "Spectral" if is_resistivity else "RdBu_r" if result.unit == "mGal" else "viridis"
    if result.section:
        titled = result.section._replace(model=replace(result.section.model, name=title))
        figure = section_figure(titled, result.survey, colours, is_resistivity, BARELY_SEEN)
        page.figure(
            figure, f"{volume.name} under the line. Ticks are electrodes, and what the readings barely see is pale."
        )
        return
    figure = slices(
        replace(volume, name=title), strongest(result), None, colours, is_resistivity, result.unit == "mGal"
    )
    page.figure(figure, f"{volume.name}, through its strongest anomaly that the readings see well.")


def strongest(result: Inverted) -> tuple[int, ...]:
    """The (level, row, column) that departs furthest from the background, either way."""
    values = np.log(result.volume.values) if result.volume.unit == OHM_METRES else result.volume.values
    seen = (result.sensitivity.values >= min(WELL_SEEN, float(np.nanmedian(result.sensitivity.values)))) & ~np.isnan(
        values
    )
    departures = np.where(seen, values - np.median(values[seen]), 0)
    peak = (np.abs(ndimage.gaussian_filter(departures, 1.5, mode="constant")) * seen).argmax()
    return tuple(map(int, np.unravel_index(peak, values.shape)))


def _comparable(result: Inverted) -> tuple[np.ndarray, np.ndarray, str]:
    """Voltages mostly show the array's size, so they are drawn as apparent resistivities."""
    if result.volume.name != "Resistivity":
        return result.survey.values, result.predicted, result.unit
    factors = geometric_factors(result.survey.places, metres_in(result.volume.crs))
    with np.errstate(divide="ignore", invalid="ignore"):
        pair = np.log10(np.abs(np.array([result.survey.values, result.predicted]) * factors))
    observed, predicted = np.where(np.isfinite(pair), pair, np.nan)
    return observed, predicted, "log₁₀ apparent ohm-m"


def _fit(result: Inverted) -> Figure:
    figure, (steps, pairs, spread) = panels(1, 3, 2.9)
    observed, predicted, unit = _comparable(result)
    steps.semilogy(result.history, "o-", color=BLUE, markersize=3)
    steps.axhline(result.fit.control.target_misfit, color=GREY)
    steps.xaxis.get_major_locator().set_params(integer=True)
    label(steps, "Misfit by iteration", "Iteration", "Misfit for each reading")
    observed, predicted = observed[~result.fit.wild], predicted[~result.fit.wild]
    pairs.plot(*[[np.nanmin(observed), np.nanmax(observed)]] * 2, color=GREY)
    pairs.plot(observed, predicted, ".", color=BLUE, markersize=2)
    label(pairs, "Predicted against observed", f"Observed, {unit}", "Predicted")
    reach = 6 * result.error_factor
    spread.hist(result.residuals.clip(-reach, reach), np.linspace(-reach, reach, 37), color=BLUE)
    label(spread, "Residuals", "Standard deviations", "Readings")
    return figure


def _maps(result: Inverted) -> Figure:
    figure, axes = panels(1, 3, 3.6, sharey=True)
    observed, predicted, unit = _comparable(result)
    places = result.survey.middles
    dot_size = np.clip(30_000 / len(observed), 4, 30)
    views = fit_views(result, observed, predicted)
    for each, (title, values, colours) in zip(axes, views, strict=True):
        image = each.scatter(*places[:, :2].T, dot_size, values, marker="s", linewidths=0, **colours)
        each.plot(*places[result.fit.wild, :2].T, "kx", markersize=4)
        as_map(each, title)
        colour_bar(figure, image, each, "Standard deviations" if title == "Residual" else unit, location="bottom")
    return figure
