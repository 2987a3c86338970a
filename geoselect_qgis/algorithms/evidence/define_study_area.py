from typing import Any

from qgis.core import QgsProcessingParameterCrs

from ..common import parameters, styling
from ..common.base import GeoSelectAlgorithm
from ..common.run import Run


class DefineStudyArea(GeoSelectAlgorithm):
    id_name = "definestudyarea"
    title = "Define study area"
    section = "evidence"
    keywords = "grid,tenure,mask"
    help_paragraphs = (
        "Makes a grid over polygons, for the other algorithms to put evidence on.",
        "Cells outside the polygons are nodata in everything that is made on this grid. An area in degrees is put "
        "into its UTM zone, or if it is too wide for that, into an equal-area projection centred on it.",
    )

    def declare(self) -> list[parameters.Parameter]:
        crs = QgsProcessingParameterCrs("CRS", "CRS of the grid", optional=True)
        return [
            parameters.polygons("AREA", "Area", "The ground to be mapped.", optional=False),
            parameters.amount("CELL_SIZE", "Cell size, in ground metres", "Networks see 16 cells across.", False),
            parameters.described(crs, "Also assigned to an area that has none."),
            parameters.raster_output("Study area"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...workflows.study_area import define_study_area

        output, cell_size = run.output_raster("OUTPUT"), run.optional_number("CELL_SIZE") or 0
        define_study_area(run.features("AREA", crs=run.crs("CRS")), cell_size, output, run.crs("CRS"), run.progress)
        run.style(output, styling.study_area)
        return {"OUTPUT": output}
