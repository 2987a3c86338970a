"""The report of an inversion: whether it fitted, where it did not, and what it found."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from ..engine.inversion.dcip import half_space
from ..engine.inversion.results import Inverted
from .figures import BLUE, GREY, as_map, colour_bar, label, panels
from .page import Page
from .provenance import Provenance
from .slices import slices

WELL_SEEN = 0.02  # of the sensitivity at the surface


def write_inversion_report(path: Path, results: Sequence[Inverted], provenance: Provenance) -> None:
    page = Page(f"Inversion of {' and '.join(result.survey.name for result in results)}")
    caution = "Many models fit the same readings. This is a smooth one: real bodies are smaller, sharper and stronger."
    tone = "good" if all(each.reached for each in results) else "bad"
    page.verdict(tone, [*(each.in_words() for each in results), caution])
    through = _strongest(results[-1])
    for result in results:
        page.heading(result.volume.name)
        cuts = slices(result.volume, through, logarithmic=result.volume.name == "Resistivity")
        page.figure(cuts, f"{result.volume.name}, through the strongest anomaly that the readings see well.")
        caption = "The fit. A misfit of one means that the readings are matched as well as their errors allow."
        page.figure(_fit(result), caption)
        caption = "The readings in plan. Residuals should look like noise: a pattern is something that the model lacks."
        if result.survey.places.ndim == 3:
            caption += " Each is drawn at the middle of its array."
        page.figure(_maps(result), caption)
    page.heading("Sensitivity")
    page.figure(
        slices(results[0].sensitivity, through, colours="magma", logarithmic=True),
        "How much the readings respond to each cell, against a typical cell at the surface. Where this is very small, "
        "the model is the background that it started from.",
    )
    derived = {"Volume": results[0].volume.mesh.describe(), "Memory estimate": f"{results[0].memory / 1e9:.2f} GB"}
    page.write(path, provenance, derived)


def _strongest(result: Inverted) -> tuple[int, ...]:
    values = np.nan_to_num(result.volume.values) * (result.sensitivity.values >= WELL_SEEN)
    peak = ndimage.gaussian_filter(values, 1.5, mode="constant").argmax()
    return tuple(map(int, np.unravel_index(peak, values.shape)))


def _comparable(result: Inverted) -> tuple[np.ndarray, np.ndarray, str]:
    """Voltages mostly show the array's size, so they are drawn as apparent resistivities."""
    if result.volume.name != "Resistivity":
        return result.survey.values, result.predicted, result.unit
    with np.errstate(divide="ignore", invalid="ignore"):
        pair = np.log10(np.abs([result.survey.values, result.predicted] / half_space(result.survey.places)))
    observed, predicted = np.where(np.isfinite(pair), pair, np.nan)
    return observed, predicted, "log₁₀ apparent ohm-m"


def _fit(result: Inverted) -> Figure:
    figure, (steps, pairs, spread) = panels(1, 3, 2.9)
    observed, predicted, unit = _comparable(result)
    steps.semilogy(result.history, "o-", color=BLUE, markersize=3)
    steps.axhline(1, color=GREY)
    steps.xaxis.get_major_locator().set_params(integer=True)
    label(steps, "Misfit by iteration", "Iteration", "Misfit for each reading")
    pairs.plot(*[[np.nanmin(observed), np.nanmax(observed)]] * 2, color=GREY)
    pairs.plot(observed, predicted, ".", color=BLUE, markersize=2)
    label(pairs, "Predicted against observed", f"Observed, {unit}", "Predicted")
    spread.hist(result.residuals.clip(-6, 6), np.linspace(-6, 6, 37), color=BLUE)
    label(spread, "Residuals", "Standard deviations", "Readings")
    return figure


def _maps(result: Inverted) -> Figure:
    figure, axes = panels(1, 3, 3.6, sharey=True)
    observed, predicted, unit = _comparable(result)
    places = result.survey.places.reshape(len(observed), -1, 3).mean(1)
    dot_size = np.clip(30_000 / len(observed), 4, 30)
    shared = dict(zip(("vmin", "vmax"), np.nanquantile(observed, [0.01, 0.99]), strict=True))
    views = [("Observed", observed, shared), ("Predicted", predicted, shared)]
    views.append(("Residual", result.residuals, {"vmin": -3, "vmax": 3, "cmap": "RdBu_r"}))
    for each, (title, values, colours) in zip(axes, views, strict=True):
        image = each.scatter(*places[:, :2].T, dot_size, values, marker="s", linewidths=0, **colours)
        as_map(each, title)
        colour_bar(figure, image, each, "Standard deviations" if title == "Residual" else unit, location="bottom")
    return figure
