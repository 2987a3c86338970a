"""The nested holdout: the whole procedure is repeated without each fold, and only then scored on it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ..progress import Progress

Learnt = TypeVar("Learnt")
Scored = TypeVar("Scored")


def nested_holdout(
    folds: Sequence[int],
    learn: Callable[[int | None, Progress], Learnt],
    score: Callable[[int, Learnt, Progress], Scored],
    relearn: bool,
    learning_share: float,
    progress: Progress,
) -> tuple[Learnt, list[Scored]]:
    """What to deliver, and each fold's scores.

    `learn` is told the fold that it must not see. With `relearn`, it is last told None, and delivers what it learns
    from all the data. Otherwise the first fold's is delivered. `learning_share` is its part of a fold's time.
    """
    stage = progress.stages(folds=len(folds), final=learning_share * relearn)
    learnt = []
    scored = []
    for fold, part in stage["folds"].each(folds):
        learnt.append(learn(fold, part.part(0, learning_share)))
        scored.append(score(fold, learnt[-1], part.part(learning_share, 1)))
    return learn(None, stage["final"]) if relearn else learnt[0], scored
