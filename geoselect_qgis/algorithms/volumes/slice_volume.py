"""The dialog of Slice volume."""

from qgis.core import Qgis, QgsProcessingParameterFeatureSource

from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, styling, workflows
from . import samples


class SliceVolume(GeoSelectAlgorithm):
    id_name = "slicevolume"
    title = "Slice volume"
    section = "volumes"
    keywords = "3d,cross section,profile,fence,drillholes"
    reads_tables = True
    help_paragraphs = (
        "Draws a vertical section through one or more volumes, with the ground and the nearby holes. Draw the line in "
        "any line layer, such as a scratch layer. It may bend, and each line makes a section.",
        "The raster has distance along the line for x, elevation for y, and a band for each volume. It has no CRS, so "
        "open it in a project of its own.",
    )

    def declare(self) -> list[Parameter]:
        line = QgsProcessingParameterFeatureSource("LINE", "Line", [Qgis.ProcessingSourceType.VectorLine])
        return [
            parameters.input_rasters("INPUTS", "Volumes", "From 'Import volume', an inversion or a prediction."),
            parameters.described(line, "A section runs the way that its line was drawn."),
            samples.table(optional=True),
            parameters.fields("FIELD", "Colour the samples by", "SAMPLES", "A grade or rock type."),
            parameters.amount("CORRIDOR", "Samples within, in map units", "By default, two cells.", advanced=False),
            parameters.topography(),
            parameters.file_output("REPORT", "Sections", parameters.HTML_FILTER),
            parameters.raster_output("Section as a raster", optional=True),
        ]

    def execute(self, run: Run) -> Results:
        results = run.output_files("REPORT") | run.output_rasters("OUTPUT")
        workflows.slice_volume(
            run.rasters("INPUTS"),
            run.features("LINE"),
            results.get("REPORT"),
            results.get("OUTPUT"),
            samples=run.features("SAMPLES", metric=True) if run.given("SAMPLES") else None,
            field=run.text("FIELD"),
            corridor=run.optional_number("CORRIDOR"),
            topography=run.optional_file("TOPOGRAPHY"),
            provenance=run.provenance(),
            progress=run.progress,
        )
        if "OUTPUT" in results:
            run.style(results["OUTPUT"], styling.first_layer)
        return results
