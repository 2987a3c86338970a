"""Readings, their errors, and what is done to them before an inversion."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..arrays import Floats, Ints, Mask
from ..errors import InputError
from ..progress import Progress

LEAST_READINGS = 5
LEAST_IN_A_HOLE = 4
NEIGHBOURS = 8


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
