"""Units of concentration and of length, as people write them."""

import re
from typing import NamedTuple

FOOT = 0.3048  # metres
SAME_LENGTH = 1e-5  # the US survey foot differs by less, and nobody writes which foot they mean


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
