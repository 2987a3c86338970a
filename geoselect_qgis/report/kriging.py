"""The report of a kriged volume."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..engine.arrays import Floats
from ..engine.volumes.estimation.composites import Composites
from ..engine.volumes.estimation.holes_alone import Kriged
from ..engine.volumes.estimation.interpolation import nearest_neighbour
from ..engine.volumes.kriging.local import Kriging
from ..engine.volumes.meshes import Volume
from .figures import BLUE, GREY, ORANGE, label, panels
from .page import Page
from .provenance import Provenance
from .slices import add_plan_and_sections

PAIRED_SAMPLES = 1500
CONE = np.cos(np.radians(30))
LEAST_PAIRS = 30
LAGS = 14
SWATHS = 14
SWATH_CELLS = 50_000


def write_kriging_report(
    path: Path,
    kriged: Kriged,
    composites: Composites,
    domains: list[str],
    volumes: list[Volume],
    provenance: Provenance,
) -> None:
    """`volumes` are the estimate and its uncertainty."""
    prediction, uncertainty = volumes
    page = Page(f"{prediction.name}, kriged")
    page.verdict("good" if kriged.findings.skilful else "bad", kriged.findings.in_words())
    add_plan_and_sections(page, composites, prediction, uncertainty)
    page.heading("Variograms")
    for name, kriging in zip(domains, kriged.model.within, strict=True):
        page.figure(
            _variograms(kriging),
            f"{name or 'All samples'}: {len(kriging.places):,} composites, with {kriging.variogram.in_words()}. Dots "
            "are from pairs within 30° of each axis. The line is fitted by likelihood, and not to the dots.",
        )
    if not composites.classes:
        page.heading("Swaths")
        page.figure(
            _swaths(composites, prediction),
            "Mean grades in slabs across the volume. The estimate should follow the nearest sample, which covers the "
            "same ground. The composites run higher where holes crowd into rich ground.",
        )
    page.write(path, provenance, {"Mesh": prediction.mesh.describe()})


def _means(bins: np.ndarray, values: Floats, count: int, least: int = 1) -> Floats:
    sizes = np.bincount(bins, minlength=count)[:count]
    return np.where(sizes >= least, np.bincount(bins, values, count)[:count] / sizes.clip(min=1), np.nan)


def _variograms(kriging: Kriging) -> Figure:
    variogram = kriging.variogram
    some = np.random.default_rng(0).permutation(len(kriging.places))[:PAIRED_SAMPLES]
    first, second = (some[each] for each in np.triu_indices(len(some), 1))
    offsets = kriging.places[first] - kriging.places[second]
    lags = np.linalg.norm(offsets, axis=1)
    halves = np.square(kriging.values[first] - kriging.values[second]).mean(1) / 2
    directions, ranges = variogram.axes()
    farthest = min(1.3 * ranges[0], 0.6 * lags.max(initial=0)) or ranges[0]
    drawn = np.linspace(0, farthest, 200)
    figure, axes = panels(1, 3, 2.7, sharey=True)
    for panel, direction, title in zip(axes, directions, ("Longest axis", "Middle axis", "Shortest axis"), strict=True):
        along = (np.abs(offsets @ direction) >= CONE * lags) & (lags < farthest)
        bins = (lags[along] / farthest * LAGS).astype(int)
        panel.plot(*(_means(bins, each[along], LAGS, LEAST_PAIRS) for each in (lags, halves)), "o", color=ORANGE, ms=4)
        stretched = drawn * np.linalg.norm(direction @ variogram.stretch)
        panel.plot(drawn, variogram.sill - variogram.covariance(stretched), color=BLUE)
        label(panel, title, "Distance", "Semivariance" * (panel is axes[0]))
    axes[0].set_ylim(bottom=0)
    return figure


def _swaths(composites: Composites, prediction: Volume) -> Figure:
    cells = np.flatnonzero(~np.isnan(prediction.values))
    cells = np.random.default_rng(0).permutation(cells)[:SWATH_CELLS]
    centres = prediction.mesh.centres(cells)
    series = (
        ("Composites", GREY, composites.places, composites.targets[:, 0]),
        ("Nearest sample", ORANGE, centres, nearest_neighbour(composites.places, composites.targets, centres)[:, 0]),
        ("Estimate", BLUE, centres, prediction.values.ravel()[cells]),
    )
    figure, axes = panels(1, 3, 2.9, sharey=True)
    for axis, title in enumerate(("Easting", "Northing", "Elevation")):
        edges = np.linspace(centres[:, axis].min(), centres[:, axis].max(), SWATHS + 1)
        for name, colour, places, values in series:
            means = _means(np.digitize(places[:, axis], edges[1:-1]), values, SWATHS)
            axes[axis].plot((edges[1:] + edges[:-1]) / 2, means, ".-", color=colour, label=name)
        axes[axis].ticklabel_format(useOffset=False, style="plain")
        axes[axis].locator_params("x", nbins=3)
        label(axes[axis], "", title, prediction.name * (axis == 0))
    axes[0].legend(fontsize=8, frameon=False)
    return figure
