"""A drillhole's path, by minimum curvature: a circular arc between each pair of survey stations."""

import numpy as np

from ..arrays import Floats

LONGEST_CHORD = 10.0  # map units


def directions(dips: Floats, azimuths: Floats) -> Floats:
    """Unit rows of (east, north, up), from degrees below the horizontal and clockwise from north."""
    dips, azimuths = np.radians(dips), np.radians(azimuths)
    return np.column_stack([np.cos(dips) * np.sin(azimuths), np.cos(dips) * np.cos(azimuths), -np.sin(dips)])


def offsets_at(depths: Floats, stations: Floats, headings: Floats) -> Floats:
    """From the collar, at depths along the hole. It is straight above the first station and below the last.

    `stations` rise, and `headings` holds the direction at each.
    """
    stations = np.r_[min(0, stations[0]) - 1, stations, max(stations[-1], depths.max(initial=0)) + 1]
    headings = np.vstack([headings[:1], headings, headings[-1:]])
    lengths = np.diff(stations)
    whole = _along_arcs(headings[:-1], headings[1:], lengths, lengths)
    starts = np.vstack([np.zeros(3), whole.cumsum(0)])
    wanted = np.r_[0, depths]
    arc = np.searchsorted(stations, wanted, "right") - 1
    places = starts[arc] + _along_arcs(headings[arc], headings[arc + 1], lengths[arc], wanted - stations[arc])
    return places[1:] - places[0]


def paths_along(spans: Floats, stations: Floats, headings: Floats) -> list[Floats]:
    """Offsets from the collar along each row of (from, to). A long one has corners enough to follow the hole's "
    "bends."""
    counts = np.ceil(np.diff(spans)[:, 0] / LONGEST_CHORD).clip(1, 100).astype(int) + 1
    depths = np.concatenate([np.linspace(top, end, count) for (top, end), count in zip(spans, counts, strict=True)])
    return np.split(offsets_at(depths, stations, headings), counts.cumsum()[:-1])


def _along_arcs(first: Floats, second: Floats, lengths: Floats, travelled: Floats) -> Floats:
    cosines = (first * second).sum(1, keepdims=True)
    inward = second - cosines * first
    sines = np.linalg.norm(inward, axis=1, keepdims=True)
    angles = np.arctan2(sines, cosines) * (travelled / lengths)[:, None]
    ahead = np.sinc(angles / np.pi)
    aside = np.sin(angles / 2) * np.sinc(angles / 2 / np.pi)
    return travelled[:, None] * (ahead * first + aside * inward / sines.clip(min=1e-12))
