"""What a model costs: its distance from the reference, and its changes from cell to cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import Floats, Ints, Mask
from ..volumes.mesh import Mesh, from_cell_order, middles, to_cell_order
from .results import rock_volumes

EDGE_SHARE = 0.8  # of the guide's gradients lie below the one at which smoothing is halved
GUIDED_SMOOTHING = 3.0  # times the usual, where the guide is even
LEAST_SMOOTHING = 0.003  # of that, across its sharpest edges
# Of a compact model.
FAINT = 0.1  # of its peak, under which a cell counts as background
GENTLE = 0.02  # of its steepest gradient, over which a change costs its size and not its square


class Shape(NamedTuple):
    """What suits a property's bodies."""

    toll: float  # a further cost that grows with a cell's departure and not its square, as a share of the other
    background: float  # what a compact model's faint cells cost, against a smooth model's
    strong: float  # of its peak, over which no cell gets cheaper


# Sources add up, so a faint halo would add to their mass.
SOURCES = Shape(4, 30, 1)
# A conductor's effect levels off, so left to itself it would shrink to a spike.
CONDUCTORS = Shape(0, 10, 0.5)


class Faces(NamedTuple):
    """Between neighbouring rock cells."""

    first: Ints
    second: Ints
    distances: Floats  # between their centres

    def gradients(self, values: Floats) -> Floats:
        return np.abs(values[self.first] - values[self.second]) / self.distances


@dataclass(frozen=True)
class Roughness:
    """Arrays have a value for each rock cell, in discretize's order."""

    mesh: Mesh
    rock: Mask
    weights: Floats
    length: float  # over which the model is smooth, in map units
    shape: Shape
    guide: Floats | None = None  # NaN where it says nothing

    @cached_property
    def sizes(self) -> Floats:
        """What it costs for each cell to lie one unit from the reference."""
        return self.weights * rock_volumes(self.mesh, self.rock)

    @cached_property
    def _faces(self) -> Faces:
        active = to_cell_order(self.rock)
        numbers = from_cell_order(np.where(active, active.cumsum() - 1, -1), self.mesh)
        along_axes = []
        for axis, edges in enumerate(self.mesh.edges):
            ordered = np.moveaxis(numbers, axis, -1)
            first, second = ordered[..., :-1], ordered[..., 1:]
            distances = np.broadcast_to(np.abs(np.diff(middles(edges))), first.shape)
            both = (first >= 0) & (second >= 0)
            along_axes.append((first[both], second[both], distances[both]))
        return Faces(*map(np.concatenate, zip(*along_axes, strict=True)))

    @cached_property
    def _stiffness(self) -> Floats:
        """What it costs for the model to change by one unit across each face."""
        first, second, distances = self._faces
        stiffness = (self.sizes[first] + self.sizes[second]) / 2 * (self.length / distances) ** 2
        if self.guide is None:
            return stiffness
        # Smooth strongly where the guide is even, and hardly at all across its edges.
        slopes = self._faces.gradients(self.guide)
        edge = max(np.nanquantile(slopes, EDGE_SHARE), 0.02 * np.nanmax(slopes))
        factors = GUIDED_SMOOTHING * np.maximum(LEAST_SMOOTHING, 1 / (1 + (slopes / edge) ** 4))
        return stiffness * np.nan_to_num(factors, nan=1.0)

    def smooth(self) -> sparse.csr_array:
        """The matrix R for which a departure x from the reference costs x·Rx."""
        return self._matrix(self.sizes, self._stiffness)

    def tolls(self, departure: Floats) -> Floats:
        """What each cell pays for a unit of departure, either way."""
        total = self.sizes @ np.abs(departure)
        return self.sizes * (total and self.shape.toll * (self.sizes @ departure**2) / total)

    def compact(self, departure: Floats) -> sparse.csr_array:
        """The same, reweighted so that the strong parts of this departure cost little, and their edges too.

        Repeated, this gathers a model into few cells (Last and Kubik, 1983).
        """
        strengths = np.minimum(self.shape.strong, np.abs(departure) / np.abs(departure).max())
        slopes = self._faces.gradients(departure)
        sizes = self.sizes * self.shape.background / (1 + (strengths / FAINT) ** 2)
        return self._matrix(sizes, self._stiffness / np.hypot(1, slopes / (GENTLE * slopes.max() or 1)))

    def _matrix(self, sizes: Floats, stiffness: Floats) -> sparse.csr_array:
        first, second, _ = self._faces
        links = sparse.coo_array((stiffness, (first, second)), (len(sizes),) * 2).tocsr()
        links = links + links.T
        return (sparse.diags_array(sizes + links.sum(1)) - links).tocsr()
