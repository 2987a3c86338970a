"""The reports on the evidence before any training, and on a weights-of-evidence map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.arrays import Floats, Ints, percentiles
from ..files.features import Features
from ..prospectivity.report import add_curves
from ..prospectivity.scoring import Standing
from ..report.maps import Picture, maps
from ..report.page import Bars, Interval, Page, Thumbnail
from ..report.text import Provenance, readable
from .inspection import REDUNDANT_CORRELATION, LayerSummary

_WEIGHTS_HEADINGS = {
    "layer": "Layer", "pattern": "Pattern", "deposits": "Deposits in it", "w_plus": "W+", "w_minus": "W−",
    "contrast": "Contrast", "contrast_sd": "Its deviation", "studentised": "Studentised", "used": "Used",
}  # fmt: skip

_THUMBNAIL_PIXELS = 130  # along the longer side


def write_weights_report(
    path: Path,
    verdict: tuple[str, Sequence[str]],
    table: Features,
    pictures: Sequence[Picture],
    deposits: Floats,
    hidden: Standing | None,
    provenance: Provenance,
) -> None:
    """Write the HTML report of a weights-of-evidence map.

    `verdict` is a tone and its sentences, `table` has the weights, and `deposits` are (n, 2) map coordinates. `hidden`
    is how the deposits ranked in cross-validation, if there were folds.
    """
    page = Page("Weights of evidence")
    page.verdict(*verdict)
    page.figure(maps(pictures, deposits), "The posterior, coloured by its ranking of the ground, and its deviation.")
    if hidden:
        page.heading("On hidden ground")
        add_curves(page, {"Weights of evidence": hidden}, hidden)
    page.heading("Weights")
    page.text("Each layer is cut where that best parts deposits from ground, so its contrast is optimistic.")
    rows = zip(*(table.columns[name] for name in _WEIGHTS_HEADINGS), strict=True)
    page.table(
        list(_WEIGHTS_HEADINGS.values()),
        ([readable(each) if isinstance(each, float) else each for each in row] for row in rows),
    )
    page.write(path, provenance, {})


def write_inspection(
    path: Path,
    layers: Sequence[LayerSummary],
    redundant_sets: Sequence[Sequence[str]],
    deposits: Ints,
    lines: Sequence[str],
    provenance: Provenance,
) -> None:
    """Write the HTML report of each layer, under the summary `lines`.

    `redundant_sets` hold layers' names, and `deposits` are (n, 2) rows and columns on the layers' cells.
    """
    page = Page("A first look at the evidence")
    page.verdict("bad" if any(each.leak for each in layers) else "doubtful", lines)
    if redundant_sets:
        page.heading("Layers that repeat each other")
        page.table(
            [f"Each has a rank correlation of {REDUNDANT_CORRELATION} or more with another"],
            ([", ".join(each)] for each in redundant_sets),
        )
    page.heading("Layers")
    judged = any(each.response for each in layers)
    if judged:
        page.text(
            "The strongest come first. AUC is the share of a layer's own ground that a deposit's value exceeds: 0.5 is "
            "no response, and 0 is as strong as 1. The bars are the deposits in each fifth of the ground, from low "
            "values to high, and show a response to middling values that AUC misses. Red dots are deposits."
        )
    rows = []
    for each in sorted(layers, key=lambda each: -abs(each.response.auc.value - 0.5) if each.response else 0):
        spread = " to ".join(readable(value, each.unit) for value in each.quantiles[::2])
        about = [each.layer.name, f"Group {each.layer.group}", spread, f"Covers {each.coverage:.0%}"]
        row: list[object] = [_thumbnail(each.values, deposits), about]
        if response := each.response:
            auc = response.auc
            figures = f"AUC {auc.value:.2f} ({auc.low:.2f} to {auc.high:.2f})"
            row += [[each.finding(), figures, f"From {response.deposits:.0f} deposits"], Interval(auc, 0, 1, 0.5)]
            row.append(Bars(response.by_quintile))
        elif judged:
            row += ["No deposit lies on it", "", ""]
        rows.append(row)
    page.table(["", "Layer", *["Response", "95 % interval, by camp", "By fifths"] * judged], rows)
    page.write(path, provenance, {})


def _thumbnail(values: Floats, deposits: Ints) -> Thumbnail:
    """Shrink a layer, and colour it by rank (histogram equalisation), so that outliers do not wash out the rest."""
    scale = max(values.shape) / _THUMBNAIL_PIXELS
    small = values[np.ix_(*(np.arange(0, size - 0.01, scale).astype(int) for size in values.shape))]
    known = ~np.isnan(small)
    ranks = np.full(small.shape, np.nan)
    ranks[known] = percentiles(small[known], small[known])
    return Thumbnail(ranks, (deposits / scale).astype(int).clip(max=np.subtract(small.shape, 1)))
