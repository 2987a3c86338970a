"""The gravity and magnetic field of each cell of a mesh (Nagy, Papp and Benedek, 2000).

A cell's field is the alternating sum of a kernel at its eight corners, and neighbours share their corners. SimPEG
has the same kernels one number at a time, which is several times slower than numpy takes over whole arrays.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from scipy import constants

from ..core.arrays import Floats, Ints, Mask
from ..core.progress import Progress
from ..volumes.mesh import Mesh, directions
from .surveys import InducingField

MILLIGALS = constants.G * 1e8  # from a metre of kernel and a density in g/cm³
HAIR = 1e-9  # map units, by which a reading is moved off the plane of a face
MOST_THREADS = 8
AT_ONCE = 128  # readings between two looks at Cancel


class _Corners:
    """A kernel at every corner of a mesh, summed term by term. New arrays would cost as much time as the sums."""

    def __init__(self, mesh: Mesh) -> None:
        self._edges = mesh.x, mesh.y[::-1, None], mesh.z[::-1, None, None]
        self._total, self._term, self._nearness = np.empty((3, *np.add(mesh.shape, 1)))

    def seen_from(self, place: Floats) -> tuple[Floats, Floats, Floats]:
        """Starts a new sum. Returns the corners' offsets to the east, to the north and up."""
        x, y, z = (np.where(edges == at, HAIR, edges - at) for edges, at in zip(self._edges, place, strict=True))
        np.add(x * x + y * y, z * z, out=self._nearness)
        np.reciprocal(np.sqrt(self._nearness, out=self._nearness), out=self._nearness)
        self._total.fill(0)
        return x, y, z

    def add_angle(self, factor: Floats | float, along: Floats, first: Floats, second: Floats) -> None:
        np.multiply(first * second, 1 / along, out=self._term)
        self._term *= self._nearness
        self._add(factor, np.arctan)

    def add_logarithm(self, factor: Floats | float, along: Floats, first: Floats, second: Floats) -> None:
        """That of `along` plus the distance, but for a part that cancels between corners. So it loses no digits."""
        np.multiply(along, 1 / np.hypot(first, second), out=self._term)
        self._add(factor, np.arcsinh)

    def _add(self, factor: Floats | float, function: np.ufunc) -> None:
        function(self._term, out=self._term)
        self._term *= factor
        self._total += self._term

    def of_cells(self) -> Floats:
        """The alternating sums, as (level, row, column) from the bottom south-west cell."""
        upwards = np.subtract(self._total[1:], self._total[:-1], out=self._term[1:])
        northwards = np.subtract(upwards[:, 1:], upwards[:, :-1], out=self._total[1:, 1:])
        return np.subtract(northwards[..., 1:], northwards[..., :-1], out=self._term[1:, 1:, 1:])


Kernel = Callable[[_Corners, Floats, Floats, Floats], None]


def gravity_matrix(mesh: Mesh, rock: Mask, places: Floats, metres: float, progress: Progress) -> Floats:
    """(reading, rock cell): the downward pull in mGal of 1 g/cm³. A map unit is `metres` long."""
    scale = MILLIGALS * metres

    def kernel(corners: _Corners, x: Floats, y: Floats, z: Floats) -> None:
        corners.add_angle(-scale * z, z, x, y)
        corners.add_logarithm(scale * x, y, z, x)
        corners.add_logarithm(scale * y, x, y, z)

    return _matrix(kernel, mesh, rock, places, progress)


def magnetic_matrix(mesh: Mesh, rock: Mask, places: Floats, field: InducingField, progress: Progress) -> Floats:
    """(reading, rock cell): nT for a unit of susceptibility."""
    inducing = field.inclination, field.declination
    magnetised, measured = directions(*np.array([inducing, field.projection or inducing]).T)
    shares = field.strength / (4 * np.pi) * np.outer(magnetised, measured)
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = shares + shares.T - np.diag(np.diag(shares))

    def kernel(corners: _Corners, x: Floats, y: Floats, z: Floats) -> None:
        # Outside a cell the three second derivatives add up to nothing, which saves one of them.
        corners.add_angle(zz - xx, x, y, z)
        corners.add_angle(zz - yy, y, z, x)
        corners.add_logarithm(xy, z, x, y)
        corners.add_logarithm(xz, y, z, x)
        corners.add_logarithm(yz, x, y, z)

    return _matrix(kernel, mesh, rock, places, progress)


def _matrix(kernel: Kernel, mesh: Mesh, rock: Mask, places: Floats, progress: Progress) -> Floats:
    top = rock.any((1, 2)).argmax()  # levels of air alone are passed over
    kept = np.ascontiguousarray(rock[top:][::-1, ::-1])
    matrix = np.empty((len(places), kept.sum()), np.float32)
    workers = [_Corners(replace(mesh, z=mesh.z[top:])) for _ in range(min(os.cpu_count() or 1, MOST_THREADS))]

    def fill(corners: _Corners, rows: Ints) -> None:
        for row in rows:
            kernel(corners, *corners.seen_from(places[row]))
            matrix[row] = corners.of_cells()[kept]

    with ThreadPoolExecutor(len(workers)) as pool:
        for start, _ in progress.each(range(0, len(places), AT_ONCE)):
            rows = np.arange(start, min(start + AT_ONCE, len(places)))
            list(pool.map(fill, workers, np.array_split(rows, len(workers))))
    return matrix
