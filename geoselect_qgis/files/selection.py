"""The selection file: JSON."""

import json
from dataclasses import asdict
from pathlib import Path

from ..engine.evidence import Subset
from ..engine.selection import Selection
from .documents import header, parse, reading
from .gdal_errors import failing_as
from .staging import FilePath


def write_selection(path: FilePath, selection: Selection) -> None:
    headline = {
        "holdout_auc": selection.holdout_auc,
        "holdout_auc_all": selection.holdout_auc_all,
        "verdict": selection.verdict,
        "summary": selection.in_words(),
    }
    text = json.dumps(header("selection") | headline | asdict(selection), indent=1, ensure_ascii=False)
    with failing_as(f"'{Path(path).name}' cannot be written"):
        Path(path).write_text(text, encoding="utf-8")


def read_selected_groups(path: FilePath) -> tuple[Subset, bool]:
    """The names, and whether they are of single layers."""
    with reading("selection", Path(path).name):
        document = parse(Path(path).read_bytes(), "selection", Path(path).name)
        groups = document["groups"]
        if not (isinstance(groups, list) and groups and all(isinstance(group, str) for group in groups)):
            raise ValueError(groups)
        return tuple(groups), bool(document["single_layers"])
