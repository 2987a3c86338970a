"""Readings with their errors, the geometry of electrode arrays, and IP readings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints, Mask
from ..core.errors import InputError
from ..core.progress import Progress

LEAST_READINGS = 5
LEAST_IN_A_HOLE = 4
NEIGHBOURS = 8

SAME_PLACE = 0.05  # map units

ERROR_PERCENT = 5  # of a reading that comes without an error
SECONDARY = "V/A"  # the unit of secondary voltages


@dataclass(frozen=True)
class InducingField:
    inclination: float  # degrees, positive down
    declination: float  # degrees east of grid north
    strength: float  # nT
    projection: tuple[float, float] | None = None  # the direction in which the anomaly is measured, if another

    def __post_init__(self) -> None:
        if not (abs(self.inclination) <= 90 and abs(self.declination) <= 360 and 10_000 <= self.strength <= 100_000):
            raise InputError(
                f"An inclination of {self.inclination:g}°, a declination of {self.declination:g}° and a strength of "
                f"{self.strength:g} nT are not the Earth's inducing field."
            )


@dataclass(frozen=True)
class Survey:
    name: str
    # (reading, xyz), or for DC and IP (reading, ABMN, xyz), where a pole's two are equal. An unknown elevation is NaN,
    # and so is y along a line that has not been placed on the map.
    places: Floats
    values: Floats
    errors: Floats  # standard deviations, and NaN where none was given
    unit: str = ""  # where it is known

    def __post_init__(self) -> None:
        if len(self.values) < LEAST_READINGS or np.ptp(self.values) == 0:
            raise InputError(
                f"'{self.name}' needs at least {LEAST_READINGS} readings, and they must not all be the same."
            )

    @property
    def middles(self) -> Floats:
        """Rows of (x, y, z): each reading's place, or the middle of its electrodes."""
        return self.places.reshape(len(self.values), -1, 3).mean(1)

    def neighbours(self) -> Ints:
        """(reading, neighbour): the indices of the nearest others."""
        flat = np.nan_to_num(self.places).reshape(len(self.values), -1)
        return KDTree(flat).query(flat, range(2, min(len(flat), NEIGHBOURS + 1) + 1))[1]

    def span(self) -> float:
        """The range of the values, which wild ones do not stretch."""
        calm = np.ptp(np.median(self.values[self.neighbours()], 1))
        return float(min(span(self.values), 2 * calm or np.inf))

    def of(self, rows: Ints) -> "Survey":
        return replace(self, places=self.places[rows], values=self.values[rows], errors=self.errors[rows])


@dataclass(frozen=True)
class ErrorModel:
    """A share of each reading plus a floor. Giving either replaces the file's own errors."""

    percent: float | None = None
    floor: float | None = None

    def applied(self, survey: Survey, percent: float, floor: float, unit: str, progress: Progress) -> Survey:
        """The survey with an error for every reading. `percent` and `floor`, in `unit`, are its kind's defaults."""
        lacking = ~(survey.errors > 0) | (self.percent is not None or self.floor is not None)
        if not lacking.any():
            return survey
        percent = percent if self.percent is None else self.percent
        floor = floor if self.floor is None else self.floor
        errors = np.where(lacking, percent / 100 * np.abs(survey.values) + floor, survey.errors)
        if not (errors > 0).all():
            raise InputError(
                f"Some readings of '{survey.name}' would have no error at all, so give a floor above zero."
            )
        in_words = f"{percent:g} % plus {floor:.3g} {unit}"
        progress.info(f"{lacking.sum():,} readings of '{survey.name}' are given an error of {in_words}.")
        return replace(survey, errors=errors)


def span(values: Floats) -> float:
    """The range of the values, without the outer hundredths unless nothing else varies."""
    return float(np.ptp(np.quantile(values, [0.01, 0.99])) or np.ptp(values))


