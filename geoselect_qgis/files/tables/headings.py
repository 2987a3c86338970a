"""Which of a table's columns hold its coordinates."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..rasters.grid import spatial_reference

DATUM = r"(dd|deg|m|utm|mga|wgs84|gda\d*|nad\d*)?"
OF = "(point|coord|coordinate|collar|centre|center|centroid|mid|world)"
# The headings of X and Y, in lower case without punctuation or bracketed units.
DEGREES = (re.compile(f"d?d?(lon|long|lng|longitude){DATUM}"), re.compile(f"d?d?(lat|latitude){DATUM}"))
EASTINGS = (
    re.compile(f"(utm|mga|collar)?east(ing)?{DATUM}|(utm|mga)[ex]"),
    re.compile(f"(utm|mga|collar)?nort(h|hing)?{DATUM}|(utm|mga)[ny]"),
)
PLAIN = (
    re.compile(f"{OF}?x({OF}|c)?{DATUM}"),
    re.compile(f"{OF}?y({OF}|c)?{DATUM}"),
)
SHORT = (re.compile("e"), re.compile("n"))
ELEVATION = re.compile(f"{OF}?(z|rl|elev|elevation|alt|altitude)({OF}|c)?(m|masl|ahd)?")


@dataclass(frozen=True)
class Placing:
    """What the user says of a table's coordinates. Whatever is empty is found from the column names."""

    crs: str = ""
    x: str = ""
    y: str = ""
    metric: bool = False  # eastings come before longitudes, whatever the CRS
    keys: tuple[tuple[str, re.Pattern[str]], ...] = ()  # for a table without coordinates, two columns that it has

    def sought(self) -> str:
        if self.keys:
            return " and ".join(f"a '{role}'" for role, _ in self.keys) + " column"
        return f"'{self.x}' and '{self.y}'" if self.x else "X and Y, easting and northing, or lon and lat"


def bare_heading(title: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", title.casefold())


def column_like(titles: Iterable[str], pattern: re.Pattern[str]) -> str:
    """The first such title, or none."""
    return next((title for title in titles if pattern.fullmatch(bare_heading(title))), "")


def names_a_coordinate(title: str, others: Iterable[str]) -> bool:
    """Y and N are elements too, unless X or E stands among the `others`."""
    bare = bare_heading(title)
    return any(
        pattern.fullmatch(bare) and (len(bare) > 1 or any(pair[0].fullmatch(bare_heading(other)) for other in others))
        for pair in (DEGREES, EASTINGS, PLAIN, SHORT)
        for pattern in pair
    )


def coordinate_columns(header: Sequence[str], placing: Placing) -> tuple[tuple[int, int], bool] | None:
    """The columns of X and Y, and whether they are a longitude and a latitude."""
    bare = [bare_heading(title) for title in header]
    if placing.keys:
        first, second = (column_like(header, pattern) for _, pattern in placing.keys)
        return ((header.index(first), header.index(second)), False) if first and second else None
    # Beside a column of minutes, degrees are only whole ones.
    bare = ["" if title.endswith("deg") and f"{title[:-3]}min" in bare else title for title in bare]

    def columns(given: str, pattern: re.Pattern[str]) -> list[int]:
        if given:
            return [index for index, title in enumerate(header) if title.casefold() == given.casefold()]
        return [index for index, title in enumerate(bare) if pattern.fullmatch(title)]

    projected = placing.metric or (bool(placing.crs) and not spatial_reference(placing.crs).IsGeographic())
    for east, north in [EASTINGS, PLAIN, SHORT, DEGREES] if projected else [DEGREES, EASTINGS, PLAIN, SHORT]:
        xs, ys = columns(placing.x, east), columns(placing.y, north)
        if xs and ys:
            # Yttrium may be a second Y, and the coordinate is the one beside X.
            return (xs[0], min(ys, key=lambda index: abs(index - xs[0] - 0.5))), bool(DEGREES[0].fullmatch(bare[xs[0]]))
    return None
