"""Lines of DC and IP readings, placed on the map and joined into one survey."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..engine import InputError, Progress
from ..engine.arrays import Floats
from ..engine.inversion.chargeability import of_one_kind
from ..engine.inversion.lines import Trace
from ..engine.inversion.surveys import Survey
from ..files.rasters.grid import metres_in
from ..files.staging import FilePath
from ..files.surveys.electrical import Readings
from ..files.tables.features import Features
from ..files.vectors import as_features, parts_in

# By each line's name, the x and y of its first electrode and of its last. Or lines on the map, drawn that way.
Ends = Mapping[str, Sequence[float]] | Features | FilePath
ROW_NUMBERS = ("fid", "ogc_fid", "objectid")  # fields that would pass for lines' numbers


class Joined(NamedTuple):
    dc: Survey
    ip: Survey | None
    trace: Trace | None  # if it is all one straight line
    crs: str


def ends_by_name(ends: Ends | None, crs: str, progress: Progress) -> tuple[dict[str, Floats], str]:
    """Two rows of (x, y) under each name that a line goes by, and their CRS. A lone line's name is empty."""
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
    titles = [title for title in layer.columns if title.casefold() not in ROW_NUMBERS]
    named = {(name, index) for title in titles for index, name in enumerate(layer.names(title)) if index in drawn}
    counts = Counter(name for name, _ in named)
    return {name: drawn[index] for name, index in sorted(named) if name and counts[name] == 1}, crs


def trace_of(name: str, stations: Floats, ends: Mapping[str, Floats], alone: bool, progress: Progress) -> Trace:
    """The line of that name, by its file's name or stem or the number in it. `stations` are in map units."""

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


def joined(dc: list[Readings], ip: list[Readings], ends: Ends | None, crs: str, progress: Progress) -> Joined:
    """Separate `ip` readings go with the `dc` in the same order, and replace any that those have."""
    if ip and len(ip) != len(dc):
        raise InputError(
            f"There are {len(dc)} lines of DC and {len(ip)} of IP, so give one of each, in the same order."
        )
    pairs = [_pair(each, other, bool(ip), progress) for each, other in zip(dc, ip or dc, strict=True)]
    named, crs = ends_by_name(ends, crs, progress)
    on_stations = [np.isnan(voltages.places[..., 1]).all() for voltages, _ in pairs]
    traces = []
    if named and not any(on_stations):
        progress.warn("The electrodes have their own places on the map, so the ends that were given are not used.")
    elif on_stations == [True] and not named:
        progress.info("The line has no ENDS, so it stays on a grid of its own, whose x is the station in metres.")
        traces, crs = [Trace()], ""
    for index in np.flatnonzero(on_stations):
        voltages, charges = pairs[index]
        if named or len(pairs) > 1:
            stations = voltages.places[:, 2:, 0], _near_currents(voltages.places[..., 0])
            reach = np.concatenate([each.ravel() for each in stations]) / metres_in(crs)
            traces.append(trace_of(voltages.name, reach, named, len(pairs) == 1, progress))
        pairs[index] = _placed(voltages, traces[-1], crs), charges and _placed(charges, traces[-1], crs)
    survey = _together([voltages for voltages, _ in pairs])
    charged = [charges for _, charges in pairs if charges]
    if len(units := {each.unit for each in charged}) > 1:
        raise InputError(f"The lines' IP readings are in {' and '.join(sorted(units))}, so convert them to one unit.")
    trace = traces[0] if len(pairs) == len(traces) == 1 else Trace.through(survey.places.reshape(-1, 3))
    return Joined(survey, _together(charged) if charged else None, trace if trace.holds(survey.places) else None, crs)


def _pair(dc: Readings, ip: Readings, is_separate: bool, progress: Progress) -> tuple[Survey, Survey | None]:
    if dc.dc is None:
        raise InputError(f"'{dc.ip.name if dc.ip else 'A line'}' has no DC readings, which IP needs too.")
    if ip.ip is None:
        if is_separate:
            raise InputError(
                f"'{ip.dc.name if ip.dc else 'A line'}' has no IP readings, so set IP_FIELD to their column."
            )
        return dc.dc, None
    if np.array_equal(ip.ip.values, dc.dc.values):
        raise InputError(f"'{ip.ip.name}' holds the DC readings again, and not IP readings.")
    if is_separate:
        progress.info(f"The IP of '{ip.ip.name}' goes with the DC of '{dc.dc.name}'.")
    secondary = np.zeros(len(ip.ip.values), bool) if ip.secondary is None else ip.secondary
    return dc.dc, of_one_kind(ip.ip, secondary, dc.dc, progress)


def _near_currents(stations: Floats) -> Floats:
    """From (reading, ABMN). A remote electrode that is written out in full is no end of the line."""
    currents, measuring = stations[:, :2], stations[:, 2:]
    return currents[np.abs(currents - measuring.mean()) <= 1.5 * np.ptp(measuring)]


def _placed(survey: Survey, trace: Trace, crs: str) -> Survey:
    places = survey.places / metres_in(crs)
    places[..., :2] = trace.at(places[..., 0])
    return replace(survey, places=places)


def _together(surveys: list[Survey]) -> Survey:
    name = surveys[0].name + (f" and {len(surveys) - 1} more" if len(surveys) > 1 else "")
    places, values, errors = (
        np.concatenate([getattr(each, part) for each in surveys]) for part in ("places", "values", "errors")
    )
    return Survey(name, places, values, errors, surveys[0].unit)
