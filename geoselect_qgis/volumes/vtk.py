"""VTK rectilinear grids, for ParaView, in the XML layout (.vtr) or the legacy one (.vtk). Air is NaN."""

import base64
import html
import re
import struct
from pathlib import Path

import numpy as np

from ..core.errors import reported_as
from .mesh import Volume, to_cell_order


def write(path: Path, *volumes: Volume) -> None:
    """Write each volume as an array of cell data, in the layout that the path's suffix names."""
    mesh = volumes[0].mesh
    axes = {"X": mesh.x, "Y": mesh.y[::-1], "Z": mesh.z[::-1]}
    encode = _xml if path.suffix.lower() == ".vtr" else _legacy
    with reported_as(f"'{path.name}' cannot be written"):
        path.write_bytes(encode(axes, {volume.name: to_cell_order(volume.values) for volume in volumes}))


def _xml(axes: dict[str, np.ndarray], properties: dict[str, np.ndarray]) -> bytes:
    def array(title: str, numbers: np.ndarray, size: int) -> str:
        raw = numbers.astype(f"<f{size}").tobytes()
        text = base64.b64encode(struct.pack("<I", len(raw)) + raw).decode()
        return f'<DataArray type="Float{8 * size}" Name="{html.escape(title)}" format="binary">{text}</DataArray>\n'

    extent = " ".join(f"0 {len(edges) - 1}" for edges in axes.values())
    cell_data = "".join(array(name, values, 4) for name, values in properties.items())
    return (
        '<?xml version="1.0"?>\n<VTKFile type="RectilinearGrid" version="0.1" byte_order="LittleEndian">\n'
        f'<RectilinearGrid WholeExtent="{extent}">\n<Piece Extent="{extent}">\n'
        f'<CellData Scalars="{html.escape(next(iter(properties)))}">\n{cell_data}</CellData>\n'
        f"<Coordinates>\n{''.join(array(axis, edges, 8) for axis, edges in axes.items())}</Coordinates>\n"
        "</Piece>\n</RectilinearGrid>\n</VTKFile>\n"
    ).encode()


def _legacy(axes: dict[str, np.ndarray], properties: dict[str, np.ndarray]) -> bytes:
    sizes = " ".join(str(len(edges)) for edges in axes.values())
    parts = [f"# vtk DataFile Version 3.0\nGeoSelect\nBINARY\nDATASET RECTILINEAR_GRID\nDIMENSIONS {sizes}".encode()]
    for axis, edges in axes.items():
        parts += [f"{axis}_COORDINATES {len(edges)} double".encode(), edges.astype(">f8").tobytes()]
    parts.append(f"CELL_DATA {len(next(iter(properties.values())))}".encode())
    for name, values in properties.items():
        word = re.sub(r"\W", "_", name)
        parts += [f"SCALARS {word} float 1\nLOOKUP_TABLE default".encode(), values.astype(">f4").tobytes()]
    return b"\n".join([*parts, b""])
