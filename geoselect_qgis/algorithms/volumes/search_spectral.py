from qgis.core import QgsProcessingOutputNumber, QgsProcessingOutputString, QgsProcessingParameterField

from ..common import GeoSelectAlgorithm, Parameter, Results, Run, execution, parameters, workflows
from . import spectral

TARGETS = {"automatic": "Tell from the field", "grade": "A grade", "classes": "Rock types"}
SPLITS = {"holes": "Whole holes", "random": "The paper's random 70/10/20 (flatters the score)"}
RECIPES = {"default": "Default", "paper": "The paper's"}
RIVALS = {
    "ALL": "A network on all features",
    "NEAREST": "Nearest neighbour",
    "KRIGING": "Kriging",
    "FOREST": "A forest",
}


class SearchSpectral(GeoSelectAlgorithm):
    id_name = "searchspectral"
    title = "Search spectral features"
    section = "volumes"
    keywords = "3d,grade,rock type,lithology,nsga,genetic,drillholes,feature selection"
    needs = ("sklearn", "pymoo")
    reads_tables = True
    help_paragraphs = (
        "Learns a grade or rock type from drillhole samples, with the few features that help. A genetic search trades "
        "error against the number of features, around a small network.",
        "The score to believe is that on unseen holes: R² for a grade, or balanced accuracy for rock types. Each fifth "
        "of the holes is hidden in turn, the whole search is repeated without it, and the result is scored there. "
        "Kriging, the nearest sample, a forest and a network on all features are scored on the same holes. A run that "
        "was cancelled resumes where it stopped.",
    )

    def declare(self) -> list[Parameter]:
        paper = "The paper's uses spectral features alone, with its genetic operators and no blend."
        return [
            spectral.features_file(),
            parameters.table("SAMPLES", "Samples", "From 'Desurvey drillholes', or a table with X, Y and Z."),
            QgsProcessingParameterField("FIELD", "Grade or rock type", parentLayerParameterName="SAMPLES"),
            parameters.fields("HOLE_FIELD", "Hole", "SAMPLES", "By default, a usual name such as BHID."),
            parameters.choice("TARGET", "The field holds", TARGETS, "Text, or a few whole numbers, is rock types."),
            parameters.negatives(),
            parameters.choice("SPLIT", "Hold out", SPLITS, "Neighbouring samples in a hole give each other away."),
            parameters.choice("RECIPE", "Recipe", RECIPES, paper),
            parameters.whole_number("POPULATION", "Population", 20, 4, 1000, "Subsets in each generation."),
            parameters.whole_number("GENERATIONS", "Generations", 20, 1, 1000, "Of the genetic search."),
            *execution.journal_and_cluster_parameters(),
            parameters.seed(),
            parameters.file_output("MODEL", "Model", parameters.MODEL_FILTER),
            parameters.file_output("SELECTION", "Selection", parameters.SELECTION_FILTER, optional=True),
            parameters.report(),
            QgsProcessingOutputNumber("HOLDOUT_SCORE", "Score on unseen holes"),
            QgsProcessingOutputNumber("HOLDOUT_SCORE_LOW", "Lower end of its 95 % interval"),
            QgsProcessingOutputNumber("HOLDOUT_SCORE_HIGH", "Upper end of its 95 % interval"),
            *(QgsProcessingOutputNumber(f"HOLDOUT_SCORE_{name}", f"{title}'s score") for name, title in RIVALS.items()),
            QgsProcessingOutputString("SELECTED_FEATURES", "Selected features"),
            QgsProcessingOutputNumber("FITS", "Networks trained"),
        ]

    def execute(self, run: Run) -> Results:
        files = run.output_files("MODEL", "SELECTION", "REPORT")
        settings = workflows.SpectralSettings(
            run.choice("RECIPE", RECIPES),
            run.choice("SPLIT", SPLITS),
            run.integer("POPULATION"),
            run.integer("GENERATIONS"),
        )
        found = workflows.search_spectral(
            run.input_file("FEATURES"),
            run.features("SAMPLES", metric=True),
            run.text("FIELD"),
            run.text("HOLE_FIELD"),
            files["MODEL"],
            selection=files.get("SELECTION"),
            report=files.get("REPORT"),
            target=run.choice("TARGET", TARGETS),
            negatives=run.negatives(),
            settings=settings,
            journal=execution.journal(run),
            cluster=execution.cluster(run),
            seed=run.integer("SEED"),
            provenance=run.provenance(),
            progress=run.progress,
        )
        return {
            **files,
            "HOLDOUT_SCORE": found.score.value,
            "HOLDOUT_SCORE_LOW": found.score.low,
            "HOLDOUT_SCORE_HIGH": found.score.high,
            **{f"HOLDOUT_SCORE_{name.upper()}": rival.score.value for name, rival in found.rivals.items()},
            "SELECTED_FEATURES": "; ".join(found.features),
            "FITS": found.fits,
        }
