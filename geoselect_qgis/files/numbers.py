"""Numbers, null codes and units, as people and laboratories write them."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, Mask

DUMMY = 1e30  # survey programs mark gaps with -1e32 and the like
ALWAYS = (-9999, -99999, -999999, -9999999, -9999.9, -9999.99, -999.25)
# These are also possible values, so the others must show that they are not.
SOMETIMES = (
    *(-99, -99.9, -999, -999.9, -999.99, -8888, 9999, 99999, 999999),
    *(-32768, -32767, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1),  # the ends of integer types
)
NEAREST = 20  # distinct values, with whose frequency a code's is compared
SPIKE = 20  # times as frequent as any of those

NUMBER = re.compile(r"([<>≤≥]?)=?([-+]?)(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?")
# With one mark and three digits after it, only the rest of the table says whether the mark is decimal.
EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
GROUPED = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}
# A laboratory's words for no result, and a spreadsheet's.
NO_RESULT = re.compile(
    r"[-–—*?.x]*|n[./]?[sadrc]\.?|nss|nan|null|nil|none|i[./]?s\.?|ins|lnr|snr|<\D*|b\.?d\.?l?\.?|lod|dl|tr|trace|#.*"
    r"|not? \w+|missing|pending|lost|insufficient.*",
    re.IGNORECASE,
)
NOT_DETECTED = re.compile(r"<[a-z.]*|n\.?d\.?|b\.?d\.?l?\.?|lod|<?dl|tr|trace")

FOOT = 0.3048  # metres
SAME_LENGTH = 1e-5  # the US survey foot differs by less, and nobody writes which foot they mean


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


class UnreadableError(ValueError):
    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


@dataclass(frozen=True)
class Readings:
    values: Floats  # NaN where missing, and the limit where flagged, if it was stated
    below: Mask
    above: Mask
    words: tuple[str, ...] = ()  # the texts that were taken for missing

    def of(self, rows: Ints) -> "Readings":
        return Readings(self.values[rows], self.below[rows], self.above[rows], self.words)


def _compact(cell: object) -> str:
    """In lower case, without a spreadsheet's leading quote, or spaces after a sign or between thousands."""
    text = "" if cell is None else str(cell).strip().lower().replace("−", "-")
    return re.sub(r"^'|(?<=[<>≤≥=+-])\s+|(?<=\d)[\s'’](?=\d{3}(?!\d))", "", text)


def _digits(cell: object) -> str:
    match = NUMBER.fullmatch(_compact(cell))
    return match[3] if match and any(form.fullmatch(match[3]) for form in GROUPED.values()) else ""


def is_number(cell: object) -> bool:
    return bool(_digits(cell))


def decimal_mark(cells: Iterable[object]) -> str:
    """The mark that these texts show to be decimal, or none if they show neither or both."""
    marks = set[str]()
    for digits in map(_digits, {cell for cell in cells if isinstance(cell, str)}):
        fitting = [mark for mark, form in GROUPED.items() if form.fullmatch(digits)]
        marks.update(fitting if len(fitting) == 1 else ())
    return marks.pop() if len(marks) == 1 else ""


def parse_readings(cells: Sequence[object], table_mark: str = "") -> Readings:
    """One column of a table. `table_mark` is the decimal mark to assume where the column itself does not show one.

    Text without a digit is missing, as are -9999 and its kind. Any other that is no number raises UnreadableError.
    """
    plain = _plain_numbers(cells) if table_mark != "," else None
    if plain is not None:
        return _readings(plain, np.zeros(len(cells)), [])
    mark = decimal_mark(cells) or table_mark
    parsed: dict[object, tuple[float, int]] = {}
    for index, cell in enumerate(cells):
        if cell not in parsed:
            parsed[cell] = _parse(cell, mark, index)
    values, flags = np.array([parsed[cell] for cell in cells], float).reshape(-1, 2).T.copy()
    missing = [cell for cell, (value, flag) in parsed.items() if math.isnan(value) and not flag]
    return _readings(values, flags, [cell.strip() for cell in missing if isinstance(cell, str)])


