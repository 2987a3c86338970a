"""GeoSelect's folder in a QGIS profile, which remembers the interpreter that the engine runs in."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ..core.errors import reported_as
from ..files.staging import staged


@dataclass(frozen=True)
class EngineChoice:
    python: str = ""  # none, until one is set up or named
    always: bool = False  # even where QGIS's own Python has the packages


def read_choice(home: Path) -> EngineChoice:
    if named := os.environ.get("GEOSELECT_PYTHON"):
        return EngineChoice(named, always=True)
    return stored_choice(home)


def stored_choice(home: Path) -> EngineChoice:
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads((home / "engine.json").read_text(encoding="utf-8"))
        return EngineChoice(stored["python"], stored["always"])
    return EngineChoice()


def write_choice(home: Path, choice: EngineChoice) -> None:
    with staged(home / "engine.json") as (path,), reported_as(f"'{home}' cannot be written"):
        path.write_text(json.dumps(asdict(choice), indent=1), encoding="utf-8")
