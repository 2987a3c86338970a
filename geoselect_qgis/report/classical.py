"""The report on a weights-of-evidence map."""

from collections.abc import Sequence
from pathlib import Path

from ..engine.arrays import Floats
from ..engine.decisions.success_rate import Standing
from ..files.tables.features import Features
from .curves import add_curves
from .maps import Picture, maps
from .numbers import readable
from .page import Page
from .provenance import Provenance

SHOWN = {
    "layer": "Layer", "pattern": "Pattern", "deposits": "Deposits in it", "w_plus": "W+", "w_minus": "W−",
    "contrast": "Contrast", "contrast_sd": "Its deviation", "studentised": "Studentised", "used": "Used",
}  # fmt: skip


def write_weights_report(
    path: Path,
    verdict: tuple[str, Sequence[str]],
    table: Features,
    pictures: Sequence[Picture],
    deposits: Floats,
    hidden: Standing | None,
    provenance: Provenance,
) -> None:
    page = Page("Weights of evidence")
    page.verdict(*verdict)
    page.figure(maps(pictures, deposits), "The posterior, coloured by its ranking of the ground, and its deviation.")
    if hidden:
        page.heading("On hidden ground")
        add_curves(page, {"Weights of evidence": hidden}, hidden)
    page.heading("Weights")
    page.text("Each layer is cut where that best parts deposits from ground, so its contrast is optimistic.")
    rows = zip(*(table.columns[name] for name in SHOWN), strict=True)
    page.table(
        list(SHOWN.values()), ([readable(each) if isinstance(each, float) else each for each in row] for row in rows)
    )
    page.write(path, provenance, {})
