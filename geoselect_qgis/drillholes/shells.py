"""Bodies of rock above a cut-off: their closed surfaces and their tonnes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from ..core.arrays import Floats, Ints, Mask
from ..core.errors import reported_as
from ..core.portable import portable
from ..core.progress import Progress
from ..volumes.mesh import Mesh, middles

POLYGON_Z, MULTIPOLYGON_Z = 1003, 1006
WKB_TRIANGLE = np.dtype([("little_endian", "u1"), ("kind_rings_points", "<u4", 3), ("ring", "<f8", (4, 3))])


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


@dataclass(frozen=True)
class Blocks:
    """One value for each cell of rock."""

    grades: Floats
    tonnes: Floats
    deviations: Floats | None

    def above(self, cutoff: float) -> tuple[float, float]:
        """The tonnes whose estimate reaches the cut-off, and their mean grade."""
        passing = self.tonnes * (self.grades >= cutoff)
        return float(passing.sum()), _mean(passing @ self.grades, passing.sum())

    def expected_above(self, cutoff: float) -> tuple[float, float]:
        """The same for the true grades, which vary more than a smooth estimate does."""
        chances, metal = self.chances(cutoff)
        return float(self.tonnes @ chances), _mean(self.tonnes @ metal, self.tonnes @ chances)

    def chances(self, cutoff: float) -> tuple[Floats, Floats]:
        """Each cell's chance of reaching the cut-off, and that times its expected grade if it does.

        Grades have a gamma distribution with the cell's mean and deviation. A quantity of either sign has a normal one.
        """
        grades = self.grades.astype(float)
        deviations = np.maximum(0 if self.deviations is None else self.deviations, 1e-4 * np.abs(grades) + 1e-30)
        if grades.min() >= 0:
            shape = np.square(grades / deviations).clip(min=1e-12)
            scaled = max(cutoff, 0) * shape / grades.clip(min=1e-30)
            return special.gammaincc(shape, scaled), grades * special.gammaincc(shape + 1, scaled)
        standard = ((grades - cutoff) / deviations).clip(-40, 40)
        chances = special.ndtr(standard)
        return chances, grades * chances + deviations * np.exp(-np.square(standard) / 2) / np.sqrt(2 * np.pi)

    def thinned(self, most: int) -> "Blocks":
        """A fair sample that weighs as much, for curves."""
        rows = np.random.default_rng(0).choice(len(self.grades), min(most, len(self.grades)), replace=False)
        tonnes = self.tonnes[rows] * self.tonnes.sum() / self.tonnes[rows].sum()
        return Blocks(self.grades[rows], tonnes, None if self.deviations is None else self.deviations[rows])


def _mean(metal: Floats | float, tonnes: Floats | float) -> float:
    return float(metal / tonnes) if tonnes > 0 else np.nan


def multipolygon(surface: Surface) -> bytes:
    """WKB, with a polygon for each face."""
    polygons = np.empty(len(surface.faces), WKB_TRIANGLE)
    polygons["little_endian"] = 1
    polygons["kind_rings_points"] = POLYGON_Z, 1, 4
    polygons["ring"] = surface.triangles[:, [0, 1, 2, 0]]
    return struct.pack("<BII", 1, MULTIPOLYGON_Z, len(polygons)) + polygons.tobytes()


def write_obj(path: Path, surfaces: Sequence[Surface]) -> None:
    """An object for each, named by its rank, in map coordinates with Z up."""
    written = 0
    with reported_as(f"'{path.name}' cannot be written"), path.open("w", encoding="ascii") as file:
        file.write("# Shells from GeoSelect\n")
        for rank, surface in enumerate(surfaces, 1):
            file.write(f"o shell_{rank}\n")
            np.savetxt(file, surface.corners, "v %.4f %.4f %.4f")
            np.savetxt(file, surface.faces + written + 1, "f %d %d %d")
            written += len(surface.corners)


def write_dxf(path: Path, surfaces: Sequence[Surface]) -> None:
    """3DFACE entities, on a layer for each. GDAL would write flat hatches, which are no solid to other programs."""
    corners = "\n".join(f"{10 * axis + corner}\n%.4f" for corner in range(4) for axis in (1, 2, 3))
    with reported_as(f"'{path.name}' cannot be written"), path.open("w", encoding="ascii") as file:
        file.write("0\nSECTION\n2\nENTITIES\n")
        for rank, surface in enumerate(surfaces, 1):
            faces = surface.triangles[:, [0, 1, 2, 2]].reshape(-1, 12)
            np.savetxt(file, faces, f"0\n3DFACE\n8\nSHELL_{rank}\n{corners}")
        file.write("0\nENDSEC\n0\nEOF\n")
