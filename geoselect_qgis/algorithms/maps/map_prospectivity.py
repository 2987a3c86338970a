from typing import Any

from ..common import parameters
from ..common.base import LEARNING, GeoSelectAlgorithm
from ..common.run import Run
from . import steps
from .predict import MAPS_HELP, STYLES, styled_maps
from .search import HOLDOUT_HELP


class MapProspectivity(GeoSelectAlgorithm):
    id_name = "mapprospectivity"
    title = "Map prospectivity"
    section = "maps"
    needs = LEARNING
    keywords = "cnn,deposits,targets,feature selection,uncertainty"
    help_paragraphs = (
        "Makes prospectivity and uncertainty maps from survey rasters and known deposits. It aligns the rasters, finds "
        "which of them help, trains convolutional networks on those, and maps the whole area.",
        "Only the rasters and the deposits are required. Mark any raster of class codes, such as geology, so that its "
        "numbers are not read as amounts.",
        MAPS_HELP,
        HOLDOUT_HELP,
    )

    def declare(self) -> list[parameters.Parameter]:
        return [
            steps.inputs(),
            steps.occurrences(),
            *steps.assembly_parameters(advanced=True),
            *steps.labelling_parameters(advanced=True),
            *steps.searching_parameters(advanced=True),
            *steps.training_parameters(advanced=True),
            *parameters.maps(),
            parameters.file_output("MODEL", "Model", parameters.MODEL_FILTER, optional=True),
            parameters.file_output("SELECTION", "Selection", parameters.SELECTION_FILTER, optional=True),
            parameters.report(),
            *steps.search_outputs(),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...workflows.prospectivity import map_prospectivity

        maps, files = run.output_rasters(*STYLES), run.output_files("MODEL", "SELECTION", "REPORT")
        selection = map_prospectivity(
            run.rasters("INPUTS"),
            run.features("OCCURRENCES"),
            maps["PROSPECTIVITY"],
            maps["UNCERTAINTY"],
            model=files.get("MODEL"),
            selection=files.get("SELECTION"),
            report=files.get("REPORT"),
            applicability=maps.get("APPLICABILITY"),
            attribution=maps.get("ATTRIBUTION"),
            provenance=run.provenance(),
            assembly=steps.assembly(run),
            labelling=steps.labelling(run),
            searching=steps.searching(run),
            training=steps.training(run),
            seed=run.integer("SEED"),
            progress=run.progress,
        )
        return {**styled_maps(run, maps), **files, **steps.search_values(selection)}
