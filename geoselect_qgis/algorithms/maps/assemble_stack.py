from typing import Any

from ..common import parameters, styling
from ..common.base import GeoSelectAlgorithm
from ..common.run import Run
from . import steps


class AssembleStack(GeoSelectAlgorithm):
    id_name = "assemblestack"
    title = "Assemble stack"
    keywords = "align,resample,merge,bands"
    help_paragraphs = (
        "Brings rasters of any CRS, extent and cell size onto one grid, as named layers in groups.",
        "Values keep their units, and a gap in one survey leaves the others as they are. Rasters of class codes are "
        "never interpolated: each class becomes a layer of ones and zeros.",
        "A search takes or leaves a group as a whole. A band keeps the group that it carries, and otherwise each "
        "raster is one group. The table of groups overrides both, with patterns such as mag* or *_ppm.",
    )

    def declare(self) -> list[parameters.Parameter]:
        return [
            steps.inputs(),
            *steps.assembly_parameters(advanced=False),
            parameters.raster_output("Stack"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...workflows.assemble import assemble_stack

        output = run.output_raster("OUTPUT")
        assemble_stack(run.rasters("INPUTS"), output, steps.assembly(run), run.progress)
        run.style(output, styling.first_layer)
        return {"OUTPUT": output}
