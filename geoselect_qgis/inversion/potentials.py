"""Forward modelling of DC resistivity, in 3D and along a line in 2.5D: voltages, and their Jacobian.

Both solve once for each electrode, and superpose those potentials for each reading. By reciprocity, a receiver's
adjoint field is the potential of a current at its own electrodes, so the adjoint sensitivities (McGillivray and
Oldenburg, 1990) need no further solve.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy import linalg, optimize, sparse, special

from ..core.arrays import Floats, Ints, Mask
from ..core.process_settings import warnings_ignored
from ..core.progress import Progress
from ..volumes.mesh import Mesh, containing, to_cell_order

_AIR_CONDUCTIVITY = 1e-8  # S/m
_ADJOINTS_AT_ONCE = 16  # readings whose adjoint fields are held together, in 3D

MOST_WAVENUMBERS = 12
_READINGS_AT_ONCE = 2000  # along a line
_CELLS_AT_ONCE = 128
# The element matrices of two linear shape functions on a unit length.
_STIFFNESS = np.array([[1.0, -1], [-1, 1]])  # slope times slope
_MIXED = np.array([[-1.0, -1], [1, 1]]) / 2  # slope times value
_MASS = np.array([[5.0, 1], [1, 5]]) / 12  # value times value, halfway to lumped, which cancels the leading error


class DcForward(ABC):
    """A DC forward operator, whose model is the natural logarithm of each rock cell's conductivity.

    It keeps the electrodes' potential fields and the Jacobian for the latest model, since the solver asks for the
    response and the Jacobian of one model in turn.
    """

    def __init__(self, arrays: Ints, progress: Progress) -> None:
        self._progress = progress
        self._model: Floats = np.empty(0)
        self._fields: Floats = np.empty(0)
        self.set_readings(arrays)

    def set_readings(self, arrays: Ints, scales: Floats | None = None) -> None:
        """Choose the readings to simulate, and a factor by which to multiply each. The fields are kept.

        `arrays` is (reading, ABMN) indices of electrodes. A pole has the same index twice.
        """
        self._arrays = arrays
        self._scales = np.ones(len(arrays)) if scales is None else scales
        self._jacobian: Floats | None = None

    def predicted(self, model: Floats) -> Floats:
        """Return each reading's transfer resistance in volts per ampere, times its factor."""
        self._update_fields(model)
        return self._scales * self._voltages()

    def jacobian(self, model: Floats) -> Floats:
        """Return the (reading, rock cell) derivatives of `predicted`, in single precision. Do not change them."""
        self._update_fields(model)
        if self._jacobian is None:
            self._jacobian = self._sensitivities(model)
        return self._jacobian

    def _update_fields(self, model: Floats) -> None:
        if np.array_equal(model, self._model):
            return
        self._jacobian = None
        if len(self._model) and not np.ptp(model - self._model):
            # Multiplying every conductivity by one factor divides every potential by it.
            self._fields *= np.exp(self._model[0] - model[0])
        else:
            self._solve_fields(model)
        self._model = model.copy()

    @abstractmethod
    def _solve_fields(self, model: Floats) -> None:
        """Set `_fields` to the potential of one ampere at each electrode."""

    @abstractmethod
    def _voltages(self) -> Floats:
        """Combine the fields into each reading's volts per ampere."""

    @abstractmethod
    def _sensitivities(self, model: Floats) -> Floats:
        """Compute the Jacobian from the fields, with the readings' factors."""


