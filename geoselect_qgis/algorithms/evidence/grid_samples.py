"""The dialog 'Grid samples'."""

from qgis.core import Qgis

from ..common import Parameter, Run, parameters, workflows
from .shared import EvidenceAlgorithm

TRANSFORMS = {
    "automatic": "Automatic",
    "none": "None",
    "log": "Log",
    "clr": "Centred log-ratio",
    "components": "Principal components of the log-ratios",
}


class GridSamples(EvidenceAlgorithm):
    id_name = "gridsamples"
    title = "Grid samples"
    keywords = "geochemistry,assays,interpolate,csv,excel"
    reads_tables = True
    help_paragraphs = (
        "Grids many columns of assays or readings at once, as a layer for each.",
        "The input is a point layer, or a CSV or Excel table with columns of coordinates. With no fields chosen, every "
        "column of measurements is gridded.",
        "A value below detection (&lt;2, or -2 in a column of concentrations) becomes half the limit, and one above it "
        "(&gt;1000) the limit. NS, -9999 and blanks are missing. Real negative readings stay. The log says how each "
        "column was read.",
        "Repeated sites are averaged, and each cell is weighted from its 12 nearest by inverse distance. Cells far "
        "from any sample are left empty.",
    )

    def declare(self) -> list[Parameter]:
        automatic = "Automatic takes log10 of concentrations, and of other positive values with a long tail."
        own = [
            parameters.fields("FIELDS", "Fields", "INPUT", "By default, every column of measurements.", many=True),
            parameters.choice("TRANSFORM", "Transform", TRANSFORMS, automatic, advanced=False),
            parameters.fields("LEVEL_FIELD", "Level campaigns by", "INPUT", "Brings each to the same median."),
            parameters.amount(
                "MAX_DISTANCE", "Greatest distance from a sample, in metres", "By default, from their spacing."
            ),
            parameters.negatives(),
            parameters.text("GROUP", "Group", "By default, the input's name."),
            parameters.text("X_FIELD", "A table's X column", "By default X, easting, longitude or the like."),
            parameters.text("Y_FIELD", "A table's Y column", "By default Y, northing, latitude or the like."),
        ]
        return self.around("Samples", Qgis.ProcessingSourceType.Vector, own, "Gridded samples")

    def make(self, run: Run, output: str) -> None:
        settings = workflows.Gridding(
            run.choice("TRANSFORM", TRANSFORMS),
            run.text("LEVEL_FIELD"),
            run.optional_number("MAX_DISTANCE"),
            run.negatives(),
            run.text("GROUP"),
        )
        samples = run.features("INPUT", run.crs("INPUT_CRS"), run.text("X_FIELD"), run.text("Y_FIELD"))
        workflows.grid_samples(samples, run.fields("FIELDS"), run.raster("GRID"), output, settings, run.progress)
