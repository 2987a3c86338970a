"""The dialog of Extract shells."""

from qgis.core import Qgis, QgsProcessingOutputNumber, QgsProcessingParameterFeatureSink, QgsProcessingParameterString

from ...files.staging import together
from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, sinks, styling, workflows
from ..common.layers import OR_NUMBER
from . import samples, solid_styles

_DEFAULT_DENSITY = "2.7"


class ExtractShells(GeoSelectAlgorithm):
    id_name = "extractshells"
    title = "Extract shells"
    section = "volumes"
    keywords = "3d,grade shell,isosurface,wireframe,tonnes,tonnage,cut-off,dxf,obj"
    needs = ("skimage",)
    reads_tables = True
    help_paragraphs = (
        "Encloses the rock above a cut-off in closed bodies, ranked by their metal. Each has its tonnes, mean grade, "
        "depth, distance from the holes, and the point that is most worth drilling.",
        "An estimate is smoother than the rock, so few of its cells pass a high cut-off. Give its uncertainty for the "
        "expected tonnes, which allow for that.",
        "This is an exploration aid, and not a mineral resource estimate.",
    )

    def declare(self) -> list[Parameter]:
        density = QgsProcessingParameterString("DENSITY", "Density, in t/m³", _DEFAULT_DENSITY, optional=True)
        density.setMetadata({OR_NUMBER: True})
        return [
            parameters.input_raster("INPUT", "Volume", "Of grades, or of any other quantity."),
            parameters.amount("CUTOFF", "Cut-off", "In the volume's unit.", optional=False, lowest=-1e30),
            parameters.input_raster("UNCERTAINTY", "Uncertainty", "From the same run as the volume.", optional=True),
            parameters.described(density, "A number, or a volume's file or layer name."),
            samples.table(optional=True),
            parameters.whole_number("MAX_SHELLS", "Most shells", 200, 1, 10**5, "The totals count the others too."),
            QgsProcessingParameterFeatureSink("OUTPUT", "Shells", Qgis.ProcessingSourceType.VectorPolygon),
            parameters.report(),
            parameters.on_request(parameters.file_output("DXF", "Shells as DXF", "DXF (*.dxf)", optional=True)),
            parameters.on_request(parameters.file_output("OBJ", "Shells as OBJ", "Wavefront (*.obj)", optional=True)),
            QgsProcessingOutputNumber("TONNES", "Tonnes whose estimate reaches the cut-off"),
            QgsProcessingOutputNumber("EXPECTED_TONNES", "Tonnes expected to reach it"),
        ]

    def execute(self, run: Run) -> Results:
        stage = run.progress.stages(extract=8, write=2)
        sink = sinks.Sink(run, "OUTPUT")
        files = run.output_files("REPORT", "DXF", "OBJ")
        density = run.number_or_raster("DENSITY")
        with together():
            shells = workflows.extract_shells(
                run.raster("INPUT"),
                self.parameterAsDouble(run.parameters, "CUTOFF", run.context),
                uncertainty=run.optional_raster("UNCERTAINTY"),
                density=float(_DEFAULT_DENSITY) if density is None else density,
                samples=run.features("SAMPLES", metric=True) if run.given("SAMPLES") else None,
                most=run.integer("MAX_SHELLS"),
                dxf=files.get("DXF"),
                obj=files.get("OBJ"),
                report=files.get("REPORT"),
                provenance=run.provenance(),
                progress=stage["extract"],
            )
            output = sink.write(shells.bodies, Qgis.WkbType.MultiPolygonZ, stage["write"])
        styling.apply_vector_style(output, solid_styles.shells, run.context, run.feedback)
        expected = {} if shells.expected_tonnes is None else {"EXPECTED_TONNES": shells.expected_tonnes}
        return {"OUTPUT": output, "TONNES": shells.tonnes, **expected, **files}
