"""The selection file: JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...engine.errors import reported_as
from ...engine.evidence.layers import Subset
from ...engine.maps.selection.findings import Selection
from ..staging import FilePath
from .documents import header, parse, reading


def write_selection(path: FilePath, selection: Selection) -> None:
    headline = {
        "holdout_auc": selection.holdout_auc,
        "holdout_auc_all": selection.holdout_auc_all,
        "verdict": selection.verdict,
        "summary": selection.in_words(),
    }
    document = asdict(selection)
    document["rivals"] = {
        {"networks": "network"}.get(name, name): {"auc": rival.pop("score"), **rival}
        for name, rival in document["rivals"].items()
    }
    document["compared"] = {name: {"auc": other.pop("score"), **other} for name, other in document["compared"].items()}
    write_json(path, "selection", headline | document)


def write_json(path: FilePath, kind: str, document: dict[str, Any]) -> None:
    with reported_as(f"'{Path(path).name}' cannot be written"):
        Path(path).write_text(json.dumps(header(kind) | document, indent=1, ensure_ascii=False), encoding="utf-8")


@dataclass(frozen=True)
class Selected:
    groups: Subset
    single_layers: bool  # whether those name layers
    forced_in: tuple[str, ...]  # layers that were kept, though they look as if made from the deposits


def read_selected(path: FilePath) -> Selected:
    with reading("selection", Path(path).name):
        document = parse(Path(path).read_bytes(), "selection", Path(path).name)
        groups = document["groups"]
        if not (isinstance(groups, list) and groups and all(isinstance(group, str) for group in groups)):
            raise ValueError(groups)
        return Selected(tuple(groups), bool(document["single_layers"]), tuple(document.get("forced_in", ())))
