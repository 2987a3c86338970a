from ..common import Parameter, Run, parameters, workflows
from .search import HOLDOUT_HELP, SearchAlgorithm


class SearchGenetic(SearchAlgorithm):
    id_name = "searchgenetic"
    title = "Search evidence (genetic, against cost)"
    needs = ("pymoo",)
    help_paragraphs = (
        "Trades the score against the number of layers, or against what the surveys cost, with NSGA-II.",
        "The log and the selection file list the Pareto front: the subsets that nothing cheaper beats. The one "
        "recommended is the cheapest that is within a standard error of the best.",
        HOLDOUT_HELP,
    )

    def strategy_parameters(self) -> list[Parameter]:
        return [
            parameters.whole_number("POPULATION", "Population", 24, 4, 500, "Subsets in each generation."),
            parameters.whole_number("GENERATIONS", "Generations", 20, 1, 1000, "How long the subsets evolve."),
        ]

    def strategy(self, run: Run) -> "workflows.Strategy":
        return workflows.Genetic(run.integer("POPULATION"), run.integer("GENERATIONS"))
