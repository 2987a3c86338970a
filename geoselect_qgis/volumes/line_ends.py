"""Where survey lines lie on the map, from the ends that a user typed or drew."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.progress import Progress
from ..files.features import Features
from ..files.geometries import parts_in
from ..files.staging import FilePath
from ..files.vectors import as_features
from .lines import Trace

# By each line's name, the x and y of its first electrode and of its last. Or lines on the map, drawn that way.
Ends = Mapping[str, Sequence[float]] | Features | FilePath
_ROW_NUMBERS = ("fid", "ogc_fid", "objectid")  # fields that would pass for lines' numbers


def ends_by_name(ends: Ends | None, crs: str, progress: Progress) -> tuple[dict[str, Floats], str]:
    """Return each line's ends as two rows of (x, y), under every name that the line goes by, and their CRS.

    The CRS is `crs`, or without one the drawn layer's. The only line of a layer has an empty name.
    """
    if ends is None or isinstance(ends, Mapping):
        for name, four in (ends or {}).items():
            if len(four) != 4 or not np.isfinite(four).all():
                raise InputError(f"The ends of '{name or 'the line'}' must be four numbers: x and y, twice.")
        return {name: np.reshape(four, (2, 2)).astype(float) for name, four in (ends or {}).items()}, crs
    layer = as_features(ends)
    crs = crs or layer.crs
    drawn = {}
    for index, shape in enumerate(layer.shapes):
        paths = [path for part in parts_in(replace(layer, shapes=[shape]), crs, progress.still) for path in part.paths]
        if paths:
            drawn[index] = np.array([paths[0][0], paths[-1][-1]])
    if len(drawn) == 1:
        return {"": next(iter(drawn.values()))}, crs
    titles = [title for title in layer.columns if title.casefold() not in _ROW_NUMBERS]
    named = {(name, index) for title in titles for index, name in enumerate(layer.names(title)) if index in drawn}
    counts = Counter(name for name, _ in named)
    return {name: drawn[index] for name, index in sorted(named) if name and counts[name] == 1}, crs


def trace_of(name: str, stations: Floats, ends: Mapping[str, Floats], alone: bool, progress: Progress) -> Trace:
    """Place the line `name` between its `ends`, which may be under its file's name, its stem or the number in that.

    `stations` are in map units. A line that is `alone` in its survey takes the only ends there are, under any name.
    """

    def digits(text: str) -> list[str]:
        return re.findall(r"\d+", text)

    stem = Path(name).stem
    found = [each for key, each in ends.items() if key.casefold() in (name.casefold(), stem.casefold())]
    found = found or [each for key, each in ends.items() if digits(stem) and digits(key) == digits(stem)]
    found = found or [each for each in ends.values() if alone and len(ends) == 1]
    if len({each.tobytes() for each in found}) != 1:
        listed = f" They name {', '.join(list(ends)[:20])}." if any(ends) else ""
        raise InputError(f"Give the ends of the line '{name}' under that name, in ENDS or LINES.{listed}")
    return Trace.between(found[0], stations, name, progress)
