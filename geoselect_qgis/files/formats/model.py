"""The model file (.gsmodel): a NumPy archive of plain arrays and one JSON text. Loading it can run no code."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ...engine.arrays import Floats
from ...engine.evidence.layers import Layer, group_members
from ...engine.maps.applicability import Familiarity
from ...engine.maps.learners.per_cell import check_cell_models
from ...engine.maps.model import PARTS, Blend, Model, network_spans
from ...engine.maps.patches import PATCH_CELLS
from ...engine.maps.recipes.registry import RECIPES
from ...engine.maps.training.scaling import Scaling
from ..staging import FilePath
from .archives import open_archive, write_archive


def write_model(path: FilePath, model: Model) -> None:
    document = {
        "recipe": model.recipe.name,
        "epochs": model.recipe.epochs,
        "members": len(model.members),
        "layers": [{"name": layer.name, "group": layer.group} for layer in model.layers],
        "blend": asdict(model.blend),
        "patch_metres": model.patch_metres,
        "patch_cells": PATCH_CELLS,
        "seed": model.seed,
        "versions": {"torch": str(torch.__version__), "numpy": np.__version__},
    }
    arrays: dict[str, Any] = {"centres": model.scaling.centres, "gains": model.scaling.gains}
    for index in range(len(model.members[0])):
        for name in model.members[0][index]:
            arrays[f"network{index}.{name}"] = np.stack([member[index][name] for member in model.members])
    for index, member in enumerate(model.cell_models):
        arrays |= {f"cells{index}.{name}": array for name, array in member.items()}
    if model.familiarity:
        arrays |= {"reference": model.familiarity.reference, "reaches": model.familiarity.reaches}
    write_archive(path, "model", document, arrays)


def read_model(path: FilePath) -> Model:
    with open_archive(path, "model") as archive:
        document = archive.document

        def array(key: str, *shape: int) -> Floats:
            return archive.array(key, *shape).astype(np.float32)

        recipe = RECIPES[document["recipe"]](document["epochs"])
        layers = tuple(Layer(layer["name"], layer["group"]) for layer in document["layers"])
        north_south, east_west = document["patch_metres"]
        by_group = [index for members in group_members(layers).values() for index in members]
        if by_group != sorted(by_group) or not (0 < north_south < math.inf and 0 < east_west < math.inf):
            raise ValueError("geometry")
        scaling = Scaling(array("centres", len(layers)), array("gains", len(layers)))
        count = document["members"]
        stacked = [
            {
                key: array(f"network{index}.{key}", count, *shape)
                for key, shape in recipe.shapes(span.stop - span.start).items()
            }
            for index, span in enumerate(network_spans(recipe, layers))
        ]
        if not (stacked and count):
            raise ValueError("empty")
        members = [[{key: network[key][member] for key in network} for network in stacked] for member in range(count)]
        cell_models = [
            {key: array(f"cells{index}.{key}") for key in ("nodes", "sizes", "linear")} for index in range(count)
        ]
        for member in cell_models:
            check_cell_models(member, len(layers))
        shares, weights = np.array([document["blend"]["shares"], document["blend"]["weights"]], float)
        if weights.shape != (len(PARTS),) or not np.isfinite(weights).all():
            raise ValueError("blend")
        blend = Blend(tuple(shares.tolist()), tuple(weights.tolist()))
        familiarity = None
        if "reference" in archive:
            reaches = array("reaches", len(group_members(layers)))
            familiarity = Familiarity(archive.array("reference", len(layers), -1, gaps=True), reaches)
        patch = (north_south, east_west)
        return Model(recipe, layers, scaling, members, cell_models, blend, patch, document["seed"], familiarity)
