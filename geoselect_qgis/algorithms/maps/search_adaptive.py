from typing import TYPE_CHECKING

from ..common import parameters
from ..common.run import Run
from .search import HOLDOUT_HELP, SearchAlgorithm

if TYPE_CHECKING:
    from ...engine.search.strategy import Strategy


class SearchAdaptive(SearchAlgorithm):
    id_name = "searchadaptive"
    title = "Search evidence (adaptive)"
    help_paragraphs = (
        "Finds the groups or single layers that help, with few trials. 'Map prospectivity' uses this search.",
        "What it learns of one subset informs those that resemble it. It repeats a trial where the ranking is in "
        "doubt, and stops when more would not change the answer.",
        HOLDOUT_HELP,
    )

    def strategy_parameters(self) -> list[parameters.Parameter]:
        steps = "The most subsets to score. By default 200, or five for each candidate if that is more."
        return [parameters.whole_number("STEPS", "Steps", None, 1, 2000, steps)]

    def strategy(self, run: Run) -> "Strategy":
        from ...engine.search.strategies.adaptive import Adaptive

        return Adaptive(run.optional_integer("STEPS"))
