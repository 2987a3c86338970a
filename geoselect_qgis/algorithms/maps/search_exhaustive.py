from ..common import Parameter, Run, parameters, workflows
from .search import HOLDOUT_HELP, SearchAlgorithm


class SearchExhaustive(SearchAlgorithm):
    id_name = "searchexhaustive"
    title = "Search evidence (exhaustive)"
    help_paragraphs = (
        "Scores every subset of a stack's groups, several times each. It takes up to 12 groups.",
        "The selection file lists each subset's mean and spread, and 'Train model' takes it.",
        HOLDOUT_HELP,
    )

    def strategy_parameters(self) -> list[Parameter]:
        return [
            parameters.whole_number("REPEATS", "Repeats", 3, 1, 1000, "How often each subset is trained and scored.")
        ]

    def strategy(self, run: Run) -> "workflows.Strategy":
        return workflows.Exhaustive(run.integer("REPEATS"))
