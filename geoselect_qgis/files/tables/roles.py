"""What a column is, from its heading and its values."""

import re
from collections.abc import Sequence
from enum import StrEnum

import numpy as np
from scipy.spatial import KDTree

from ...engine.arrays import Floats
from ...engine.evidence.readings import NO_RESULT, UnreadableError, is_number, parse_readings
from ...engine.evidence.units import Unit, unit_named, without_unit
from . import headings
from .headings import ends_in, has_word

FLAGS = {"<": -1, "<=": -1, "≤": -1, ">": 1, ">=": 1, "≥": 1, "=": 0}
MOST_CODES = 30  # whole numbers that may be classes
LEAST_TO_JUDGE = 10  # values, from which a pattern is no chance
MOST_JUDGED = 5000  # cells of a column
PLACE_WORDS = re.compile(r"east(ing)?|north(ing)?|lon|long|longitude|lat|latitude")


class Role(StrEnum):
    COORDINATE = "coordinate"
    IDENTIFIER = "identifier"
    CONCENTRATION = "concentration"
    READING = "reading"  # whose negative values are real
    NUMBER = "number"  # either of those two, as its negative values show
    CLASS = "class"
    FLAG = "flag"
    UNIT = "unit"
    EMPTY = "empty"


MEASURED = (Role.CONCENTRATION, Role.READING, Role.NUMBER)


def role_by_heading(title: str, unit: Unit | None) -> Role | None:
    """A unit of concentration outranks every word but those of a transform: Au_Grav_ppm is an assay."""
    if has_word(title, headings.TRANSFORMED):
        return Role.READING
    if unit:
        return Role.READING if unit.is_length else Role.CONCENTRATION
    if ends_in(title, headings.CLASS):
        return Role.CLASS
    if ends_in(title, headings.IDENTIFIER):
        return Role.IDENTIFIER
    if has_word(title, headings.GEOPHYSICS):
        return Role.READING
    return Role.CONCENTRATION if headings.names_a_substance(title) else None


def role_of(title: str, cells: Sequence[object], unit: Unit | None, places: Floats | None, mark: str) -> Role:
    """`unit` is any that was stated outside the cells. `places` are the rows' (x, y), and `mark` the decimal one."""
    filled = [row for row, cell in enumerate(cells) if cell is not None and cell != "" and cell == cell]
    rows = filled[:: len(filled) // MOST_JUDGED + 1]
    texts = {str(cells[row]).strip() for row in rows} - {""}
    if not texts:
        return Role.EMPTY
    if any(FLAGS.get(text) for text in texts) and all(text in FLAGS or NO_RESULT.fullmatch(text) for text in texts):
        return Role.FLAG
    if all(map(unit_named, texts)) and (ends_in(title, headings.COMPANION) or min(map(len, texts)) > 2):
        return Role.UNIT
    split = {text: without_unit(text) for text in texts if not NO_RESULT.fullmatch(text)}
    # 1m and 2m may be codes, so it takes a unit of concentration to make cells measurements.
    unit = unit or next((own for _, own in split.values() if own and not own.is_length), None)
    numbers = {text for text, (number, _) in split.items() if is_number(number)}
    words = set(split) - numbers
    named = role_by_heading(title, unit)
    if named in MEASURED and len(numbers) >= len(words) / 2:
        return named if numbers else Role.EMPTY
    if named is Role.IDENTIFIER or any(re.fullmatch(r"0\d+", text) for text in numbers):
        return Role.IDENTIFIER
    is_whole = all(re.fullmatch(r"-?\d+(\.0)?", text) for text in numbers)
    if len(numbers) <= len(words) or (is_whole and (named is Role.CLASS or (words and len(numbers) <= MOST_CODES))):
        return Role.CLASS
    try:
        values = parse_readings([without_unit(cells[row])[0] for row in rows], mark).values
    except UnreadableError:
        return Role.NUMBER  # reading it will name the cell
    known = ~np.isnan(values)
    return _role_by_values(title, values[known], None if places is None else places[rows][known], len(filled))


def _role_by_values(title: str, values: Floats, places: Floats | None, count: int) -> Role:
    """`values` are an even sample, in order, of `count`."""
    if len(values) < LEAST_TO_JUDGE:
        return Role.COORDINATE if has_word(title, PLACE_WORDS) else Role.NUMBER
    if not (values % 1).any() and _counts_off(values, count):
        return Role.IDENTIFIER
    if places is None or (placed := np.isfinite(places).all(1)).sum() < LEAST_TO_JUDGE or not np.ptp(values):
        return Role.COORDINATE if has_word(title, PLACE_WORDS) else Role.NUMBER
    values, places = values[placed], places[placed]
    # The same places in another unit or projection are nearly a plane over these. Rounded ones are less so.
    terms = np.column_stack([places - places.mean(0), np.ones(len(places))])
    left = values - terms @ np.linalg.lstsq(terms, values, rcond=None)[0]
    if left.std() <= (0.7 if has_word(title, PLACE_WORDS) else 0.01) * values.std():
        return Role.COORDINATE
    if not (values % 1).any() and len(np.unique(values)) <= len(values) / 5:
        # Map sheets and zones: a sample's neighbour nearly always has the same, and not because most do.
        sites, first = np.unique(places, axis=0, return_index=True)
        nearest = KDTree(sites).query(sites, [2])[1][:, 0].clip(max=len(sites) - 1)
        by_chance = np.square(np.unique(values[first], return_counts=True)[1] / len(first)).sum()
        if by_chance < 0.6 and np.mean(values[first] == values[first][nearest]) > 0.85:
            return Role.CLASS
    return Role.NUMBER


def _counts_off(values: Floats, count: int) -> bool:
    """Whether whole numbers are dates, or number the rows: nearly all different, and rising or close to consecutive."""
    if ((values // 10_000 >= 1900) & (values // 10_000 <= 2100) & (values // 100 % 100 <= 12)).all():
        return True
    distinct = np.unique(values)
    if len(distinct) < 0.9 * len(values):
        return False
    step = np.ceil(count / len(values))
    is_rising = (np.diff(values) >= 0).all() and np.ptp(np.diff(values)) < np.ptp(values) / 2 < values[0]
    return bool(is_rising or np.mean(np.diff(distinct) <= step) >= 0.6)