def thinned(places: Floats, cell: float) -> Ints:
    """The reading nearest the middle of each block. Flight lines stay whole, and lose only what a cell cannot show."""
    blocks = (places - places.min(0)) / (cell, cell, 4 * cell) + (0.5, 0.5, 0)
    order = np.argsort(np.square(blocks[:, :2] % 1 - 0.5).sum(1), kind="stable")
    return np.sort(order[np.unique(np.floor(blocks[order]), axis=0, return_index=True)[1]])


def down_holes(places: Floats) -> Mask:
    """Which rows of (x, y, z) hang below another in a string steeper than any ground, as those in a borehole do."""
    near = KDTree(places).query(places, range(1, min(len(places), 5) + 1))[1]
    offsets = places[near] - places[:, None]
    below, nth = np.nonzero(offsets[..., 2] > np.maximum(1.2 * np.linalg.norm(offsets[..., :2], axis=-1), 0.2))
    links = sparse.csr_array((np.ones(len(below)), (below, near[below, nth])), (len(places),) * 2)
    strings = sparse.csgraph.connected_components(links, directed=False)[1]
    # Two sensors on one staff link up too, but none of them lies between two others.
    between = np.intersect1d(below, near[below, nth])
    is_hole = np.bincount(strings[between], minlength=strings.max() + 1) >= LEAST_IN_A_HOLE - 2
    return is_hole[strings] & np.isin(np.arange(len(places)), below)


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


def of_one_kind(ip: Survey, secondary: Mask, dc: Survey, progress: Progress) -> Survey:
    """With its unit. In a mixture, the `secondary` voltages become chargeabilities by their DC readings."""
    if secondary.all():
        return replace(ip, unit=SECONDARY)
    is_in_millivolts = np.quantile(np.abs(ip.values[~secondary]), 0.95) > 1
    unit = ip.unit or ("mV/V" if is_in_millivolts else "V/V")
    if not secondary.any():
        return replace(ip, unit=unit)
    rows, signs = same_arrays(ip.places, dc.places)
    voltages = np.where(rows >= 0, signs * dc.values[rows], 0)
    if lacking := np.sum(secondary & (voltages == 0)):
        raise InputError(
            f"'{ip.name}' mixes IPTYPE 1 and 2, and {lacking:,} of its secondary voltages have no reading in "
            f"'{dc.name}' to turn them into chargeabilities."
        )
    scales = np.ones(len(secondary))
    scales[secondary] = (1000 if is_in_millivolts else 1) / voltages[secondary]
    progress.info(
        f"{secondary.sum():,} secondary voltages of '{ip.name}' are turned into chargeabilities like the rest."
    )
    return replace(ip, values=ip.values * scales, errors=ip.errors * np.abs(scales), unit=unit)


def with_ip_errors(ip: Survey, errors: ErrorModel, progress: Progress) -> Survey:
    secondary = ip.unit == SECONDARY
    progress.info(f"The IP readings are in {ip.unit}, and the chargeability in {'V/V' if secondary else ip.unit}.")
    floor = np.quantile(np.abs(ip.values), 0.1) / 10 if secondary else ip.span() / 50
    return errors.applied(ip, ERROR_PERCENT, floor, ip.unit, progress)


def on_dc_electrodes(ip: Survey, dc: Survey, electrodes: Floats, progress: Progress) -> tuple[Survey, Ints]:
    """IP may lack some of DC's readings, or have others, but it must come from the same electrodes."""
    numbered(ip)
    axes = 2 if np.isnan(electrodes[:, 2]).any() or np.isnan(ip.places).any() else 3
    distances, arrays = KDTree(electrodes[:, :axes]).query(ip.places[..., :axes])
    known = (distances <= 4 * SAME_PLACE).all(1)
    if known.mean() < 0.9:
        raise InputError(
            f"'{ip.name}' and '{dc.name}' are not of the same survey: {np.sum(~known):,} of {len(known):,} IP readings "
            "use electrodes that no DC reading does."
        )
    if not known.all():
        progress.warn(f"{np.sum(~known)} IP readings use electrodes that no DC reading does, and are left out.")
    return ip.of(np.flatnonzero(known)), arrays[known]
