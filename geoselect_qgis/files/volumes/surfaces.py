"""Closed surfaces as geometries, and as files for mine-planning programs."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...engine import reported_as
from ...engine.volumes.shells import Surface

POLYGON_Z, MULTIPOLYGON_Z = 1003, 1006
WKB_TRIANGLE = np.dtype([("little_endian", "u1"), ("kind_rings_points", "<u4", 3), ("ring", "<f8", (4, 3))])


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
