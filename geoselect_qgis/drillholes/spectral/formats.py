"""The features file (.gsfeatures), and the model (.gsmodel) and selection of a search between drillholes."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ...files.documents import Archive, open_archive, write_archive
from ...files.staging import FilePath
from ...prospectivity.formats import write_json
from ...volumes.mesh import Mesh
from ..kriging import ErrorScale, Kriging
from ..variogram import Variogram
from .features import FeatureSet, PropertyScaling, Transform
from .findings import Findings
from .learners import LEARNERS, Ensemble, Part
from .prediction import Drilled, ErrorCurve, Residuals, VolumeModel
from .wavelets import Wavelets

TRANSFORM_ARRAYS = ("unmixing", "raw_centres", "reduction", "profiles")
SCALING_ARRAYS = ("floors", "centres", "spreads")


def _packed(transform: Transform) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays = {name: getattr(transform, name) for name in TRANSFORM_ARRAYS}
    arrays |= {name: getattr(transform.scaling, name) for name in SCALING_ARRAYS}
    return {"properties": transform.scaling.names, "wavelets": asdict(transform.wavelets)}, arrays


def _transform(archive: Archive) -> Transform:
    names = tuple(map(str, archive.document["properties"]))
    wavelets = Wavelets(**archive.document["wavelets"])
    scaling = PropertyScaling(names, *(archive.array(name, len(names)) for name in SCALING_ARRAYS))
    unmixing = archive.array("unmixing", -1, len(names))
    profiles = archive.array("profiles", -1, wavelets.scales, len(wavelets.azimuths()))
    raw = len(unmixing) * wavelets.scales * len(wavelets.azimuths())
    centres = archive.array("raw_centres", raw)
    reduction = archive.array("reduction", raw, len(profiles))
    return Transform(scaling, wavelets, unmixing, centres, reduction, profiles)


def write_features(path: FilePath, source: FeatureSet) -> None:
    document, arrays = _packed(source.transform)
    arrays |= asdict(source.mesh) | {"values": source.values}
    write_archive(path, "features", document | {"crs": source.crs}, arrays)


def read_feature_set(path: FilePath) -> FeatureSet:
    with open_archive(path, "features") as archive:
        mesh = Mesh(*(archive.array(axis, -1) for axis in "zyx"))
        transform = _transform(archive)
        values = archive.array("values", mesh.shape[0], len(transform.scaling.names), *mesh.shape[1:], gaps=True)
        return FeatureSet(mesh, str(archive.document["crs"]), values, transform)


def write_volume_model(path: FilePath, model: VolumeModel) -> None:
    document, arrays = _packed(model.transform)
    arrays |= {f"error_{name}": values for name, values in asdict(model.errors).items()}
    if residuals := model.residuals:
        variogram = asdict(residuals.kriging.variogram)
        drilled = residuals.drilled
        arrays |= {"stretch": variogram.pop("stretch"), "observed": residuals.observed, "drilled": drilled.properties}
        arrays |= {"places": residuals.kriging.places, "residuals": residuals.kriging.values}
        document["residuals"] = {"trust": residuals.trust, "familiar": drilled.familiar, "variogram": variogram}
    parts = []
    for index, (part, share) in enumerate(zip(model.ensemble.parts, model.ensemble.shares.tolist(), strict=True)):
        parts.append({"kind": part.learner.name, "share": share, "columns": part.columns})
        arrays |= {f"part{index}.{name}": array for name, array in part.learner.arrays.items()}
    document |= {"field": model.field, "classes": model.classes, "cell_size": model.cell_size, "seed": model.seed}
    write_archive(path, "volume-model", document | {"parts": parts, "versions": {"numpy": np.__version__}}, arrays)


def read_volume_model(path: FilePath) -> VolumeModel:
    with open_archive(path, "volume-model") as archive:
        document = archive.document
        transform = _transform(archive)
        classes = {int(code): str(name) for code, name in dict(document["classes"]).items()}
        shares = np.array([float(part["share"]) for part in document["parts"]])
        if not abs(shares.sum() - 1) < 1e-6:
            raise ValueError("shares")
        parts = [_part(archive, index, len(transform.features()), len(classes) or 1) for index in range(len(shares))]
        ensemble = Ensemble(tuple(parts), shares)
        grades = archive.array("error_grades", -1)
        residuals = _residuals(archive, len(transform.scaling.names), len(classes) or 1)
        kind, name = (ErrorScale, "error_factors") if residuals else (ErrorCurve, "error_variances")
        errors = kind(grades, archive.array(name, len(grades)))
        height, width = map(float, document["cell_size"])
        field = str(document["field"])
        return VolumeModel(field, classes, transform, (height, width), ensemble, errors, document["seed"], residuals)


def _residuals(archive: Archive, properties: int, targets: int) -> Residuals | None:
    """None for the paper's recipe, and in version 1."""
    entry = archive.document.get("residuals")
    if entry is None:
        return None
    sizes = {name: float(value) for name, value in dict(entry["variogram"]).items()}
    places = archive.array("places", -1, 3)
    if not (len(places) and all(0 < size < np.inf for size in sizes.values())):
        raise ValueError("residuals")
    variogram = Variogram(**sizes, stretch=archive.array("stretch", 3, 3))
    kriging = Kriging(variogram, places, archive.array("residuals", len(places), targets), 0)
    drilled = Drilled(
        np.arange(properties), archive.array("drilled", len(places), properties), float(entry["familiar"])
    )
    return Residuals(float(entry["trust"]), archive.array("observed", len(places), targets), kriging, drilled)


def _part(archive: Archive, index: int, candidates: int, targets: int) -> Part:
    entry = archive.document["parts"][index]
    columns = tuple(map(int, entry["columns"]))
    if not 0 <= min(columns) <= max(columns) < candidates:
        raise ValueError("columns")
    prefix = f"part{index}."
    arrays = {name.removeprefix(prefix): archive.array(name) for name in archive.names() if name.startswith(prefix)}
    learner = LEARNERS[entry["kind"]](arrays)
    learner.check(len(columns), targets)
    return Part(learner, columns)


def write_findings(path: FilePath, found: Findings) -> None:
    headline = {"holdout_score": found.score.value, "measure": found.measure, "summary": found.in_words()}
    write_json(path, "volume-selection", headline | asdict(found))
