from qgis.core import Qgis

from ..common import Parameter, Run, parameters, workflows
from .shared import EvidenceAlgorithm


class RasterizeGeology(EvidenceAlgorithm):
    id_name = "rasterizegeology"
    title = "Rasterize geology"
    keywords = "lithology,polygons,classes,age"
    reads_tables = True
    help_paragraphs = (
        "Turns the fields of a geology map into layers, with a group for each field.",
        "A field of text gives a layer of ones and zeros for each class. Classes that cover under 0.1 % of the map are "
        "pooled, and the log lists them. A field of numbers, such as an age, gives one layer of values, even if the "
        "numbers are stored as text.",
        "Invalid polygons are repaired. Where polygons overlap, the smaller one shows.",
    )

    def declare(self) -> list[Parameter]:
        own = [
            parameters.fields("FIELDS", "Fields", "INPUT", "Such as the rock class and the age.", many=True),
            parameters.fields(
                "CLASS_FIELDS", "Fields whose numbers are class codes", "INPUT", "Such as a unit number.", many=True
            ),
        ]
        return self.around("Geology", Qgis.ProcessingSourceType.VectorPolygon, own, "Geology layers")

    def make(self, run: Run, output: str) -> None:
        polygons = run.features("INPUT", crs=run.crs("INPUT_CRS"))
        grid = run.raster("GRID")
        workflows.rasterize_geology(
            polygons, run.fields("FIELDS"), grid, output, run.fields("CLASS_FIELDS"), run.progress
        )
