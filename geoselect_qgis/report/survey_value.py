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
            (
                each.group,
                each.alone,
                Interval(each.alone, 0.3, 1, 0.5),
                each.lost,
                reading(each, each.group in selection.groups),
            )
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


def reading(value: GroupValue, kept: bool) -> str:
    """What its figures say, and why it is in the map or not."""
    if value.stand_ins:
        together = f"Losing all of them would cost {value.lost_with_stand_ins}."
        others = ", ".join(value.stand_ins)
        if kept:
            return f"Useful, and interchangeable with {others}. Kept. {together}"
        return f"Useful, but left out, since {others} can stand in. {together}"
    if value.lost.low > 0:
        needed = "Needed: nothing else replaces it."
        return f"{needed} Kept." if kept else "The map does better with it, but the search left it out. Force it in."
    if value.alone.low > 0.5:
        return "Useful alone, so kept, though it adds no clear gain." if kept else "Left out: the rest do as well."
    return "Kept, since there are too few camps to rule it out." if kept else "Not shown to help, and left out."
