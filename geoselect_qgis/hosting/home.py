"""GeoSelect's folder in a QGIS profile, which remembers the interpreter that the engine runs in."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from ..engine import reported_as
from ..files.staging import staged
from .packages import missing

# What the workflows import beside GDAL, with what that needs. Nearly every QGIS has them.
MATPLOTLIB_NEEDS = {"contourpy", "cycler", "fontTools", "kiwisolver", "PIL", "pyparsing", "dateutil", "packaging"}
LENDABLE = {"scipy", "matplotlib", "mpl_toolkits", *MATPLOTLIB_NEEDS, "six"}


@dataclass(frozen=True)
class EngineChoice:
    python: str = ""  # none, until one is set up or named
    always: bool = False  # even where QGIS's own Python has the packages
    lends: str = ""  # a private environment's site-packages, with the Python version that it was built for
    built_for: str = ""


def read_choice(home: Path) -> EngineChoice:
    if named := os.environ.get("GEOSELECT_PYTHON"):
        return EngineChoice(named, always=True)
    with suppress(OSError, ValueError, TypeError):
        return EngineChoice(**json.loads((home / "engine.json").read_text(encoding="utf-8")))
    return EngineChoice()


def write_choice(home: Path, choice: EngineChoice) -> None:
    with staged(home / "engine.json") as (path,), reported_as(f"'{home}' cannot be written"):
        path.write_text(json.dumps(asdict(choice), indent=1), encoding="utf-8")


class _LastResort:
    """Asked only after all of QGIS's own ways of importing have failed, so it can shadow nothing."""

    folder = ""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self.folder]) if name in LENDABLE else None


_LAST_RESORT = _LastResort()


def lend_what_qgis_lacks(choice: EngineChoice) -> None:
    if choice.built_for == sys.implementation.cache_tag:
        _LAST_RESORT.folder = choice.lends
        if _LAST_RESORT not in sys.meta_path and missing(["scipy", "matplotlib"]):
            sys.meta_path.append(_LAST_RESORT)


def is_lending() -> bool:
    return _LAST_RESORT in sys.meta_path
