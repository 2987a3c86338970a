"""Lengths as users type them: `5000`, `10 km`, `0.114°` or `16 cells`."""

import re

from ..engine import InputError
from ..files.rasters.stack import Stack

LENGTH = re.compile(r"(\d+\.?\d*(?:e[-+]?\d+)?|[.,]\d+|\d+,\d+)\s*(m|km|°|deg|degrees?|cells?)?")
AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")


def ground_metres(length: str | float, what: str, stack: Stack, bare_is_metres: bool) -> tuple[float, float]:
    """North to south and east to west, at the stack's centre. A bare number is in metres or in the map's units."""
    match = LENGTH.fullmatch(str(length).strip().lower())
    if not match or AMBIGUOUS.fullmatch(match[1]):
        raise InputError(f"The {what} '{length}' is not a length such as 5000 m, 12.5 km, 0.114° or 16 cells.")
    number = float(match[1].replace(",", "."))
    unit = match[2] or ("m" if bare_is_metres else "map")
    if unit in ("m", "km"):
        return (number * (1000 if unit == "km" else 1),) * 2
    height, width = stack.geodesy.cell_metres()
    if unit.startswith("cell"):
        return number * height, number * width
    if unit == "map":
        return number * height / stack.grid.cell_size[0], number * width / stack.grid.cell_size[1]
    north_south, east_west = stack.geodesy.degree_metres()
    return number * north_south, number * east_west
