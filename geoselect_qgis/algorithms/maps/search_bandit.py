from ..common import Parameter, Run, parameters, workflows
from .search import HOLDOUT_HELP, SearchAlgorithm

SCHEDULES = {name: name.title() for name in ("exponential", "linear", "rational", "elliptical")}


class SearchBandit(SearchAlgorithm):
    id_name = "searchbandit"
    title = "Search evidence (bandit)"
    help_paragraphs = (
        "Searches the subsets of a stack's groups with the paper's ε-greedy bandit.",
        "Each step scores a random subset with probability ε, and otherwise the one with the best mean so far. "
        "ε falls from 1 to 0.1 over the steps.",
        HOLDOUT_HELP,
    )

    def strategy_parameters(self) -> list[Parameter]:
        steps = "By default four per subset, from 50 to 1,000."
        return [
            parameters.whole_number("STEPS", "Steps", None, 1, 100_000, steps),
            parameters.choice("SCHEDULE", "Decay of ε", SCHEDULES, "How quickly exploring gives way to exploiting."),
        ]

    def strategy(self, run: Run) -> "workflows.Strategy":
        return workflows.Bandit(run.optional_integer("STEPS"), run.choice("SCHEDULE", SCHEDULES))
