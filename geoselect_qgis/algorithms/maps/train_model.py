from typing import Any

from qgis.core import QgsProcessingParameterFile

from ..common import parameters
from ..common.base import LEARNING, GeoSelectAlgorithm
from ..common.run import Run
from . import steps


class TrainModel(GeoSelectAlgorithm):
    id_name = "trainmodel"
    title = "Train model"
    needs = LEARNING
    keywords = "cnn,neural network,ensemble"
    help_paragraphs = (
        "Trains an ensemble of convolutional networks on the selected groups, or on every layer without a selection.",
        "It learns from all labelled ground outside any validation area, so a score of its map against the same "
        "deposits would flatter it. Quote the search's HOLDOUT_AUC instead.",
        "The fast recipe gives each group a small network of its own, and blends them with a forest and a logistic "
        "model in shares that are learnt on the folds. The paper's is one larger network, trained for 100 epochs. "
        "Both use CUDA where it is present, and the log says so.",
    )

    def declare(self) -> list[parameters.Parameter]:
        selection = QgsProcessingParameterFile(
            "SELECTION", "Selection", optional=True, fileFilter=parameters.SELECTION_FILTER
        )
        return [
            parameters.stack(),
            parameters.labels(),
            parameters.described(selection, "From one of the searches."),
            *steps.training_parameters(advanced=False),
            parameters.file_output("MODEL", "Model", parameters.MODEL_FILTER),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...workflows.train import train_model

        output, selection = run.output_file("MODEL"), run.input_file("SELECTION") or None
        stack, labels = run.raster("STACK"), run.raster("LABELS")
        train_model(stack, labels, output, selection, steps.training(run), run.integer("SEED"), run.progress)
        return {"MODEL": output}
