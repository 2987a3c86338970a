"""Which classes of a categorical map get an indicator layer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from ..arrays import Floats

Class = TypeVar("Class")

RARE_SHARE = 0.001
MOST_CLASSES = 100
POOLED = "other"
LEAST_PLATEAU = 0.1  # of the cells that are not at the commoner end


def common_classes(cell_counts: Mapping[Class, int]) -> list[Class]:
    """The classes that stand alone, in their given order. The rest are pooled, unless that would be just one."""
    least = RARE_SHARE * sum(cell_counts.values())
    largest = sorted(cell_counts, key=lambda name: -cell_counts[name])[:MOST_CLASSES]
    kept = {name for name in largest if cell_counts[name] >= least}
    return [name for name in cell_counts if name in kept or len(kept) == len(cell_counts) - 1]


def is_indicator(values: Floats) -> bool:
    """Whether some known values are those of a class, in any unit. Resampled, one has fractions along its contacts.

    A density is mostly at its lowest too, but has no plateau at its highest.
    """
    margin = 1e-5 * np.ptp(values)
    lowest = np.mean(values <= values.min() + margin)
    highest = np.mean(values >= values.max() - margin)
    return bool(lowest + highest > 0.5 and min(lowest, highest) >= LEAST_PLATEAU * (1 - max(lowest, highest)))


def indicators(codes: Floats, kept: Sequence[float], pooled: bool) -> Iterator[Floats]:
    """A layer of ones and zeros for each kept code, and if `pooled`, one for all the others."""
    zeros = np.where(np.isnan(codes), np.float32("nan"), np.float32(0))
    for code in kept:
        yield zeros + (codes == code)
    if pooled:
        yield zeros + ~np.isin(codes, kept)
