"""DC voltages and their Jacobian from SimPEG's nodal simulation, with one solve for each electrode.

By reciprocity a receiver's adjoint field is the potential of a current at its electrodes, so no datum needs a solve
of its own.
"""

import math

import numpy as np
from pymatsolver import Solver
from scipy import linalg, sparse
from simpeg import maps
from simpeg.electromagnetics.static import resistivity

from ..core.arrays import Floats, Ints, Mask
from ..core.process_settings import warnings_ignored
from ..core.progress import Progress
from ..volumes.mesh import Mesh, to_cell_order

AIR = 1e-8  # S/m
AT_ONCE = 16  # readings whose adjoint fields are held together


def dipoles(pairs: Ints, electrodes: int) -> sparse.csr_array:
    """(pair, electrode): one at the first of each pair, and minus one at the second unless it is a pole."""
    signs = np.column_stack([np.ones(len(pairs)), -1.0 * (pairs[:, 0] != pairs[:, 1])])
    return sparse.csr_array((signs.ravel(), (np.arange(len(pairs)).repeat(2), pairs.ravel())), (len(pairs), electrodes))


def _solve_banded(factor: Floats, sides: Floats, progress: Progress) -> Floats:
    """As `cho_solve_banded`, in place. That reads the whole factor again for each side, and is several times slower."""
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
    """The upper triangle of a block, or the transpose of that, times `sides`."""
    if block.shape[0] == block.shape[1]:
        return linalg.blas.dtrmm(1, block, sides.T, 1, 0, 1 - transposed).T
    return (np.triu(block).T if transposed else np.triu(block)) @ sides


class Potentials:
    """The model is the logarithm of each rock cell's conductivity. `arrays` holds the electrodes A, B, M and N."""

    def __init__(self, mesh: Mesh, rock: Mask, electrodes: Floats, arrays: Ints, progress: Progress) -> None:
        tensor = mesh.to_discretize()
        conductivity = maps.InjectActiveCells(tensor, to_cell_order(rock), AIR) * maps.ExpMap(nP=int(rock.sum()))
        sources = [resistivity.sources.Pole([], place) for place in electrodes]
        # Its own solver is never called, but without a name SimPEG logs its choice.
        with warnings_ignored():
            self._simulation = resistivity.Simulation3DNodal(
                tensor, survey=resistivity.Survey(sources), sigmaMap=conductivity, solver=Solver
            )
        self._to_electrodes = tensor.get_interpolation_matrix(electrodes, "nodes").tocsr()
        self._progress = progress
        # Numbered along the shortest axes first, the system is a narrow band.
        nodes = np.arange(tensor.n_nodes).reshape(tensor.shape_nodes, order="F")
        self._order = nodes.transpose(np.argsort(nodes.shape)[::-1]).ravel()
        self._model: Floats = np.empty(0)
        self._fields: Floats = np.empty(0)
        self._band: Floats = np.empty(0)
        self.use(arrays)

    def use(self, arrays: Ints, scales: Floats | None = None) -> None:
        """Other readings from the same electrodes, each multiplied by its scale."""
        self._arrays = arrays
        self._scales = np.ones(len(arrays)) if scales is None else scales
        self._jacobian: Floats | None = None

    def _solve(self, model: Floats) -> None:
        if np.array_equal(model, self._model):
            return
        self._simulation.model = model
        self._jacobian = None
        if len(self._model) and not np.ptp(model - self._model):  # the same ground, but for a factor
            self._fields *= np.exp(self._model[0] - model[0])
            self._model = model.copy()
            return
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
        self._model = model.copy()

    def predicted(self, model: Floats) -> Floats:
        """Volts for each ampere."""
        self._solve(model)
        between = np.array([self._to_electrodes @ field for field in self._fields])
        sources, receivers = (dipoles(pairs, len(between)) for pairs in (self._arrays[:, :2], self._arrays[:, 2:]))
        return self._scales * receivers.multiply(sources @ between).sum(1)

    def jacobian(self, model: Floats) -> Floats:
        """(reading, rock cell), in single precision."""
        self._solve(model)
        if self._jacobian is None:
            jacobian = np.empty((len(self._arrays), len(model)), np.float32)
            count = len(self._fields)
            pairs, owner = np.unique(self._arrays[:, :2], axis=0, return_inverse=True)
            for index, pair in enumerate(pairs):
                self._progress.update(0)
                source = (dipoles(pair[None], count) @ self._fields)[0]
                own = np.flatnonzero(owner.ravel() == index)
                for rows in np.array_split(own, math.ceil(len(own) / AT_ONCE)):
                    adjoints = (dipoles(self._arrays[rows, 2:], count) @ self._fields).T
                    changes = self._simulation.getADeriv(source, adjoints, adjoint=True).reshape(len(model), -1)
                    jacobian[rows] = -changes.T * self._scales[rows, None]
            self._jacobian = jacobian
        return self._jacobian
