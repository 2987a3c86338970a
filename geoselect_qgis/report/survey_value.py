"""The part of a report that says which survey is worth buying."""

from ..engine.maps.selection.findings import GroupValue, Selection
from .page import Interval, Page

MOST_ROWS = 40


def add_survey_value(page: Page, selection: Selection) -> None:
    page.heading("What each survey is worth")
    if selection.value is None:
        page.text("This needs several camps, and a recipe that can afford a map without each survey: not the paper's.")
        return
    page.text(
        "AUC of the blended map on unseen ground, with 95 % intervals. A survey earns its place if it does well alone, "
        "and is needed if the map suffers without it. A negative loss means that the map was better without."
    )
    page.table(
        ["Survey", "Alone", "Against a guess", "Lost without it", "Reading"],
        [
            (each.group, each.alone, Interval(each.alone, 0.3, 1, 0.5), each.lost, _reading(each))
            for each in selection.value.groups[:MOST_ROWS]
        ],
    )
    if len(selection.value.groups) > MOST_ROWS:
        page.text("The rest are in the selection file.")
    if selection.value.budgets:
        page.text(
            "The best set for each budget. Its AUC is that of buying by the other folds, and scoring on the hidden one."
        )
        page.table(
            ["Budget", "Buy", "AUC", "Against a guess"],
            [
                (f"{b.cost:,.10g}", ", ".join(b.groups), b.auc, Interval(b.auc, 0.3, 1, 0.5))
                for b in selection.value.budgets
            ],
        )


def _reading(value: GroupValue) -> str:
    if value.stand_ins:
        others = ", ".join(value.stand_ins)
        return (
            f"Useful, and interchangeable with {others}. Without any of them, the loss is {value.lost_with_stand_ins}."
        )
    if value.lost.low > 0 and value.alone.low > 0.5:
        return "Needed: nothing else replaces it."
    return "Useful alone, and adds no clear gain to the rest." if value.alone.low > 0.5 else "Not shown to help."
