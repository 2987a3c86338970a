"""Numbers that stand for no value, in a table, a grid or a volume that does not say so."""

import numpy as np

from ..arrays import Floats

DUMMY = 1e30  # survey programs mark gaps with -1e32 and the like
ALWAYS = (-9999, -99999, -999999, -9999999, -9999.9, -9999.99, -999.25)
# These are also possible values, so the others must show that they are not.
SOMETIMES = (
    *(-99, -99.9, -999, -999.9, -999.99, -8888, 9999, 99999, 999999),
    *(-32768, -32767, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1),  # the ends of integer types
)
NEAREST = 20  # distinct values, with whose frequency a code's is compared
SPIKE = 20  # times as frequent as any of those


def is_code(values: Floats, code: float) -> np.ndarray:
    """In single precision, as most files hold it."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False) == np.float32(code)


def dummies_among(sample: Floats, codes: tuple[float, ...] = SOMETIMES) -> list[float]:
    """Those of the codes that cannot be real beside these values, whether or not the sample holds them.

    Such a code lies far beyond all else. A negative one may instead be far commoner than the values around it;
    a positive one that is, is more likely a reading's upper limit.
    """
    known = sample[np.abs(sample) < DUMMY]
    counts = {code: np.count_nonzero(is_code(known, code)) for code in (*ALWAYS, *codes)}
    for code in (code for code, count in counts.items() if count):
        known = known[~is_code(known, code)]
    values, frequencies = np.unique(known, return_counts=True)
    if not len(values):
        return []
    low, high = float(values[0]), float(values[-1])

    def is_dummy(code: float) -> bool:
        gap = max(low - code, code - high)
        if code > 0:
            # Beside a single value, 255 is the other half of a mask. Beside a long tail, 9999 is part of it.
            return code > high and gap > 0.5 * (high - low) and (len(values) > 1 or code > 255)
        nearest = frequencies[np.argsort(np.abs(values - code))[:NEAREST]]
        return low > code / 10 or (low > code and gap > 2 * (high - low)) or counts[code] > SPIKE * nearest.max()

    return [code for code in codes if is_dummy(code)]
