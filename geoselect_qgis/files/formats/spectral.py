"""The features file (.gsfeatures), and the model (.gsmodel) and selection of a search between drillholes."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from ...engine.trees import Forest
from ...engine.volumes.estimation.ensemble import Ensemble, Networks, Standardiser, Trees
from ...engine.volumes.estimation.findings import Findings
from ...engine.volumes.estimation.marquardt import Network
from ...engine.volumes.estimation.prediction import ErrorCurve, VolumeModel
from ...engine.volumes.meshes import Mesh
from ...engine.volumes.spectral.features import FeatureSet, PropertyScaling, Transform
from ...engine.volumes.spectral.wavelets import Wavelets
from ..staging import FilePath
from .archives import Archive, open_archive, write_archive
from .selection import write_json

TRANSFORM_ARRAYS = ("unmixing", "raw_centres", "reduction", "profiles")
SCALING_ARRAYS = ("floors", "centres", "spreads")


def _packed(transform: Transform) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays = {name: getattr(transform, name) for name in TRANSFORM_ARRAYS}
    arrays |= {name: getattr(transform.scaling, name) for name in SCALING_ARRAYS}
    return {"properties": transform.scaling.names, "wavelets": asdict(transform.wavelets)}, arrays


def _transform(archive: Archive) -> Transform:
    names, wavelets = tuple(map(str, archive.document["properties"])), Wavelets(**archive.document["wavelets"])
    scaling = PropertyScaling(names, *(archive.array(name, len(names)) for name in SCALING_ARRAYS))
    unmixing = archive.array("unmixing", -1, len(names))
    profiles = archive.array("profiles", -1, wavelets.scales, len(wavelets.azimuths()))
    raw = len(unmixing) * wavelets.scales * len(wavelets.azimuths())
    centres, reduction = archive.array("raw_centres", raw), archive.array("reduction", raw, len(profiles))
    return Transform(scaling, wavelets, unmixing, centres, reduction, profiles)


def write_features(path: FilePath, source: FeatureSet) -> None:
    document, arrays = _packed(source.transform)
    write_archive(
        path, "features", document | {"crs": source.crs}, arrays | asdict(source.mesh) | {"values": source.values}
    )


def read_feature_set(path: FilePath) -> FeatureSet:
    with open_archive(path, "features") as archive:
        mesh, transform = Mesh(*(archive.array(axis, -1) for axis in "zyx")), _transform(archive)
        values = archive.array("values", mesh.shape[0], len(transform.scaling.names), *mesh.shape[1:], gaps=True)
        return FeatureSet(mesh, str(archive.document["crs"]), values, transform)


def write_volume_model(path: FilePath, model: VolumeModel) -> None:
    document, arrays = _packed(model.transform)
    arrays |= {"error_grades": model.errors.grades, "error_variances": model.errors.variances}
    parts = []
    for index, (part, share) in enumerate(zip(model.ensemble.parts, model.ensemble.shares.tolist(), strict=True)):
        parts.append(
            {
                "kind": "forest" if isinstance(part, Trees) else "networks",
                "share": share,
                "columns": part.columns.tolist(),
            }
        )
        if isinstance(part, Trees):
            own = {"nodes": part.forest.nodes, "sizes": part.forest.sizes}
        else:
            own = {side: np.array(list(asdict(getattr(part, side)).values())) for side in ("inputs", "outputs")}
            own |= {layer: np.array([getattr(each, layer) for each in part.members]) for layer in ("hidden", "output")}
        arrays |= {f"part{index}.{name}": array for name, array in own.items()}
    document |= {"field": model.field, "classes": model.classes, "cell_size": model.cell_size, "seed": model.seed}
    write_archive(path, "volume-model", document | {"parts": parts, "versions": {"numpy": np.__version__}}, arrays)


def read_volume_model(path: FilePath) -> VolumeModel:
    with open_archive(path, "volume-model") as archive:
        document, transform = archive.document, _transform(archive)
        classes = {int(code): str(name) for code, name in dict(document["classes"]).items()}
        targets, candidates = len(classes) or 1, len(transform.features())
        parts = tuple(
            _part(archive, f"part{index}.", part, candidates, targets) for index, part in enumerate(document["parts"])
        )
        shares, grades = (
            np.array([float(part["share"]) for part in document["parts"]]),
            archive.array("error_grades", -1),
        )
        if not abs(shares.sum() - 1) < 1e-6:
            raise ValueError("shares")
        errors, (height, width) = (
            ErrorCurve(grades, archive.array("error_variances", len(grades))),
            document["cell_size"],
        )
        cell_size = float(height), float(width)
        return VolumeModel(
            str(document["field"]), classes, transform, cell_size, Ensemble(parts, shares), errors, document["seed"]
        )


def _part(archive: Archive, prefix: str, part: dict[str, Any], candidates: int, targets: int) -> Networks | Trees:
    columns = np.array(part["columns"], int)
    if not 0 <= columns.min() <= columns.max() < candidates:
        raise ValueError("columns")
    if part["kind"] == "forest":
        forest = Forest(archive.array(prefix + "nodes"), archive.array(prefix + "sizes", -1), len(columns))
        forest.check(targets)
        return Trees(columns, forest)
    inputs, outputs = (
        Standardiser(*archive.array(prefix + side, len(fields(Standardiser)), width))
        for side, width in (("inputs", len(columns)), ("outputs", targets))
    )
    hidden = archive.array(prefix + "hidden", -1, len(columns) + 1, -1)
    output = archive.array(prefix + "output", len(hidden), hidden.shape[2] + 1, targets)
    return Networks(columns, inputs, outputs, tuple(map(Network, hidden, output)))


def write_findings(path: FilePath, found: Findings) -> None:
    headline = {"holdout_score": found.score.value, "measure": found.measure, "summary": found.in_words()}
    write_json(path, "volume-selection", headline | asdict(found))
