"""What a user may ask of any inversion, and what it gives."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Mask
from ..core.errors import InputError
from ..core.progress import Progress
from ..volumes.lines import Trace
from ..volumes.mesh import Mesh, Volume, from_cell_order, to_cell_order
from .surveys import InducingField, Survey

Reference = float | Volume | None

ON_TARGET = (0.9, 1.05)  # times the target misfit


@dataclass(frozen=True)
class Control:
    """The kind of model that is wanted, and how closely it should fit.

    Parameters
    ----------
    compact : bool
        Few bodies with sharp edges, in place of a smooth model.
    lower : float, optional
        The least value of a cell, in the volume's unit. By default, only what physics allows.
    upper : float, optional
        The greatest.
    target_misfit : float
        Chi-squared for each reading.
    trusting : bool
        Take the errors as they are stated, and leave out no reading as wild.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> settings = workflows.GravitySettings(control=workflows.Control(compact=True, lower=0, upper=0.8))
    """

    compact: bool = False
    lower: float | None = None
    upper: float | None = None
    target_misfit: float = 1.0
    trusting: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.target_misfit < math.inf:
            raise InputError("TARGET_MISFIT must be above zero. At 1, the readings are fitted to their errors.")

    def bounds(self, what: str, lower: float, upper: float) -> tuple[float, float]:
        """`lower` and `upper` are the defaults for the property `what`."""
        lower = lower if self.lower is None else self.lower
        upper = upper if self.upper is None else self.upper
        if not lower < upper:
            raise InputError(f"The lower bound of the {what}, {lower:g}, must be less than the upper, {upper:g}.")
        return lower, upper


def reference_at(reference: Reference, centres: Floats, otherwise: float, progress: Progress) -> Floats:
    """Its value at rows of (x, y, z). Where it has none, `otherwise`."""
    if not isinstance(reference, Volume):
        return np.full(len(centres), otherwise if reference is None else reference, float)
    if reference.classes:
        raise InputError(f"The reference '{reference.name}' holds classes, and must hold the property itself.")
    cells = reference.mesh.cells_at(centres)
    values = np.where(cells >= 0, reference.values.ravel()[cells], np.nan).astype(float)
    if np.isnan(values).all():
        raise InputError(f"The reference '{reference.name}' has no rock inside the mesh, so check where it lies.")
    if np.isnan(values).any():
        share = np.isnan(values).mean()
        progress.info(
            f"'{reference.name}' lacks {share:.0%} of the cells, padding included. They take {otherwise:.3g}."
        )
    return np.nan_to_num(values, nan=otherwise)


@dataclass(frozen=True)
class Fit:
    predicted: Floats
    history: tuple[float, ...]  # the misfit at the start, and after each iteration
    wild: Mask  # the readings that were left out
    control: Control
    finished: bool  # and not out of iterations


class Section(NamedTuple):
    """Under a line. Each volume is one row of cells, whose x is the station."""

    model: Volume
    sensitivity: Volume
    trace: Trace


@dataclass(frozen=True)
class Inverted:
    volume: Volume
    survey: Survey  # as it was fitted
    fit: Fit
    sensitivity: Volume
    memory: float  # the estimate, in bytes
    ground: Floats  # the elevation under each reading
    section: Section | None = None
    inducing: InducingField | None = None

    @property
    def unit(self) -> str:
        """Of the readings."""
        return self.survey.unit

    @property
    def predicted(self) -> Floats:
        return self.fit.predicted

    @property
    def history(self) -> tuple[float, ...]:
        return self.fit.history

    @property
    def residuals(self) -> Floats:
        """In standard deviations."""
        return (self.survey.values - self.predicted) / self.survey.errors

    @property
    def misfit(self) -> float:
        """Chi-squared for each reading that is not wild."""
        return float(np.mean(np.square(self.residuals[~self.fit.wild])))

    @property
    def reached(self) -> bool:
        return self.misfit <= ON_TARGET[1] * self.fit.control.target_misfit

    @property
    def error_factor(self) -> float:
        """How many times too small the errors seem, or 1 if nothing shows that they are."""
        return 1.0 if self.reached or not self.fit.finished else max(1.0, math.sqrt(self.misfit))

    def in_words(self) -> str:
        name = self.volume.name
        count = np.sum(~self.fit.wild)
        figures = f"{self.misfit:.3g} for each of {count:,} readings, after {len(self.history) - 1} iterations"
        if self.reached:
            return f"{name} reached its target misfit: {figures}."
        missed = f"{name} did not reach its target misfit of {self.fit.control.target_misfit:g}"
        if not self.fit.finished:
            return f"{missed}: it stopped at {figures}. Allow it more, with MAX_ITERATIONS."
        corner = f"{missed}: it stopped at the corner of the trade-off, {figures}. A closer fit would only draw noise."
        if self.error_factor <= ON_TARGET[1]:
            return corner
        return (
            f"{corner} The errors seem understated about {self.error_factor:.2g} times. If the residuals form a "
            "pattern, look instead at the bounds, the trend and the cell size."
        )

    def wild_in_words(self) -> str:
        """Empty if there are none."""
        wild = np.flatnonzero(self.fit.wild)
        if not len(wild):
            return ""
        x, y, _ = self.survey.middles[wild[np.abs(self.residuals[wild]).argmax()]]
        return (
            f"{len(wild):,} of the {len(self.predicted):,} readings for {self.volume.name.lower()} are wild: they "
            f"disagree with all their neighbours, and were left out. The worst is at {x:.0f}, {y:.0f}, and PREDICTED "
            "marks them all. A body that only one or two readings see looks the same, so check them."
        )


def as_volume(name: str, values: Floats, mesh: Mesh, rock: Mask, core: Mesh) -> Volume:
    """From a value for each rock cell, in discretize's order."""
    full = np.full(mesh.cells, np.nan, np.float32)
    full[to_cell_order(rock)] = values
    return Volume(name, mesh, from_cell_order(full, mesh)).onto(core)


def rock_volumes(mesh: Mesh, rock: Mask) -> Floats:
    """The size of each rock cell, in cubic map units and in discretize's order."""
    down, south, east = np.ix_(*(np.abs(np.diff(edges)) for edges in mesh.edges))
    return to_cell_order(down * south * east)[to_cell_order(rock)]


def rock_centres(mesh: Mesh, rock: Mask) -> Floats:
    """Rows of (x, y, z), in the same order."""
    return mesh.centres(to_cell_order(np.arange(mesh.cells).reshape(mesh.shape))[to_cell_order(rock)])


def responses(matrix: Floats, row_weights: Floats, mesh: Mesh, rock: Mask) -> Floats:
    """How much the weighted readings respond to a unit volume of each rock cell."""
    total = np.zeros(matrix.shape[1])
    for start in range(0, len(matrix), 64):  # a few rows at a time, so that the matrix is not copied
        total += np.square(row_weights[start : start + 64]).astype(np.float32) @ np.square(matrix[start : start + 64])
    return np.sqrt(total) / rock_volumes(mesh, rock)


def against_the_surface(volume: Volume) -> Volume:
    """Responses as shares of a typical surface cell's, and at most one."""
    surface = np.take_along_axis(volume.values, np.isfinite(volume.values).argmax(0)[None], 0)
    shares = (volume.values / np.nanmedian(surface)).clip(max=1)
    return Volume("Sensitivity", volume.mesh, shares)
