from ..common import Parameter, Results, Run, parameters, workflows
from .assemble_stack import assembly, assembly_parameters, inputs
from .label_occurrences import labelling, labelling_parameters
from .predict import MAPS_HELP, explaining_maps, styled_maps
from .search import HOLDOUT_HELP, search_outputs, search_values, searching, searching_parameters, styled_held_out
from .train_model import LearningAlgorithm, effort, training, training_parameters


class MapProspectivity(LearningAlgorithm):
    id_name = "mapprospectivity"
    title = "Map prospectivity"
    section = "maps"
    keywords = "cnn,deposits,targets,feature selection,uncertainty"
    reads_tables = True
    help_paragraphs = (
        "Makes prospectivity and uncertainty maps from survey rasters and known deposits. It aligns the rasters, finds "
        "which of them help, learns from those what the deposits have in common, and maps the whole area.",
        "Only the rasters and the deposits are required. Mark any raster of class codes, such as geology, so that its "
        "numbers are not read as amounts.",
        MAPS_HELP,
        HOLDOUT_HELP,
    )

    def declare(self) -> list[Parameter]:
        return [
            inputs(),
            parameters.occurrences(),
            *assembly_parameters(advanced=True),
            *labelling_parameters(advanced=True),
            *searching_parameters(advanced=True),
            *training_parameters(advanced=True),
            *parameters.maps()[:2],
            parameters.report(),
            *parameters.maps()[2:],
            parameters.file_output("MODEL", "Model", parameters.MODEL_FILTER, optional=True),
            parameters.file_output("SELECTION", "Selection", parameters.SELECTION_FILTER, optional=True),
            *search_outputs(),
        ]

    def execute(self, run: Run) -> Results:
        maps = explaining_maps(run, "APPLICABILITY", "UNCERTAINTY", "PROSPECTIVITY")
        files = run.output_files("MODEL", "SELECTION", "REPORT")
        held_out = run.output_rasters("HELD_OUT")
        selection = workflows.map_prospectivity(
            run.rasters("INPUTS"),
            run.features("OCCURRENCES"),
            maps["PROSPECTIVITY"],
            maps["UNCERTAINTY"],
            model=files.get("MODEL"),
            selection=files.get("SELECTION"),
            report=files.get("REPORT"),
            applicability=maps.get("APPLICABILITY"),
            attribution=maps.get("ATTRIBUTION"),
            effort=effort(run),
            compare=run.rasters("COMPARE"),
            held_out=held_out.get("HELD_OUT"),
            provenance=run.provenance(),
            assembly=assembly(run),
            labelling=labelling(run),
            searching=searching(run),
            training=training(run),
            seed=run.integer("SEED"),
            progress=run.progress,
        )
        return {**styled_held_out(run, held_out), **styled_maps(run, maps), **files, **search_values(selection)}