class Potentials(DcForward):
    """The 3D problem: SimPEG's nodal finite volumes, factorised by LAPACK's banded Cholesky."""

    def __init__(self, mesh: Mesh, rock: Mask, electrodes: Floats, arrays: Ints, progress: Progress) -> None:
        """`rock` is a (level, row, column) mask, and `electrodes` are rows of (x, y, z) on or in the rock."""
        from pymatsolver import Solver
        from simpeg import maps
        from simpeg.electromagnetics.static import resistivity

        super().__init__(arrays, progress)
        tensor = mesh.to_discretize()
        conductivity = maps.InjectActiveCells(tensor, to_cell_order(rock), _AIR_CONDUCTIVITY) * maps.ExpMap(
            nP=int(rock.sum())
        )
        sources = [resistivity.sources.Pole([], place) for place in electrodes]
        # Its own solver is never called, but without a name SimPEG logs its choice.
        with warnings_ignored():
            self._simulation = resistivity.Simulation3DNodal(
                tensor, survey=resistivity.Survey(sources), sigmaMap=conductivity, solver=Solver
            )
        self._to_electrodes = tensor.get_interpolation_matrix(electrodes, "nodes").tocsr()
        # Numbered along the shortest axes first, the system is a narrow band.
        nodes = np.arange(tensor.n_nodes).reshape(tensor.shape_nodes, order="F")
        self._order = nodes.transpose(np.argsort(nodes.shape)[::-1]).ravel()
        self._band: Floats = np.empty(0)

    def _solve_fields(self, model: Floats) -> None:
        self._simulation.model = model
        system = sparse.tril(self._simulation.getA().tocsr()[self._order][:, self._order]).tocoo()
        if not self._band.size:  # kept, since a new one takes seconds to be given its memory
            self._band = np.empty(((system.row - system.col).max() + 1, system.shape[0]), order="F")
        band = self._band
        band.fill(0)
        band[system.row - system.col, system.col] = system.data
        self._progress.update(0)
        factor = linalg.cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
        currents = self._to_electrodes[:, self._order].T.toarray("C")
        self._fields = np.ascontiguousarray(_solve_banded(factor, currents, self._progress)[self._order.argsort()].T)

    def _voltages(self) -> Floats:
        between = np.array([self._to_electrodes @ field for field in self._fields])
        sources, receivers = (_dipoles(pairs, len(between)) for pairs in (self._arrays[:, :2], self._arrays[:, 2:]))
        return receivers.multiply(sources @ between).sum(1)

    def _sensitivities(self, model: Floats) -> Floats:
        self._simulation.model = model  # the fields may have been rescaled without it
        jacobian = np.empty((len(self._arrays), len(model)), np.float32)
        count = len(self._fields)
        pairs, owner = np.unique(self._arrays[:, :2], axis=0, return_inverse=True)
        for index, pair in enumerate(pairs):
            self._progress.update(0)
            source = (_dipoles(pair[None], count) @ self._fields)[0]
            own = np.flatnonzero(owner.ravel() == index)
            for rows in np.array_split(own, math.ceil(len(own) / _ADJOINTS_AT_ONCE)):
                adjoints = (_dipoles(self._arrays[rows, 2:], count) @ self._fields).T
                changes = self._simulation.getADeriv(source, adjoints, adjoint=True).reshape(len(model), -1)
                jacobian[rows] = -changes.T * self._scales[rows, None]
        return jacobian


def _dipoles(pairs: Ints, electrodes: int) -> sparse.csr_array:
    """Return a (pair, electrode) matrix with 1 at the first of each pair, and -1 at the second unless it is a pole."""
    signs = np.column_stack([np.ones(len(pairs)), -1.0 * (pairs[:, 0] != pairs[:, 1])])
    return sparse.csr_array((signs.ravel(), (np.arange(len(pairs)).repeat(2), pairs.ravel())), (len(pairs), electrodes))


def _solve_banded(factor: Floats, sides: Floats, progress: Progress) -> Floats:
    """Solve for many right-hand `sides` in place, from a banded Cholesky factor.

    scipy's `cho_solve_banded` reads the whole factor again for each side, and is several times slower.
    """
    width = len(factor) - 1
    size = factor.shape[1]
    # Band storage is a dense matrix whose columns overlap, so its square blocks can be handed to BLAS.
    strides = (factor.itemsize, width * factor.itemsize)
    dense = np.lib.stride_tricks.as_strided(factor, (size, size), strides, writeable=False)
    blocks = [slice(start, min(start + width, size)) for start in range(0, size, width)]
    for transposed in (0, 1):
        ordered = blocks[::-1] if transposed else blocks
        for before, block in zip([None, *ordered], ordered, strict=False):
            progress.update(0)
            if before is not None:
                sides[block] -= _upper_times(
                    dense[before, block] if transposed else dense[block, before], transposed, sides[before]
                )
            # From the right and transposed, since BLAS takes the rows of `sides` for columns.
            sides[block] = linalg.blas.dtrsm(1, dense[block, block], sides[block].T, 1, 1, 1 - transposed).T
    return sides


def _upper_times(block: Floats, transposed: int, sides: Floats) -> Floats:
    """Multiply `sides` by the upper triangle of a block, or by the transpose of that."""
    if block.shape[0] == block.shape[1]:
        return linalg.blas.dtrmm(1, block, sides.T, 1, 0, 1 - transposed).T
    return (np.triu(block).T if transposed else np.triu(block)) @ sides


