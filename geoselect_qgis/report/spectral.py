"""The report of a search between drillholes."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..engine.arrays import Floats
from ..engine.volumes.estimation.composites import Composites
from ..engine.volumes.estimation.findings import RIVALS
from ..engine.volumes.estimation.holdout import SpectralResult
from ..engine.volumes.meshes import Volume
from .figures import BLUE, GREY, ORANGE, colour_bar, label, panels, plain
from .page import Interval, Page
from .provenance import Provenance
from .slices import add_plan_and_sections


def write_spectral_report(
    path: Path,
    result: SpectralResult,
    composites: Composites,
    prediction: Volume,
    uncertainty: Volume,
    provenance: Provenance,
) -> None:
    found = result.findings
    page = Page(f"{found.field} between the drillholes")
    tone = "good" if found.settings.split == "holes" and found.geophysics_adds else "doubtful"
    chosen, blend, score = found.in_words()[:3]
    page.verdict(tone if found.skilful else "bad", [found.verdict(), score, chosen])
    page.heading("Against other methods")
    samples = f"{found.composites:,} composites in {found.holes} holes"
    page.text(f"All are scored on the same held-out samples, of {samples}.")
    lowest = 0 if found.classes else -0.3
    rows = [("GeoSelect", found.score, Interval(found.score, lowest, 1, found.chance), "")]
    for name, rival in found.rivals.items():
        interval = Interval(rival.score, lowest, 1, found.chance)
        rows.append((RIVALS[name].capitalize(), rival.score, interval, rival.verdict.capitalize()))
    page.table(["Method", f"{found.measure}, with its 95 % interval", "Against a guess", "GeoSelect is"], rows)
    page.figure(
        _fit_and_front(result, composites.targets[result.tested]),
        "Left: each composite as predicted while it was held out. Right: the subsets that the search scored, and the "
        "Pareto front of those that no smaller one beats. These errors chose the winner, so they flatter it.",
    )
    add_plan_and_sections(page, composites, prediction, uncertainty)
    page.heading("What was chosen")
    page.text(blend)
    if residuals := result.model.residuals:
        page.text(
            f"The holes support {residuals.trust:.0%} of the blend's departure from the mean. What it leaves "
            f"unexplained is kriged, with {residuals.kriging.variogram.in_words()}."
        )
    _describe_features(page, result)
    page.write(path, provenance, {"Mesh": prediction.mesh.describe(), "Networks trained": f"{found.fits:,}"})


def _fit_and_front(result: SpectralResult, observed: Floats) -> Figure:
    found = result.findings
    figure, (fit, front) = panels(1, 2, 3.9)
    if found.classes:
        counts = np.zeros((len(found.classes),) * 2)
        np.add.at(counts, (result.predicted.argmax(1), observed.argmax(1)), 1)
        image = fit.imshow(counts / counts.sum(0).clip(min=1), cmap="Blues", vmin=0, vmax=1, origin="lower")
        names = [plain(name) for name in found.classes]
        fit.set_xticks(range(len(names)), names, rotation=45, ha="right")
        fit.set_yticks(range(len(names)), names)
        colour_bar(figure, image, fit, "Share of the observed")
    else:
        fit.plot(observed[:, 0], result.predicted[:, 0], ".", color=BLUE, alpha=0.4, markersize=4)
        fit.plot(*[[observed.min(), observed.max()]] * 2, color=GREY)
    label(fit, "Predicted against observed", "Observed", "Predicted")
    sizes, errors = np.array([(len(point.features), 1 - point.score) for point in found.front]).T
    front.plot(result.tried[:, 0], 1 - result.tried[:, 1], ".", color=GREY, alpha=0.5, label="Scored")
    front.step(sizes, errors, "o-", where="post", color=BLUE, markersize=4, label="Pareto front")
    picked = sizes == len(found.features)
    front.plot(sizes[picked], errors[picked], "*", color=ORANGE, markersize=15, label="Chosen")
    front.legend(fontsize=8, frameon=False)
    label(front, "The search", "Features", "Error, as a share of the variance")
    return figure


def _describe_features(page: Page, result: SpectralResult) -> None:
    found, transform = result.findings, result.model.transform
    features = transform.features()
    width = max(result.model.cell_size)
    chosen = [(index, feature) for index, feature in enumerate(features) if feature.name in found.features]
    first = len(features) - len(transform.profiles)
    azimuths = transform.wavelets.azimuths()
    rows = []
    for index, feature in chosen[:40]:
        direction = "All" if feature.kind == "edges" else ""
        if feature.kind == "spectral":
            direction = f"{azimuths[transform.profiles[index - first].sum(0).argmax()]:.0f}°"
        scale = f"{feature.scale * width:g}" if feature.scale else ""
        rows.append((feature.name, scale, direction, f"{found.chosen_share[feature.name]:.0%}"))
    page.table(["Feature", "Scale, in map units", "Direction of change", "Holdouts that chose it too"], rows)
    if any(share < 0.5 for share in found.chosen_share.values()):
        page.text(
            "A feature that few holdouts chose may stand in for a similar one, or be chance. Do not read geology "
            "into it."
        )
    spectral = [index - first for index, feature in chosen if feature.kind == "spectral"]
    if not spectral:
        page.text("No directional feature earned a place.")
        return
    profile = transform.profiles[spectral].sum(0)
    figure, axes = panels(1, len(profile), 2.9, subplot_kw={"projection": "polar"})
    bearings = np.radians(np.r_[azimuths, azimuths + 180])
    for doubling, (rose, weights) in enumerate(zip(axes, profile, strict=True)):
        rose.bar(bearings, np.tile(weights, 2), width=min(0.5, np.pi / len(azimuths)), color=BLUE)
        rose.set(theta_zero_location="N", theta_direction=-1, ylim=(0, profile.max()), yticks=[])
        rose.set_title(f"Scale {2**doubling * width:g}", fontsize=10)
    page.figure(
        figure,
        "The scales and directions that the chosen spectral features follow. A direction is that in which the "
        "properties change, so the structure strikes at right angles to it.",
    )
