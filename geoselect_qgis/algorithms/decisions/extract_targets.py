from qgis.core import (
    Qgis,
    QgsFillSymbol,
    QgsPalLayerSettings,
    QgsProcessingParameterFeatureSink,
    QgsSingleSymbolRenderer,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)

from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, sinks, styling, workflows


def outlined_and_numbered(layer: QgsVectorLayer) -> None:
    """Open outlines, so that the map shows through."""
    look = {"color": "255,255,255,40", "outline_color": "#101010", "outline_width": "0.45"}
    layer.setRenderer(QgsSingleSymbolRenderer(QgsFillSymbol.createSimple(look)))
    text = QgsTextFormat()
    text.setSize(10)
    text.setForcedBold(True)
    text.buffer().setEnabled(True)
    labels = QgsPalLayerSettings()
    labels.fieldName = "rank"
    labels.placement = Qgis.LabelPlacement.OutsidePolygons
    labels.setFormat(text)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(labels))
    layer.setLabelsEnabled(True)


class ExtractTargets(GeoSelectAlgorithm):
    id_name = "extracttargets"
    title = "Extract targets"
    section = "decisions"
    keywords = "drill,rank,polygons,tenure"
    reads_tables = True
    help_paragraphs = (
        "Turns the best ground of a prospectivity map into polygons, ranked by their peak score. Each has its area, "
        "its peak and mean score, and where the peak lies.",
        "With the optional inputs, each also has its uncertainty and applicability, the distance to the nearest known "
        "deposit, and the groups of evidence that drive it.",
        "Held tenure, parks and the ground around known deposits can be excluded.",
    )

    def declare(self) -> list[Parameter]:
        same_run = "From the same run."
        clearance = "Ground this near a known deposit is excluded."
        return [
            parameters.input_raster("PROSPECTIVITY", "Prospectivity", "From any tool. Higher is better."),
            parameters.input_raster("UNCERTAINTY", "Uncertainty", same_run, optional=True),
            parameters.input_raster("ATTRIBUTION", "Attribution", same_run, optional=True),
            parameters.input_raster("APPLICABILITY", "Applicability", same_run, optional=True),
            parameters.table("OCCURRENCES", "Known deposits", "For each target's distance to the nearest.", True),
            parameters.amount("CLEARANCE", "Clearance around deposits, in metres", clearance, advanced=False),
            parameters.polygons("EXCLUDE", "Ground to exclude", "Such as held tenure and parks."),
            parameters.amount("TOP_PERCENT", "Best share of the area, in per cent", "By default 2.", advanced=False),
            parameters.whole_number(
                "MIN_CELLS", "Fewest cells in a target", 4, 1, 10**8, "Smaller patches are dropped."
            ),
            parameters.whole_number("MAX_TARGETS", "Most targets", 50, 1, 10**5, "The best are kept."),
            parameters.band(),
            QgsProcessingParameterFeatureSink("OUTPUT", "Targets", Qgis.ProcessingSourceType.VectorPolygon),
        ]

    def execute(self, run: Run) -> Results:
        stage = run.progress.stages(extract=9, write=1)
        sink = sinks.Sink(run, "OUTPUT")
        top = run.optional_number("TOP_PERCENT")
        settings = workflows.Targeting(
            workflows.Targeting.top_percent if top is None else top,
            run.integer("MIN_CELLS"),
            run.integer("MAX_TARGETS"),
            [run.features("EXCLUDE")] if run.given("EXCLUDE") else [],
            run.optional_number("CLEARANCE") or 0,
        )
        targets = workflows.extract_targets(
            run.band_of("PROSPECTIVITY"),
            run.optional_raster("UNCERTAINTY"),
            run.optional_features("OCCURRENCES"),
            run.optional_raster("ATTRIBUTION"),
            run.optional_raster("APPLICABILITY"),
            settings,
            stage["extract"],
        )
        output = sink.write(targets, Qgis.WkbType.MultiPolygon, stage["write"])
        styling.apply_vector_style(output, outlined_and_numbered, run.context, run.feedback)
        return {"OUTPUT": output}
