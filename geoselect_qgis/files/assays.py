"""A laboratory's conventions in a column of assays: censored values, and codes for "not assayed".

Censored values are replaced by simple substitution, with half the lower detection limit. That is the custom in
exploration geochemistry, but it biases a column's statistics where much of it is censored (Helsel, 2006, Chemosphere
65, 2434-2439).
"""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..core.arrays import Floats, Mask
from .numbers import Readings, null_codes_among

_NOT_ASSAYED = re.compile(r"99+(\.9+)?|(\d)\2{3,}")  # -999, -5555 and the like
_MAX_SHARE_UNDER_LIMIT = 0.2  # some readings may lie under a detection limit, if they come from a better laboratory
_MIN_VALUES_FOR_NULL_CODES = 6  # with fewer, nothing shows that -999 lies outside the data

# What negative values are: detection limits if True, real readings if False, null codes if "missing". None infers it.
Negatives = bool | Literal["missing"] | None


@dataclass(frozen=True)
class Assay:
    """A column of measurements, with substitutes for its censored values and NaN for its null codes."""

    name: str
    values: Floats  # NaN where missing
    below: Mask  # censored at the lower detection limit
    above: Mask  # censored at the upper one
    concentration: bool  # False for a signed reading, such as a magnetic anomaly
    codes: tuple[float, ...] = ()  # the negative values that were taken for no result


def resolve_limits(name: str, readings: Readings, concentration: bool | None, negatives: Negatives = None) -> Assay:
    """Substitute half the detection limit for each value below it, and the limit itself for each value above it.

    `concentration` is None where the heading does not say. Some laboratories write <5 as -5, and some write -9 for
    no result. Unless `negatives` says which is meant, that is inferred from the other values.
    """
    values = readings.values.copy()
    below = readings.below.copy()
    may_have_limits = concentration is not False or bool(below.any())
    concentration = bool(concentration or below.any())

    # Each distinct negative value is a null code, a detection limit or a detected reading.
    magnitudes = np.unique(-values[values < 0])
    is_null = np.array([bool(_NOT_ASSAYED.fullmatch(f"{each:.10g}")) for each in magnitudes], bool)
    if negatives == "missing":
        is_null[:] = True
    elif negatives is None:
        negatives = may_have_limits and _look_like_limits(magnitudes[~is_null], values[values >= 0], concentration)
        if negatives:
            detected = values[(values > 0) & ~below]
            for index, magnitude in enumerate(magnitudes.tolist()):
                is_null[index] |= magnitude not in values[below] and _too_high_for_a_limit(magnitude, detected)
        elif not concentration:
            has_enough = np.isfinite(values).sum() >= _MIN_VALUES_FOR_NULL_CODES
            is_null = np.isin(-magnitudes, null_codes_among(values) if has_enough else [])
    elif not negatives:
        is_null[:] = False
    null_codes = -magnitudes[is_null]
    values[np.isin(values, null_codes)] = np.nan

    if negatives:
        below |= values < 0
        values = np.abs(values)
    if below.any():
        # A cell such as "BDL" states no limit, so it takes the lowest that is stated, or else the lowest reading.
        stated = values[below & (values > 0)]
        limits = stated if len(stated) else values[values > 0]
        values[below & ~(values > 0)] = limits.min() if len(limits) else np.nan
        values[below] /= 2
    return Assay(name, values, below, readings.above, concentration or bool(below.any()), tuple(null_codes.tolist()))


def _too_high_for_a_limit(limit: float, detected: Floats) -> bool:
    """Return whether too much was detected under `limit` for it to be a detection limit."""
    if not len(detected):
        return False
    under = np.count_nonzero(detected < limit)
    return bool(limit > 5 * np.median(detected) or (under > 1 and under > _MAX_SHARE_UNDER_LIMIT * len(detected)))


def _look_like_limits(limits: Floats, others: Floats, concentration: bool) -> bool:
    """Return whether the magnitudes of a column's negative values look like detection limits.

    Limits are a few round numbers. Unless the column is known to be a concentration, they must also lie low among the
    `others`.
    """
    if not all(float(f"{limit:.2g}") == float(f"{limit:.6g}") for limit in limits):
        return False
    if concentration or not len(limits):
        return len(limits) <= max(5, len(np.unique(others)) / 4)
    return len(limits) <= 3 and len(others) > 0 and limits.min() <= others.min() and limits.max() <= np.median(others)
