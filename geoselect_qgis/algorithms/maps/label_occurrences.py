from typing import Any

from ..common import parameters, styling
from ..common.base import GeoSelectAlgorithm
from ..common.run import Run
from . import steps


class LabelOccurrences(GeoSelectAlgorithm):
    id_name = "labeloccurrences"
    title = "Label occurrences"
    keywords = "deposits,folds,validation"
    help_paragraphs = (
        "Turns known deposits into labels and spatial folds on a stack's grid.",
        "Ground is positive within a quarter patch of an occurrence, interim in a buffer around that, and negative "
        "beyond. Interim ground is not trained on. Distances are on the ground, whatever the CRS.",
        "The ground is cut into up to five folds with like numbers of occurrences. While a fold is held out, "
        "nothing within a patch of it is trained on. That needs at least eight occurrences, in two camps or more.",
        "With a validation area, networks train outside it and are scored inside it, as in the paper's split of "
        "south and north.",
    )

    def declare(self) -> list[parameters.Parameter]:
        return [
            parameters.stack(),
            steps.occurrences(),
            *steps.labelling_parameters(advanced=False),
            parameters.seed(),
            parameters.raster_output("Labels"),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...workflows.label import label_occurrences

        output, deposits, seed = run.output_raster("OUTPUT"), run.features("OCCURRENCES"), run.integer("SEED")
        labels = label_occurrences(run.raster("STACK"), deposits, output, steps.labelling(run), seed, run.progress)
        run.style(output, styling.zones(len(labels.fold_numbers), labels.fixed_split))
        return {"OUTPUT": output}
