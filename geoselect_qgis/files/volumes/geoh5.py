"""Block models and octrees in Geoscience ANALYST's geoh5 files, through geoh5py."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...engine import InputError, reported_as
from ...engine.arrays import Floats
from ...engine.execution.portable import portable
from ...engine.volumes.blocks import from_blocks, turned
from ...engine.volumes.meshes import Mesh, Volume

NO_INTEGER = -(2**31) + 1  # and below


@portable("geoh5py")
def read_geoh5(path: Path, wanted: str) -> Volume:
    """`wanted` is a property's name, or its object's and its own with a slash between."""
    from geoh5py import Workspace
    from geoh5py.data import NumericData
    from geoh5py.objects import BlockModel, Octree

    with reported_as(f"'{path.name}' cannot be read as geoh5", LookupError, ValueError):
        path.stat()  # geoh5py would make a new file
        with Workspace(path, mode="r") as workspace:
            found = [
                (f"{entity.name}/{data.name}", entity, data)
                for entity in workspace.objects
                if isinstance(entity, BlockModel | Octree)
                for data in entity.children
                if isinstance(data, NumericData) and data.association.name == "CELL"
            ]
            named = [each for each in found if wanted.casefold() in ("", each[0].casefold(), each[2].name.casefold())]
            if not found:
                raise InputError(f"'{path.name}' has no block model or octree with values on its cells.")
            if len(named) != 1:
                raise InputError(f"Set FIELD to one property of '{path.name}': {', '.join(each[0] for each in found)}.")
            _, entity, data = named[0]
            values, classes = _values(data)
            build = _block_model if isinstance(entity, BlockModel) else _octree
            volume = replace(build(data.name, entity, values), classes=classes)
            return turned(volume, np.array(entity.origin.tolist()), float(entity.rotation))


def _values(data: Any) -> tuple[Floats, dict[int, str]]:
    values = np.array(data.values, np.float32)
    classes = {}
    if data.values.dtype.kind == "i":
        values[data.values <= NO_INTEGER] = np.nan
    if getattr(data, "value_map", None) is not None:
        names = data.value_map().items()
        classes = {int(code): name.decode() if isinstance(name, bytes) else name for code, name in names}
        if classes.get(0) == "Unknown":
            values[values == 0] = np.nan
            del classes[0]
    return values, classes


def _block_model(name: str, model: Any, values: Floats) -> Volume:
    """Its values run along Z, then U, then V."""
    z, y, x = model.z_cell_delimiters, model.v_cell_delimiters, model.u_cell_delimiters
    cube = values.reshape(len(y) - 1, len(x) - 1, len(z) - 1).transpose(2, 0, 1)
    down, south, east = (1 if onward else -1 for onward in (z[0] > z[-1], y[0] > y[-1], x[0] < x[-1]))
    return Volume(name, Mesh(z[::down], y[::south], x[::east]), cube[::down, ::south, ::east])


def _octree(name: str, model: Any, values: Floats) -> Volume:
    """Its finest cells, over the box that they span."""
    cells = model.octree_cells
    size = np.array([model.u_cell_size, model.v_cell_size, model.w_cell_size])
    spans = cells["NCells"][:, None]
    centres = (np.column_stack([cells["I"], cells["J"], cells["K"]]) + spans / 2) * size
    sizes = spans * np.abs(size)
    finest = spans[:, 0] == spans.min()
    box = np.array([(centres - sizes / 2)[finest].min(0), (centres + sizes / 2)[finest].max(0)])
    box[0, 2] = (centres - sizes / 2)[:, 2].min()
    volume = from_blocks(name, centres, sizes, values, box)
    x, y = (np.arange(low, high + step / 2, step) for low, high, step in zip(*box, sizes.min(0)[:2], strict=False))
    return replace(volume, classes={0: ""}).onto(Mesh(volume.mesh.z, y[::-1], x))  # as codes, so that values are copied


@portable("geoh5py")
def write_geoh5(path: Path, *volumes: Volume) -> None:
    from geoh5py import Workspace
    from geoh5py.objects import BlockModel

    mesh = volumes[0].mesh
    with reported_as(f"'{path.name}' cannot be written"), Workspace.create(path) as workspace:
        BlockModel.create(
            workspace,
            name=volumes[0].name,
            origin=[mesh.x[0], mesh.y[-1], mesh.z[0]],
            u_cell_delimiters=mesh.x - mesh.x[0],
            v_cell_delimiters=mesh.y[::-1] - mesh.y[-1],
            z_cell_delimiters=mesh.z - mesh.z[0],
        ).add_data({volume.name: _cell_data(volume) for volume in volumes})


def _cell_data(volume: Volume) -> dict[str, Any]:
    values = volume.values[:, ::-1].transpose(1, 2, 0).ravel()
    data: dict[str, Any] = {"association": "CELL", "values": values.astype(float)}
    if volume.classes:
        data |= {"type": "referenced", "values": np.nan_to_num(values).astype(np.int32), "value_map": volume.classes}
    return data
