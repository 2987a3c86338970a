"""What the algorithms that make evidence from raw data share."""

from qgis.core import Qgis, QgsProcessingParameterCrs, QgsProcessingParameterFeatureSource

from ..common import GeoSelectAlgorithm, Parameter, Results, Run, parameters, styling


class EvidenceAlgorithm(GeoSelectAlgorithm):
    section = "evidence"

    def make(self, run: Run, output: str) -> None:
        raise NotImplementedError

    def around(self, title: str, kind: Qgis.ProcessingSourceType, own: list[Parameter], output: str) -> list[Parameter]:
        """The input, an algorithm's own parameters, the grid and the output."""
        crs = QgsProcessingParameterCrs("INPUT_CRS", "CRS of the input, if it has none", optional=True)
        crs_help = "By default the grid's, or WGS 84 for columns of longitude and latitude."
        return [
            QgsProcessingParameterFeatureSource("INPUT", title, [kind]),
            *own,
            parameters.input_raster("GRID", "Grid", "From 'Define study area', or any raster whose cells you want."),
            parameters.described(crs, crs_help, advanced=True),
            parameters.raster_output(output),
        ]

    def execute(self, run: Run) -> Results:
        output = run.output_raster("OUTPUT")
        self.make(run, output)
        run.style(output, styling.first_layer)
        return {"OUTPUT": output}
