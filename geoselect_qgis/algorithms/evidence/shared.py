"""What the algorithms that make evidence from raw data share."""

from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingParameterCrs,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterRasterLayer,
)

from ..common import parameters, styling
from ..common.base import GeoSelectAlgorithm
from ..common.parameters import Parameter, described
from ..common.run import Run


class EvidenceAlgorithm(GeoSelectAlgorithm):
    section = "evidence"

    def make(self, run: Run, output: str) -> None:
        raise NotImplementedError

    def around(self, title: str, kind: Qgis.ProcessingSourceType, own: list[Parameter], output: str) -> list[Parameter]:
        """The input, an algorithm's own parameters, the grid and the output."""
        grid = QgsProcessingParameterRasterLayer("GRID", "Grid")
        crs = QgsProcessingParameterCrs("INPUT_CRS", "CRS of the input, if it has none", optional=True)
        return [
            QgsProcessingParameterFeatureSource("INPUT", title, [kind]),
            *own,
            described(grid, "From 'Define study area', or any raster whose cells you want."),
            described(crs, "By default the grid's, or WGS 84 for columns of longitude and latitude.", advanced=True),
            parameters.raster_output(output),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        output = run.output_raster("OUTPUT")
        self.make(run, output)
        run.style(output, styling.first_layer)
        return {"OUTPUT": output}
