"""Numbers as people and laboratories write them."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ..arrays import Floats, Ints, Mask
from .dummies import ALWAYS, DUMMY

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