def _readings(values: Floats, flags: Floats, words: list[str]) -> Readings:
    values[~(np.abs(values) < DUMMY)] = np.nan  # first, since rounding the largest would overflow
    values[np.isin(values.round(2), ALWAYS)] = np.nan
    return Readings(values, flags < 0, flags > 0, tuple(sorted(set(words) - {""})))


def _plain_numbers(cells: Sequence[object]) -> Floats | None:
    """The quick way, for a column of nothing but blanks and numbers that numpy reads rightly."""
    if any(isinstance(cell, str) and "_" in cell for cell in cells):  # Python takes 12_3 for 123
        return None
    try:
        return np.array([None if cell == "" else cell for cell in cells], float)
    except (TypeError, ValueError):
        return None


def _parse(cell: object, mark: str, index: int) -> tuple[float, int]:
    """The value, and -1 or 1 if it is flagged as below or above a limit."""
    if isinstance(cell, Real):
        return float(cell), 0
    text = _compact(cell)
    if not re.search(r"\d", text) or text.startswith("#"):  # a spreadsheet's #DIV/0!
        return math.nan, -1 if NOT_DETECTED.fullmatch(text) else 0
    match = NUMBER.fullmatch(text)
    if not match or not is_number(text):
        raise UnreadableError(index, f"'{str(cell).strip()}' is not a number")
    flag, sign, digits, exponent = match.groups("")
    if not EITHER.fullmatch(digits):
        mark = next(mark for mark, form in GROUPED.items() if form.fullmatch(digits))
    elif not mark and "," in digits:
        thousands, decimal = digits.replace(",", ""), digits.replace(",", ".")
        raise UnreadableError(index, f"'{str(cell).strip()}' could be {thousands} or {decimal}, so write it that way")
    digits = digits.replace(".", "").replace(",", ".") if mark == "," else digits.replace(",", "")
    return float(sign + digits + exponent), (flag in (">", "≥")) - (flag in ("<", "≤"))


class Unit(NamedTuple):
    name: str
    size: float  # in ppm, or in metres
    is_length: bool = False


PPM = Unit("ppm", 1)
METRE = Unit("m", 1, True)
SPELLINGS = {
    PPM: "ppm g/t gpt gt mg/kg mgkg ug/g",
    Unit("ppb", 1e-3): "ppb ug/kg ng/g mg/t",
    Unit("ppt", 1e-6): "ppt ng/kg",
    Unit("%", 1e4): "% pct pc perc percent wt% wt.% wtpct",
    Unit("oz/t", 34.2857): "oz/t opt oz/ton ozt",  # troy ounces to a short ton
    METRE: "m metre metres meter meters masl",
    Unit("km", 1000, True): "km",
    Unit("ft", FOOT, True): "ft feet foot ftus usft",
}
_UNITS = {spelling: unit for unit, spellings in SPELLINGS.items() for spelling in spellings.split()}
_WITH_A_UNIT = re.compile(r"(.*\d)\s*([^\d\s][^\d]{0,9})")


def unit_named(text: object) -> Unit | None:
    return _UNITS.get(re.sub(r"[\s()\[\]]", "", str(text).casefold()).replace("μ", "u"))


def without_unit(cell: object) -> tuple[object, Unit | None]:
    """From '12 ppm' to '12' and its unit. Any other cell stays as it is."""
    match = _WITH_A_UNIT.fullmatch(cell.strip()) if isinstance(cell, str) and len(cell) < 50 else None
    unit = unit_named(match[2]) if match else None
    return (match[1], unit) if match and unit else (cell, None)


def length_name(metres: float) -> str:
    known = (unit.name for unit in SPELLINGS if unit.is_length and length_ratio(unit.size, metres) == 1)
    return next(known, f"units of {metres:g} m")


def length_ratio(metres: float, per: float) -> float:
    """How many of a unit of `per` metres make one of `metres`."""
    return 1.0 if abs(metres / per - 1) < SAME_LENGTH else metres / per
