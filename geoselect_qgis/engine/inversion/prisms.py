"""The gravity and magnetic field of each cell of a mesh, from the kernels of SimPEG's library geoana.

A cell's field is the alternating sum of a kernel at its eight corners, and neighbours share their corners.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import constants

from ..arrays import Floats, Mask
from ..progress import Progress
from ..volumes.desurvey import directions
from ..volumes.meshes import Mesh, to_cell_order
from .surveys import InducingField

MILLIGALS = constants.G * 1e8  # from a metre of kernel and a density in g/cm³
AT_ONCE = 64  # readings between two looks at Cancel

Kernel = Callable[[Floats, Floats, Floats], Floats]  # of the east, north and up from a reading to each corner


def gravity_matrix(mesh: Mesh, rock: Mask, places: Floats, metres: float, progress: Progress) -> Floats:
    """(reading, rock cell): the downward pull in mGal of 1 g/cm³. A map unit is `metres` long."""
    from geoana.kernels import prism_fz

    return _matrix(lambda x, y, z: MILLIGALS * metres * prism_fz(x, y, z), mesh, rock, places, progress)


def magnetic_matrix(mesh: Mesh, rock: Mask, places: Floats, field: InducingField, progress: Progress) -> Floats:
    """(reading, rock cell): nT for a unit of susceptibility."""
    from geoana.kernels import prism_fzx, prism_fzy, prism_fzz

    inducing = field.inclination, field.declination
    magnetised, measured = directions(*np.array([inducing, field.projection or inducing]).T)
    shares = -field.strength / (4 * np.pi) * np.outer(magnetised, measured)
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = shares + shares.T - np.diag(np.diag(shares))

    def kernel(x: Floats, y: Floats, z: Floats) -> Floats:
        # Outside a cell the three second derivatives add up to nothing, which saves one of them.
        total = (xx - zz) * prism_fzz(y, z, x)
        total += (yy - zz) * prism_fzz(z, x, y)
        total += xy * prism_fzx(y, z, x)
        total += xz * prism_fzx(x, y, z)
        total += yz * prism_fzy(x, y, z)
        return total

    return _matrix(kernel, mesh, rock, places, progress)


def _matrix(kernel: Kernel, mesh: Mesh, rock: Mask, places: Floats, progress: Progress) -> Floats:
    used = rock.any((1, 2)).argmax()  # levels of air alone are passed over
    kept = to_cell_order(rock[used:])
    matrix = np.empty((len(places), kept.sum()), np.float32)

    def fill(row: int) -> None:
        east, north, up = places[row]
        corners = kernel(mesh.x - east, mesh.y[::-1, None] - north, mesh.z[used:][::-1, None, None] - up)
        matrix[row] = np.diff(np.diff(np.diff(corners, axis=0), axis=1), axis=2).ravel()[kept]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start, _ in progress.each(range(0, len(places), AT_ONCE)):
            list(pool.map(fill, range(start, min(start + AT_ONCE, len(places)))))
    return matrix
