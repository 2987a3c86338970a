"""The geometry of four-electrode arrays. `places` are (reading, ABMN, xyz), and a pole's two electrodes are equal."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Floats, Ints
from ..errors import InputError
from .surveys import Survey

SAME_PLACE = 0.05  # map units


def _pairs(places: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Each current electrode with each measuring one, and the sign of their potential in the reading."""
    places = np.nan_to_num(places)
    for source, receiver in np.ndindex(2, 2):
        here, there = places[:, source], places[:, 2 + receiver]
        # A pole's B or N is written as a copy of its A or M, and is really too far away to count.
        remote = ((here == places[:, 0]).all(1) & bool(source)) | ((there == places[:, 2]).all(1) & bool(receiver))
        yield here, there, np.where(remote, 0.0, (-1) ** (source + receiver))


def half_space(places: Floats, ground: float | None = None) -> Floats:
    """Volts for an ampere in an ohm-metre, below flat ground or else on its surface."""
    total = np.zeros(len(places))
    for here, there, signs in _pairs(places):
        image = here if ground is None else here * (1, 1, -1) + (0, 0, 2 * ground)
        with np.errstate(divide="ignore", invalid="ignore"):  # such an array is refused later, by name
            total += signs * sum(1 / np.linalg.norm(each - there, axis=1) for each in (here, image)) / (4 * np.pi)
    return total


def geometric_factors(places: Floats, metres: float) -> Floats:
    """From volts per ampere to apparent ohm-metres, where a map unit is `metres` long."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return metres / half_space(places)


def pseudo_depths(places: Floats) -> Floats:
    """Above which half of each reading comes from, in a uniform earth (Edwards, 1977)."""
    _, _, signs = zip(*(pairs := list(_pairs(places))), strict=True)
    apart = np.array([np.linalg.norm(here - there, axis=1) for here, there, _ in pairs])

    def from_below(depths: Floats) -> Floats:
        return np.abs(np.sum(np.array(signs) / np.hypot(apart, 2 * depths), 0))

    low, high = np.zeros(len(places)), apart.max(0)
    half = from_below(low) / 2
    for _ in range(20):
        middle = (low + high) / 2
        low, high = np.where(from_below(middle) > half, (middle, high), (low, middle))
    return high


def numbered(survey: Survey) -> tuple[Floats, Ints]:
    """The distinct electrodes as rows of (x, y, z), and the indices among them of each reading's A, B, M and N."""
    places = survey.places.reshape(-1, 3)
    rounded = np.nan_to_num(places / SAME_PLACE).round()
    _, first, arrays = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
    arrays = arrays.reshape(-1, 4)
    if len(shared := np.flatnonzero((arrays[:, :2, None] == arrays[:, None, 2:]).any((1, 2)))):
        raise InputError(f"'{survey.name}', reading {shared[0] + 1}: one electrode both carries current and measures.")
    return places[first], arrays


def spacing_of(electrodes: Floats) -> float:
    """The usual distance from one to the next, from rows of (x, y, z)."""
    return float(np.median(KDTree(electrodes).query(electrodes, 2)[0][:, 1]))


def reach_of(places: Floats) -> float:
    """How far the longer arrays measure from their nearest current electrode."""
    return float(np.quantile(np.linalg.norm(places[:, :2, None] - places[:, None, 2:], axis=-1).min(1).max(1), 0.95))


def same_arrays(places: Floats, others: Floats) -> tuple[Ints, Floats]:
    """For each array, the index of the same among `others`, or -1, and -1 or 1 as it is wired the other way or not."""
    tree = KDTree(np.nan_to_num(others).reshape(-1, 12))
    found, signs = np.full(len(places), -1), np.ones(len(places))
    for order, sign in (([1, 0, 3, 2], 1), ([1, 0, 2, 3], -1), ([0, 1, 3, 2], -1), ([0, 1, 2, 3], 1)):
        apart, nearest = tree.query(np.nan_to_num(places[:, order]).reshape(-1, 12))
        same = apart <= 4 * SAME_PLACE
        found[same], signs[same] = nearest[same], sign
    return found, signs
