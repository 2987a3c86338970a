"""Points, lines, grids, surfaces and DC surveys in Geoscience ANALYST's geoh5 files, through geoh5py."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...engine import InputError, reported_as
from ...engine.arrays import Floats
from ...engine.execution.portable import portable

SUFFIX = ".geoh5"


class Entity(NamedTuple):
    name: str
    kind: str  # "grid", "surface", "electrodes" or "points"
    places: Floats  # rows of (x, y, z), where a grid's z is NaN. For electrodes, (reading, ABMN, xyz)
    columns: dict[str, Floats]
    crs: str


@portable("geoh5py")
def read_entities(path: Path, kinds: tuple[str, ...]) -> list[Entity]:
    from geoh5py import Workspace
    from geoh5py.data import FloatData

    found = []
    with reported_as(f"'{path.name}' cannot be read as geoh5", LookupError, ValueError):
        path.stat()  # geoh5py would make a new file
        with Workspace(path, mode="r") as workspace:
            for entity in workspace.objects:
                if (kind := _kind_of(entity)) not in kinds:
                    continue
                places = _places(entity, kind)
                association = "CELL" if kind in ("grid", "electrodes") else "VERTEX"
                columns = {
                    data.name: np.array(data.values, float)
                    for data in entity.children
                    if isinstance(data, FloatData) and data.association.name == association and data.values is not None
                }
                code = str((entity.coordinate_reference_system or {}).get("Code", ""))
                found.append(
                    Entity(entity.name, kind, places, columns, code if re.match(r"(?i)epsg:\d+$", code) else "")
                )
    return found


def _kind_of(entity: Any) -> str:
    from geoh5py.objects import CurrentElectrode, Grid2D, Points, PotentialElectrode, Surface

    if isinstance(entity, Grid2D):
        return "" if entity.dip else "grid"
    kinds = {CurrentElectrode: "", PotentialElectrode: "electrodes", Surface: "surface", Points: "points"}
    return next((kind for each, kind in kinds.items() if isinstance(entity, each) and entity.n_vertices), "")


def _places(entity: Any, kind: str) -> Floats:
    if kind == "grid":
        return np.array(entity.centroids, float) * (1, 1, np.nan)
    if kind != "electrodes":
        return np.array(entity.vertices, float)
    currents = entity.current_electrodes
    if currents is None or currents.ab_cell_id is None or entity.ab_cell_id is None:
        raise ValueError(f"'{entity.name}' is not linked to its current electrodes")
    pairs = dict(zip(currents.ab_cell_id.values.tolist(), currents.cells, strict=False))
    sources = currents.vertices[[pairs[number] for number in entity.ab_cell_id.values.tolist()]]
    return np.concatenate([sources, entity.vertices[entity.cells]], 1).astype(float)


def chosen(entities: list[Entity], field: str, is_usual: Callable[[Entity], bool], what: str, name: str) -> Entity:
    """The one that has `field`, which may start with its name and a slash, or else the only one that `is_usual`."""
    owner, _, wanted = field.casefold().rpartition("/")
    fitting = [each for each in entities if owner in ("", each.name.casefold())]
    if wanted:
        fitting = [each for each in fitting if wanted in map(str.casefold, each.columns)]
    elif len(fitting) > 1:
        fitting = list(filter(is_usual, fitting))
    if len(fitting) == 1:
        return fitting[0]
    if listed := ", ".join([f"{each.name}/{column}" for each in entities for column in each.columns][:40]):
        raise InputError(f"Set FIELD to the {what} in '{name}', which has {listed}.")
    raise InputError(f"'{name}' has no {what}.")
