"""Styles for outputs: a .qml beside each file, applied again when Processing loads the layer."""

from collections.abc import Callable
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsColorRampLegendNodeSettings,
    QgsColorRampShader,
    QgsGradientColorRamp,
    QgsGradientStop,
    QgsMapLayer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRasterRenderer,
    QgsRasterShader,
    QgsSingleBandPseudoColorRenderer,
)
from qgis.PyQt.QtGui import QColor

from ..files.zones import BARREN_ZONE, FIRST_FOLD_ZONE, GAP_ZONE, INTERIM_ZONE, POSITIVE_ZONE, TRAINING_ZONE

Style = Callable[[QgsRasterLayer], QgsRasterRenderer]

# Each colour sits at a share of the mapped area, so that the best ground stands out whatever the scores' range.
PROSPECTIVITY_COLOURS = {
    0.0: ("#30508c", "lowest"),
    0.5: ("#a6cee3", "median"),
    0.75: ("#ffffcc", "top 25 %"),
    0.9: ("#fdb44e", "top 10 %"),
    0.95: ("#f0602d", "top 5 %"),
    0.99: ("#b10026", "top 1 %"),
    1.0: ("#56001c", "highest"),
}
UNCERTAINTY_COLOURS = {0.0: ("#fcfbfd", "lowest"), 0.5: ("#bcbddc", "median"), 0.98: ("#3f007d", "top 2 %")}
LAYER_COLOURS = {0.02: ("#440154", "low"), 0.5: ("#21918c", "median"), 0.98: ("#fde725", "high")}
FOLD_COLOURS = ("#b3cde3", "#ccebc5", "#decbe4", "#ffffcc", "#b2e2e2")


def prospectivity(layer: QgsRasterLayer) -> QgsRasterRenderer:
    return _ramp(layer, PROSPECTIVITY_COLOURS)


def uncertainty(layer: QgsRasterLayer) -> QgsRasterRenderer:
    return _ramp(layer, UNCERTAINTY_COLOURS)


def first_layer(layer: QgsRasterLayer) -> QgsRasterRenderer:
    """Left to itself, QGIS would mix three unrelated layers as red, green and blue."""
    return _ramp(layer, LAYER_COLOURS)


def study_area(layer: QgsRasterLayer) -> QgsRasterRenderer:
    inside = QgsPalettedRasterRenderer.Class(1, QColor("#d9e6c3"), "Study area")
    return QgsPalettedRasterRenderer(layer.dataProvider(), 1, [inside])


def zones(folds: int, fixed_split: bool) -> Style:
    legend = [
        (POSITIVE_ZONE, "#cb181d", "Positive"),
        (INTERIM_ZONE, "#fdae6b", "Interim"),
        (BARREN_ZONE, "#08306b", "Barren hole"),
        (GAP_ZONE, "#d9d9d9", "Negative, in a gap between folds"),
        *[(TRAINING_ZONE, "#f2e6d0", "Negative, training area")] * fixed_split,
        *((FIRST_FOLD_ZONE + fold, FOLD_COLOURS[fold], f"Negative, fold {fold + 1}") for fold in range(folds)),
    ]
    classes = [QgsPalettedRasterRenderer.Class(value, QColor(colour), label) for value, colour, label in legend]
    return lambda layer: QgsPalettedRasterRenderer(layer.dataProvider(), 3, classes)


def _ramp(layer: QgsRasterLayer, colours: dict[float, tuple[str, str]]) -> QgsRasterRenderer:
    from ..files.rasters import Raster

    values = Raster(layer.source()).quantiles(list(colours))
    stops = dict(zip(values, colours.values(), strict=True))  # ties leave the highest share
    if len(stops) == 1:
        stops = {values[0]: next(iter(colours.values())), values[0] + 1: stops[values[0]]}
    low, high = min(stops), max(stops)
    gradient = [QgsGradientStop((value - low) / (high - low), QColor(colour)) for value, (colour, _) in stops.items()]
    ramp = QgsGradientColorRamp(gradient[0].color, gradient[-1].color, False, gradient[1:-1])
    function = QgsColorRampShader(low, high, ramp, Qgis.ShaderInterpolationMethod.Linear)
    function.setColorRampItemList(
        [
            QgsColorRampShader.ColorRampItem(value, QColor(colour), f"{value:.3g} ({label})")
            for value, (colour, label) in stops.items()
        ]
    )
    legend = QgsColorRampLegendNodeSettings()
    legend.setUseContinuousLegend(False)
    function.setLegendSettings(legend)
    shader = QgsRasterShader(low, high)
    shader.setRasterShaderFunction(function)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
    renderer.setClassificationMin(low)
    renderer.setClassificationMax(high)
    return renderer


class _Restyle(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Style) -> None:
        super().__init__()
        self._style = style
        _ALIVE.add(self)

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        layer.setRenderer(self._style(layer))
        layer.triggerRepaint()
        _ALIVE.discard(self)


# QGIS keeps only the C++ half of a post-processor, and would call a dead one once Python collected the other.
_ALIVE: set[_Restyle] = set()


def apply_style(path: str, style: Style, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> None:
    options = QgsRasterLayer.LayerOptions(loadDefaultStyle=False)
    layer = QgsRasterLayer(path, Path(path).stem, "gdal", options)
    layer.setRenderer(style(layer))
    message, saved = layer.saveNamedStyle(str(Path(path).with_suffix(".qml")))
    if not saved:
        feedback.pushWarning(f"The style of '{Path(path).name}' was not saved: {message}")
    if context.willLoadLayerOnCompletion(path):
        context.layerToLoadOnCompletionDetails(path).setPostProcessor(_Restyle(style))
