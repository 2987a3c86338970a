"""What an inversion gives."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Mask
from ..volumes.meshes import Mesh, Volume, from_cell_order, to_cell_order
from .surveys import Survey

TARGET = (0.9, 1.05)  # chi-squared for each datum


@dataclass(frozen=True)
class Inverted:
    volume: Volume
    unit: str  # of the readings
    survey: Survey  # as it was fitted
    predicted: Floats
    history: tuple[float, ...]  # the misfit at the start, and after each iteration
    sensitivity: Volume
    memory: float  # the estimate, in bytes

    @property
    def residuals(self) -> Floats:
        """In standard deviations."""
        return (self.survey.values - self.predicted) / self.survey.errors

    @property
    def misfit(self) -> float:
        return float(np.mean(np.square(self.residuals)))

    @property
    def reached(self) -> bool:
        return self.misfit <= TARGET[1]

    def in_words(self) -> str:
        iterations = len(self.history) - 1
        figures = f"{self.misfit:.3g} for each of {len(self.predicted):,} readings, after {iterations} iterations"
        if self.reached:
            return f"{self.volume.name} reached its target misfit: {figures}."
        return (
            f"{self.volume.name} did not reach its target misfit of 1: it stopped at {figures}. The errors may be too "
            "small, some readings bad, or the mesh too coarse."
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


def sensitivity_volume(strengths: Floats, mesh: Mesh, rock: Mask, core: Mesh) -> Volume:
    """How much the readings respond to a unit of each cell, against the typical surface cell, and at most one."""
    volume = as_volume("Sensitivity", strengths / strengths.max(), mesh, rock, core)
    surface = np.take_along_axis(volume.values, np.isfinite(volume.values).argmax(0)[None], 0)
    return Volume(volume.name, core, (volume.values / np.nanmedian(surface)).clip(max=1))
