"""DC voltages and their Jacobian along a line, over ground that does not change across it: the 2.5D problem.

The potential is a sum of 2D problems, one for each wavenumber across the line, solved by bilinear finite elements. The
cells follow the ground, where SimPEG's would make steps of it. One solve for each electrode serves every reading.
"""

import math

import numpy as np
from scipy import linalg, optimize, special

from ..core.arrays import Floats, Ints
from ..core.progress import Progress
from ..volumes.mesh import Mesh, containing, to_cell_order

# Integrals over a unit length of two linear shape functions: slope by slope, slope by value, and value by value.
SLOPES = np.array([[1.0, -1], [-1, 1]])
MIXED = np.array([[-1.0, -1], [1, 1]]) / 2
VALUES = np.array([[5.0, 1], [1, 5]]) / 12  # halfway to lumped, which cancels the leading error
MOST_WAVENUMBERS = 12
READINGS_AT_ONCE = 2000
CELLS_AT_ONCE = 128


def wavenumbers(nearest: float, furthest: float) -> tuple[Floats, Floats]:
    """And their weights, which give a uniform earth's potential back between those distances."""
    count = min(MOST_WAVENUMBERS, 3 + math.ceil(2.2 * math.log10(furthest / nearest)))
    numbers = np.geomspace(0.3 / furthest, 2.5 / nearest, count)
    distances = np.geomspace(nearest, furthest, 100)[:, None]
    weights = optimize.nnls(2 * distances * numbers * special.k0(distances * numbers), np.ones(100))[0] * numbers
    return numbers[weights > 0], weights[weights > 0]


class LinePotentials:
    """The model is the logarithm of each cell's conductivity. `arrays` holds the electrodes A, B, M and N."""

    def __init__(self, mesh: Mesh, ground: Floats, electrodes: Floats, arrays: Ints, progress: Progress) -> None:
        """The mesh is one row, whose z is the height above the `ground` at each of its x edges.

        `electrodes` are rows of (x, z) in the same terms.
        """
        self._progress = progress
        # Numbered down each column first, the system is a narrow band.
        self._nodes = len(mesh.x) * len(mesh.z)
        corners = np.array([0, 1, len(mesh.z), len(mesh.z) + 1])
        levels, _, columns = map(to_cell_order, np.indices(mesh.shape))
        self._corners = (columns * len(mesh.z) + levels)[:, None] + corners
        widths, heights = np.diff(mesh.x)[columns, None, None], -np.diff(mesh.z)[levels, None, None]
        slopes = np.diff(ground)[columns, None, None] / widths
        stiffness = heights / widths * np.kron(SLOPES, VALUES) + (1 + slopes**2) * widths / heights * np.kron(
            VALUES, SLOPES
        )
        stiffness += slopes * (np.kron(MIXED, MIXED.T) + np.kron(MIXED.T, MIXED))
        apart = np.linalg.norm(electrodes[arrays[:, :2, None]] - electrodes[arrays[:, None, 2:]], axis=-1)
        numbers, self._weights = wavenumbers(0.7 * apart.min(), 3 * apart.max())
        mass = widths * heights * np.kron(VALUES, VALUES)
        self._elements = stiffness[:, None] + numbers[:, None, None] ** 2 * mass[:, None]  # (cell, wavenumber, 4, 4)
        column, level = containing(mesh.x, electrodes[:, 0]), containing(mesh.z, electrodes[:, 1])
        east = (electrodes[:, 0] - mesh.x[column]) / np.diff(mesh.x)[column]
        down = (electrodes[:, 1] - mesh.z[level]) / np.diff(mesh.z)[level]
        self._around = (column * len(mesh.z) + level)[:, None] + corners
        self._shares = np.column_stack([(1 - east) * (1 - down), (1 - east) * down, east * (1 - down), east * down])
        self._model: Floats = np.empty(0)
        # (node, wavenumber, electrode). The last electrode stands for any remote one, and has no field.
        self._fields = np.zeros((self._nodes, len(numbers), len(electrodes) + 1))
        self.use(arrays)

    def use(self, arrays: Ints, scales: Floats | None = None) -> None:
        """Other readings from the same electrodes, each multiplied by its scale."""
        self._arrays = arrays.copy()
        self._arrays[:, 1::2][arrays[:, 0::2] == arrays[:, 1::2]] = len(self._around)
        self._scales = np.ones(len(arrays)) if scales is None else scales

    def _solve(self, model: Floats) -> None:
        if np.array_equal(model, self._model):
            return
        if len(self._model) and not np.ptp(model - self._model):  # the same ground, but for a factor
            self._fields *= np.exp(self._model[0] - model[0])
            self._model = model.copy()
            return
        first, second = np.tril_indices(4)
        offsets = self._corners[:, first] - self._corners[:, second]
        places = (offsets * self._nodes + self._corners[:, second]).ravel()
        currents = np.zeros((self._nodes, len(self._around)), order="F")
        currents[self._around, np.arange(len(self._around))[:, None]] = self._shares
        for number in range(len(self._weights)):
            self._progress.update(0)
            entries = np.exp(model)[:, None] * self._elements[:, number, first, second]
            band = np.bincount(places, entries.ravel(), (offsets.max() + 1) * self._nodes).reshape(-1, self._nodes)
            self._fields[:, number, :-1] = linalg.solveh_banded(band, currents, lower=True, check_finite=False)
        self._model = model.copy()

    def predicted(self, model: Floats) -> Floats:
        """Volts for each ampere."""
        self._solve(model)
        between = np.einsum("ec,ecks,k->es", self._shares, self._fields[self._around], self._weights)
        return self._scales * _of_arrays(np.pad(between, [(0, 1), (0, 0)]), self._arrays)

    def jacobian(self, model: Floats) -> Floats:
        """(reading, cell), in single precision."""
        self._solve(model)
        jacobian = np.empty((len(self._arrays), len(model)), np.float32)
        factors = -np.exp(model)[:, None, None, None] * self._weights[:, None, None]
        # Neighbouring readings share most of their electrodes.
        for rows in np.array_split(self._arrays[:, 2].argsort(), math.ceil(len(self._arrays) / READINGS_AT_ONCE)):
            used, arrays = np.unique(self._arrays[rows], return_inverse=True)
            fields = self._fields[..., used]
            for start in range(0, len(model), CELLS_AT_ONCE):
                self._progress.update(0)
                cells = slice(start, start + CELLS_AT_ONCE)
                potentials = fields[self._corners[cells]].swapaxes(1, 2)  # (cell, wavenumber, corner, electrode)
                currents = (factors[cells] * self._elements[cells]) @ potentials
                flat = len(potentials), -1, len(used)
                between = potentials.reshape(flat).swapaxes(1, 2) @ currents.reshape(flat)
                jacobian[rows, cells] = (self._scales[rows] * _of_arrays(between, arrays.reshape(-1, 4))).T
        return jacobian


def _of_arrays(between: Floats, arrays: Ints) -> Floats:
    """From what passes between each two electrodes, on the last two axes, to what each array measures."""
    a, b, m, n = arrays.T
    return between[..., a, m] - between[..., a, n] - between[..., b, m] + between[..., b, n]
