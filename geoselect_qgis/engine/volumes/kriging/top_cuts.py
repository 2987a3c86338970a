"""Where a few extreme assays stand apart from the rest."""

import numpy as np

from ...arrays import Floats

TAIL = 0.02  # of the samples
BREAK = 1.15  # one grade against the next below it
LEAST_SAMPLES = 50


def suggested_top_cut(grades: Floats) -> float | None:
    """The grade at which the upper tail first breaks up, or None if it holds together."""
    tail = np.sort(grades)[-max(2, round(TAIL * len(grades))) :]
    if len(grades) < LEAST_SAMPLES or grades.min() < 0:
        return None
    breaks = np.flatnonzero((tail[1:] > BREAK * tail[:-1]) & (tail[:-1] > 0))
    return float(tail[breaks[0]]) if len(breaks) else None
