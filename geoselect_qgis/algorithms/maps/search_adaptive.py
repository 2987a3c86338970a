from ..common import Parameter, Run, parameters, workflows
from .search import HOLDOUT_HELP, SearchAlgorithm


class SearchAdaptive(SearchAlgorithm):
    id_name = "searchadaptive"
    title = "Search evidence (adaptive)"
    help_paragraphs = (
        "Finds the groups or single layers that help, with few trials. 'Map prospectivity' uses this search.",
        "What it learns of one subset informs those that resemble it. It repeats a trial where the ranking is in "
        "doubt, and stops when more would not change the answer.",
        HOLDOUT_HELP,
    )

    def strategy_parameters(self) -> list[Parameter]:
        steps = "The most subsets to score. By default 200, or five for each candidate if that is more."
        return [parameters.whole_number("STEPS", "Steps", None, 1, 2000, steps)]

    def strategy(self, run: Run) -> "workflows.Strategy":
        return workflows.Adaptive(run.optional_integer("STEPS"))
