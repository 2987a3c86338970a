"""The model file (.gsmodel): a NumPy archive of plain arrays and one JSON text. Loading it can run no code."""

import math
import re
from dataclasses import asdict
from typing import Any

import numpy as np

from ...engine.arrays import Floats
from ...engine.evidence.layers import Layer, group_members
from ...engine.maps.applicability import Applicability
from ...engine.maps.blend import Blend
from ...engine.maps.learners.registry import LEARNERS
from ...engine.maps.model import Model
from ...engine.maps.training.fits import Arrays, shaped
from ..staging import FilePath
from .archives import open_archive, write_archive

APPLICABILITY_ARRAYS = ("reference", "reaches", "steps")


def write_model(path: FilePath, model: Model) -> None:
    document = {
        "layers": [asdict(layer) for layer in model.layers],
        "blend": asdict(model.blend),
        "patch_metres": model.patch_metres,
        "muted": model.muted,
        "listing": model.listing,
        **model.provenance,
    }
    arrays = {f"{learner}.{name}": array for learner, own in model.learners.items() for name, array in own.items()}
    arrays |= {key: getattr(model.applicability, key) for key in APPLICABILITY_ARRAYS}
    write_archive(path, "model", document, arrays if model.reliance is None else arrays | {"reliance": model.reliance})


def read_model(path: FilePath) -> Model:
    with open_archive(path, "model") as archive:
        document = archive.document
        layers = tuple(Layer(layer["name"], layer["group"]) for layer in document["layers"])
        groups = group_members(layers)
        by_group = [index for members in groups.values() for index in members]
        north_south, east_west = document["patch_metres"]
        if by_group != sorted(by_group) or not (0 < north_south < math.inf and 0 < east_west < math.inf):
            raise ValueError("geometry")
        arrays = {key: archive.array(key).astype(np.float32) for key in archive.names() if key != "reference"}
        reference = archive.array("reference", len(layers), -1, gaps=True)
        if document["format_version"] == 1:
            document, arrays = _from_version_1(document, arrays, reference)
        blend = document["blend"]
        offset = float(blend["offset"])
        shares, weights = (
            {name: float(each) for name, each in dict(blend[key]).items()} for key in ("shares", "weights")
        )
        learners = {name: _named(f"{name}.", arrays) for name, weight in weights.items() if weight}
        if not (learners and math.isfinite(sum(weights.values(), offset))):
            raise ValueError("blend")
        for name, own in learners.items():
            LEARNERS[name](own, layers)  # refuses arrays that are not sound
        muted = tuple(range(len(layers)).index(layer) for layer in document["muted"])
        applicability = Applicability(
            reference, archive.array("reaches", len(groups)), shaped(arrays, "steps", len(layers))
        )
        reliance = shaped(arrays, "reliance", len(layers), len(layers)) if "reliance" in arrays else None
        patch = (north_south, east_west)
        model = Model(layers, learners, Blend(shares, weights, offset), patch, muted, applicability, reliance)
        return model.listed_as(tuple(document["listing"] or groups))


def _named(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _from_version_1(document: dict[str, Any], arrays: Arrays, reference: Floats) -> tuple[dict[str, Any], Arrays]:
    """It had three learners in a fixed order, which shared one scaling. Its networks read across gaps."""
    networks = {"fast": "networks", "paper": "paper"}[document["recipe"]]
    learners = (networks, "forest", "logistic")
    moved = {f"{learner}.{key}": arrays[key] for learner in learners for key in ("centres", "gains")}
    for key, array in arrays.items():
        if match := re.fullmatch(r"(network|cells)(\d+\..+)", key):
            learner = networks if match[1] == "network" else "logistic" if key.endswith("linear") else "forest"
            moved[f"{learner}.{match[2]}"] = array
    moved[f"{networks}.whole_patches"] = np.zeros(1, np.float32)
    known = np.ma.masked_invalid(reference)
    spreads = known.std(1).filled(0)
    moved["steps"] = np.where(((known == 0) | (known == 1)).filled(True).all(1) | (spreads == 0), 1, spreads)
    blend = {key: dict(zip(learners, values, strict=True)) for key, values in document["blend"].items()}
    return {"blend": blend | {"offset": 0}, "muted": [], "listing": []}, moved