class LinePotentials(DcForward):
    """The 2.5D problem: point sources over ground that does not change across the line (Dey and Morrison, 1979).

    The potential is a weighted sum of 2D problems, one for each wavenumber across the line, which are solved by
    bilinear finite elements. The cells follow the ground, where SimPEG's would make steps of it.
    """

    def __init__(self, mesh: Mesh, ground: Floats, electrodes: Floats, arrays: Ints, progress: Progress) -> None:
        """`mesh` is one row of cells, whose z is the height above `ground`, the elevation at each of its x edges.

        `electrodes` are rows of (x, z) in the mesh's terms.
        """
        self._remote = len(electrodes)
        super().__init__(arrays, progress)
        # Numbered down each column first, the system is a narrow band.
        self._nodes = len(mesh.x) * len(mesh.z)
        corners = np.array([0, 1, len(mesh.z), len(mesh.z) + 1])
        levels, _, columns = map(to_cell_order, np.indices(mesh.shape))
        self._corners = (columns * len(mesh.z) + levels)[:, None] + corners
        widths, heights = np.diff(mesh.x)[columns, None, None], -np.diff(mesh.z)[levels, None, None]
        slopes = np.diff(ground)[columns, None, None] / widths
        stiffness = heights / widths * np.kron(_STIFFNESS, _MASS)
        stiffness += (1 + slopes**2) * widths / heights * np.kron(_MASS, _STIFFNESS)
        stiffness += slopes * (np.kron(_MIXED, _MIXED.T) + np.kron(_MIXED.T, _MIXED))
        apart = np.linalg.norm(electrodes[arrays[:, :2, None]] - electrodes[arrays[:, None, 2:]], axis=-1)
        numbers, self._weights = _wavenumbers(0.7 * apart.min(), 3 * apart.max())
        mass = widths * heights * np.kron(_MASS, _MASS)
        self._elements = stiffness[:, None] + numbers[:, None, None] ** 2 * mass[:, None]  # (cell, wavenumber, 4, 4)
        column, level = containing(mesh.x, electrodes[:, 0]), containing(mesh.z, electrodes[:, 1])
        east = (electrodes[:, 0] - mesh.x[column]) / np.diff(mesh.x)[column]
        down = (electrodes[:, 1] - mesh.z[level]) / np.diff(mesh.z)[level]
        self._electrode_nodes = (column * len(mesh.z) + level)[:, None] + corners
        self._electrode_weights = np.column_stack(
            [(1 - east) * (1 - down), (1 - east) * down, east * (1 - down), east * down]
        )
        # (node, wavenumber, electrode). The last electrode stands for any remote one, and has no field.
        self._fields = np.zeros((self._nodes, len(numbers), len(electrodes) + 1))

    def set_readings(self, arrays: Ints, scales: Floats | None = None) -> None:
        """As for any `DcForward`. A pole's second electrode becomes the last of the fields, which is zero."""
        arrays = arrays.copy()
        arrays[:, 1::2][arrays[:, 0::2] == arrays[:, 1::2]] = self._remote
        super().set_readings(arrays, scales)

    def _solve_fields(self, model: Floats) -> None:
        first, second = np.tril_indices(4)
        offsets = self._corners[:, first] - self._corners[:, second]
        places = (offsets * self._nodes + self._corners[:, second]).ravel()
        currents = np.zeros((self._nodes, len(self._electrode_nodes)), order="F")
        currents[self._electrode_nodes, np.arange(len(self._electrode_nodes))[:, None]] = self._electrode_weights
        for number in range(len(self._weights)):
            self._progress.update(0)
            entries = np.exp(model)[:, None] * self._elements[:, number, first, second]
            band = np.bincount(places, entries.ravel(), (offsets.max() + 1) * self._nodes).reshape(-1, self._nodes)
            self._fields[:, number, :-1] = linalg.solveh_banded(band, currents, lower=True, check_finite=False)

    def _voltages(self) -> Floats:
        between = np.einsum(
            "ec,ecks,k->es", self._electrode_weights, self._fields[self._electrode_nodes], self._weights
        )
        return _superpose(np.pad(between, [(0, 1), (0, 0)]), self._arrays)

    def _sensitivities(self, model: Floats) -> Floats:
        jacobian = np.empty((len(self._arrays), len(model)), np.float32)
        factors = -np.exp(model)[:, None, None, None] * self._weights[:, None, None]
        # Neighbouring readings share most of their electrodes.
        for rows in np.array_split(self._arrays[:, 2].argsort(), math.ceil(len(self._arrays) / _READINGS_AT_ONCE)):
            used, arrays = np.unique(self._arrays[rows], return_inverse=True)
            fields = self._fields[..., used]
            for start in range(0, len(model), _CELLS_AT_ONCE):
                self._progress.update(0)
                cells = slice(start, start + _CELLS_AT_ONCE)
                potentials = fields[self._corners[cells]].swapaxes(1, 2)  # (cell, wavenumber, corner, electrode)
                currents = (factors[cells] * self._elements[cells]) @ potentials
                flat = len(potentials), -1, len(used)
                between = potentials.reshape(flat).swapaxes(1, 2) @ currents.reshape(flat)
                jacobian[rows, cells] = (self._scales[rows] * _superpose(between, arrays.reshape(-1, 4))).T
        return jacobian


def _wavenumbers(nearest: float, furthest: float) -> tuple[Floats, Floats]:
    """Return wavenumbers and weights for the inverse Fourier transform across the line.

    The weights are fitted by non-negative least squares, to give a half-space's potential between these two distances.
    """
    count = min(MOST_WAVENUMBERS, 3 + math.ceil(2.2 * math.log10(furthest / nearest)))
    numbers = np.geomspace(0.3 / furthest, 2.5 / nearest, count)
    distances = np.geomspace(nearest, furthest, 100)[:, None]
    weights = optimize.nnls(2 * distances * numbers * special.k0(distances * numbers), np.ones(100))[0] * numbers
    return numbers[weights > 0], weights[weights > 0]


def _superpose(between: Floats, arrays: Ints) -> Floats:
    """Combine pole-to-pole values, on the last two axes, into what each array measures: AM - AN - BM + BN."""
    a, b, m, n = arrays.T
    return between[..., a, m] - between[..., a, n] - between[..., b, m] + between[..., b, n]
