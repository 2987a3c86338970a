"""What the search algorithms share."""

from typing import TYPE_CHECKING, Any

from ..common import parameters
from ..common.base import LEARNING, GeoSelectAlgorithm
from ..common.run import Run
from . import steps

if TYPE_CHECKING:
    from ...engine.search.strategy import Strategy

HOLDOUT_HELP = (
    "HOLDOUT_AUC is the score to believe. Each fold is hidden in turn, the whole search is repeated without it, and "
    "the result is scored there. HOLDOUT_AUC_ALL is the same with every group, so the difference is what selection "
    "bought, and VERDICT says whether that is more than luck. An AUC of 0.5 is chance, and 1 is perfect. A run that "
    "was cancelled resumes where it stopped."
)


class SearchAlgorithm(GeoSelectAlgorithm):
    needs = LEARNING
    keywords = "feature selection,evidence,subset"

    def strategy_parameters(self) -> list[parameters.Parameter]:
        raise NotImplementedError

    def strategy(self, run: Run) -> "Strategy":
        raise NotImplementedError

    def declare(self) -> list[parameters.Parameter]:
        return [
            parameters.stack(),
            parameters.labels(),
            *steps.searching_parameters(advanced=False),
            *self.strategy_parameters(),
            *steps.training_parameters(advanced=False),
            parameters.file_output("SELECTION", "Selection", parameters.SELECTION_FILTER),
            parameters.report(),
            *steps.search_outputs(),
        ]

    def execute(self, run: Run) -> dict[str, Any]:
        from ...workflows.search import search

        files = run.output_files("SELECTION", "REPORT")
        selection = search(
            run.raster("STACK"),
            run.raster("LABELS"),
            files["SELECTION"],
            steps.searching(run, self.strategy(run)),
            steps.training(run),
            run.integer("SEED"),
            run.progress,
            report=files.get("REPORT"),
            provenance=run.provenance(),
        )
        return {**files, **steps.search_values(selection)}
