"""What a user may ask of any inversion, and what it returns: the model, its fit, and the sensitivity."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Mask
from ..core.errors import InputError
from ..volumes.lines import Trace
from ..volumes.mesh import Mesh, Volume
from .meshes import rock_volumes
from .surveys import InducingField, Survey

ON_TARGET = (0.9, 1.05)  # the range of misfits that count as on target, as multiples of it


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
        """Return the user's bounds on the property `what`, with `lower` and `upper` as the defaults."""
        lower = lower if self.lower is None else self.lower
        upper = upper if self.upper is None else self.upper
        if not lower < upper:
            raise InputError(f"The lower bound of the {what}, {lower:g}, must be less than the upper, {upper:g}.")
        return lower, upper


@dataclass(frozen=True)
class Fit:
    """How the solver fitted a survey. `predicted` and `wild` are (reading,)."""

    predicted: Floats
    history: tuple[float, ...]  # the misfit at the start, and after each iteration
    wild: Mask  # the outliers, which were left out
    control: Control
    finished: bool  # false if it ran out of iterations


class Section(NamedTuple):
    """The result under one line. Each volume is one row of cells, whose x is the station."""

    model: Volume
    sensitivity: Volume
    trace: Trace


@dataclass(frozen=True)
class Inverted:
    """The result of inverting for one property: its `volume`, and how well that fits the readings."""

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
        """The unit of the readings."""
        return self.survey.unit

    @property
    def predicted(self) -> Floats:
        """The model's response at each reading, in the readings' unit."""
        return self.fit.predicted

    @property
    def history(self) -> tuple[float, ...]:
        """The misfit at the start, and after each iteration."""
        return self.fit.history

    @property
    def residuals(self) -> Floats:
        """Observed less predicted for each reading, in standard deviations."""
        return (self.survey.values - self.predicted) / self.survey.errors

    @property
    def misfit(self) -> float:
        """The data misfit: chi-squared divided by the number of readings, without the outliers."""
        return float(np.mean(np.square(self.residuals[~self.fit.wild])))

    @property
    def reached(self) -> bool:
        """Whether the misfit is at or below its target, to within 5 %."""
        return self.misfit <= ON_TARGET[1] * self.fit.control.target_misfit

    @property
    def error_factor(self) -> float:
        """How many times too small the errors seem, or 1 if nothing shows that they are."""
        return 1.0 if self.reached or not self.fit.finished else max(1.0, math.sqrt(self.misfit))

    def in_words(self) -> str:
        """Say whether the target misfit was reached, and if it was not, what to try."""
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
        """Say how many outliers were left out, and where the worst is. It is empty if there are none."""
        wild = np.flatnonzero(self.fit.wild)
        if not len(wild):
            return ""
        x, y, _ = self.survey.middles[wild[np.abs(self.residuals[wild]).argmax()]]
        return (
            f"{len(wild):,} of the {len(self.predicted):,} readings for {self.volume.name.lower()} are wild: they "
            f"disagree with all their neighbours, and were left out. The worst is at {x:.0f}, {y:.0f}, and PREDICTED "
            "marks them all. A body that only one or two readings see looks the same, so check them."
        )


def cumulative_sensitivity(matrix: Floats, row_weights: Floats, mesh: Mesh, rock: Mask) -> Floats:
    """Return each rock cell's sensitivity: the norm of its column of the weighted Jacobian, per unit volume.

    `matrix` is the (reading, rock cell) Jacobian, and `row_weights` is (reading,).
    """
    total = np.zeros(matrix.shape[1])
    for start in range(0, len(matrix), 64):  # a few rows at a time, so that the matrix is not copied
        total += np.square(row_weights[start : start + 64]).astype(np.float32) @ np.square(matrix[start : start + 64])
    return np.sqrt(total) / rock_volumes(mesh, rock)


def relative_to_surface(volume: Volume) -> Volume:
    """Divide sensitivities by their median over the top cells of rock, and cap them at one."""
    surface = np.take_along_axis(volume.values, np.isfinite(volume.values).argmax(0)[None], 0)
    shares = (volume.values / np.nanmedian(surface)).clip(max=1)
    return Volume("Sensitivity", volume.mesh, shares)
