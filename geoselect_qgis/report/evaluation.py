"""The report on any map's score against occurrences."""

from collections.abc import Sequence
from pathlib import Path

from ..engine.arrays import Floats
from ..engine.decisions.success_rate import Standing
from .curves import add_curves
from .maps import Picture, maps
from .page import Page
from .provenance import Provenance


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
