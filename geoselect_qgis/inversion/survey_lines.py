"""Lines of DC and IP readings, placed on the map and joined into one survey."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.progress import Progress
from ..files.grid import metres_in
from ..volumes.line_ends import Ends, ends_by_name, trace_of
from ..volumes.lines import Trace
from .electrical_files import Readings
from .surveys import Survey, of_one_kind


class Joined(NamedTuple):
    dc: Survey
    ip: Survey | None
    trace: Trace | None  # if it is all one straight line
    crs: str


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
