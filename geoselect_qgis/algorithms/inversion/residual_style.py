"""The style of predicted readings: blue where the model gives too much, red where too little, and wild ones crossed."""

from functools import partial
from itertools import pairwise

from qgis.core import Qgis, QgsCategorizedSymbolRenderer, QgsMarkerSymbol, QgsRendererCategory, QgsVectorLayer

from ..common.styling import Styler

BREAKS = (-3, -1.5, 1.5, 3)  # standard deviations
COLOURS = ("#2166ac", "#92c5de", "#f0f0f0", "#f4a582", "#b2182b")
SIZES = (3, 2.2, 1.6, 2.2, 3)  # millimetres


def residuals(error_factor: float) -> Styler:
    """The classes widen where the errors are understated, or nearly all readings would be in the outer two."""
    return partial(_style, breaks=[float(f"{each * error_factor:.2g}") for each in BREAKS])


def _style(layer: QgsVectorLayer, breaks: list[float]) -> None:
    labels = [
        f"Misfit under {breaks[0]:g}",
        *(f"{low:g} to {high:g}" for low, high in pairwise(breaks)),
    ]
    labels.append(f"Over {breaks[-1]:g}")
    looks = [
        {"color": colour, "size": str(size), "outline_color": "#555555", "outline_width": "0.1"}
        for colour, size in zip(COLOURS, SIZES, strict=True)
    ]
    looks.append({"name": "cross2", "size": "3.5", "outline_color": "black", "outline_width": "0.6"})
    categories = [
        QgsRendererCategory(number, QgsMarkerSymbol.createSimple(look), label)
        for number, (look, label) in enumerate(zip(looks, [*labels, "Wild, and left out"], strict=True))
    ]
    misfit = '"misfit"' if layer.fields().lookupField("ip_misfit") < 0 else 'coalesce("misfit", "ip_misfit")'
    cases = " ".join(f"WHEN {misfit} < {limit} THEN {number}" for number, limit in enumerate(breaks))
    layer.setRenderer(QgsCategorizedSymbolRenderer(f'CASE WHEN "wild" = 1 THEN 5 {cases} ELSE 4 END', categories))
    layer.elevationProperties().setClamping(Qgis.AltitudeClamping.Absolute)
