"""What a user may ask of any inversion."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..progress import Progress
from ..volumes.meshes import Volume

Reference = float | Volume | None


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
