"""Bodies of rock above a cut-off, and their closed surfaces."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..arrays import Floats, Ints, Mask
from ..execution.portable import portable
from ..progress import Progress
from .meshes import Mesh, middles


@dataclass(frozen=True)
class Surface:
    corners: Floats  # rows of (x, y, z)
    faces: Ints  # rows of three corners, anticlockwise from outside

    @property
    def triangles(self) -> Floats:
        """(face, corner, axis)."""
        return self.corners[self.faces]

    @property
    def volume(self) -> float:
        return float(np.linalg.det(self.triangles - self.corners[0]).sum() / 6)


def ranked_bodies(above: Mask, worth: Floats, most: int) -> tuple[list[Ints], int]:
    """The flat cells of each of the bodies that are worth most, and how many there are. Cells join by their faces."""
    numbers, count = ndimage.label(above)
    cells = np.flatnonzero(above)
    owners = numbers.ravel()[cells] - 1
    ends = np.cumsum(np.r_[0, np.bincount(owners)])
    cells_in_order = cells[np.argsort(owners, kind="stable")]
    best = np.argsort(-np.bincount(owners, worth.ravel()[cells]), kind="stable")[:most]
    return [cells_in_order[ends[body] : ends[body + 1]] for body in best], count


@portable("skimage")
def surfaces_of(mesh: Mesh, excess: Floats, bodies: list[Ints], progress: Progress) -> list[Surface]:
    """`excess` is the grade less the cut-off. At air and at the mesh's edge, a body is closed along the cells' "
    "faces."""
    from skimage.measure import marching_cubes

    padded = np.pad(excess, 1, constant_values=np.nan)
    centres = [
        np.r_[2 * edges[0] - middles(edges)[0], middles(edges), 2 * edges[-1] - middles(edges)[-1]]
        for edges in mesh.edges
    ]
    surfaces = []
    for cells, _ in progress.each(bodies):
        indices = np.array(np.unravel_index(cells, mesh.shape)) + 1
        first = indices.min(1) - 1
        box = padded[tuple(map(slice, first, indices.max(1) + 2))]
        inside = np.zeros(box.shape, bool)
        inside[tuple(indices - first[:, None])] = True
        nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
        # Nothing may lie at the cut-off itself, where corners would coincide.
        sizes = np.abs(np.where(inside | (box < 0), box, box[tuple(nearest)]))
        sizes = (sizes / (sizes.max() or 1)).clip(min=1e-3)
        corners, faces, *_ = marching_cubes(np.where(inside, sizes, -sizes), 0)
        along = [np.interp(at, np.arange(len(own)), own) for at, own in zip((corners + first).T, centres, strict=True)]
        surface = Surface(np.column_stack(along[::-1]), faces)
        surfaces.append(surface if surface.volume > 0 else Surface(surface.corners, faces[:, ::-1]))
    return surfaces
