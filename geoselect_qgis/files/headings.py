"""Which of a table's columns hold its coordinates."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .grid import spatial_reference

DATUM = r"(dd|deg|m|utm|mga|wgs84|gda\d*|nad\d*)?"
# The headings of X and Y, in lower case without punctuation or bracketed units.
DEGREES = (re.compile(f"d?d?(lon|long|lng|longitude){DATUM}"), re.compile(f"d?d?(lat|latitude){DATUM}"))
EASTINGS = (
    re.compile(f"(utm|mga)?east(ing)?{DATUM}|(utm|mga)[ex]"),
    re.compile(f"(utm|mga)?nort(h|hing)?{DATUM}|(utm|mga)[ny]"),
)
PLAIN = (
    re.compile(f"(point|coord)?x(coord|coordinate)?{DATUM}"),
    re.compile(f"(point|coord)?y(coord|coordinate)?{DATUM}"),
)
SHORT = (re.compile("e"), re.compile("n"))


@dataclass(frozen=True)
class Placing:
    """What the user says of a table's coordinates. Whatever is empty is found from the column names."""

    crs: str = ""
    x: str = ""
    y: str = ""


def _bare(title: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", title.casefold())


def names_a_coordinate(title: str, others: Iterable[str]) -> bool:
    """Y and N are elements too, unless X or E stands among the `others`."""
    bare = _bare(title)
    return any(
        pattern.fullmatch(bare) and (len(bare) > 1 or any(pair[0].fullmatch(_bare(other)) for other in others))
        for pair in (DEGREES, EASTINGS, PLAIN, SHORT)
        for pattern in pair
    )


def coordinate_columns(header: Sequence[str], placing: Placing) -> tuple[tuple[int, int], bool] | None:
    """The columns of X and Y, and whether they are a longitude and a latitude."""
    bare = [_bare(title) for title in header]
    # Beside a column of minutes, degrees are only whole ones.
    bare = ["" if title.endswith("deg") and f"{title[:-3]}min" in bare else title for title in bare]

    def columns(given: str, pattern: re.Pattern[str]) -> list[int]:
        if given:
            return [index for index, title in enumerate(header) if title.casefold() == given.casefold()]
        return [index for index, title in enumerate(bare) if pattern.fullmatch(title)]

    projected = bool(placing.crs) and not spatial_reference(placing.crs).IsGeographic()
    for east, north in [EASTINGS, PLAIN, SHORT, DEGREES] if projected else [DEGREES, EASTINGS, PLAIN, SHORT]:
        xs, ys = columns(placing.x, east), columns(placing.y, north)
        if xs and ys:
            # Yttrium may be a second Y, and the coordinate is the one beside X.
            return (xs[0], min(ys, key=lambda index: abs(index - xs[0] - 0.5))), bool(DEGREES[0].fullmatch(bare[xs[0]]))
    return None
