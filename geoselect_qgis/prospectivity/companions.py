"""What a map remembers of its run, so that its targets can be explained: its sister maps, and its evidence."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..evidence.assembly import Assembly
from ..files.rasters import Raster, RasterLike, RasterSource
from ..files.sources import files_read
from ..files.staging import FilePath

ITEM = "COMPANIONS"
RASTER_LISTS = ("inputs", "categorical", "continuous")


def companion_metadata(
    prospectivity: FilePath, maps: Mapping[str, FilePath | None], inputs: Sequence[RasterLike], assembly: Assembly
) -> dict[str, str]:
    """The item of metadata that every map of a run gets. `maps` are the others, by their kind."""
    folder = Path(prospectivity).resolve().parent

    def described(raster: RasterLike) -> dict[str, Any]:
        source = RasterSource.of(raster)
        return asdict(source) | {"path": _from(folder, source.path), "stamp": _stamp(source.path)}

    lists = zip(RASTER_LISTS, (inputs, assembly.categorical, assembly.continuous), strict=True)
    document = {name: [described(raster) for raster in rasters] for name, rasters in lists}
    sisters = {kind: _from(folder, str(Path(path).resolve())) for kind, path in maps.items() if path}
    more = {"run": uuid.uuid4().hex, "maps": sisters, "groups": list(assembly.groups), "crs": assembly.crs}
    return {ITEM: json.dumps(document | more)}


def _from(folder: Path, path: str) -> str:
    """Relative where it can be, so that a project can be moved whole."""
    with suppress(ValueError):  # on another drive
        return path if ":" in path[2:] else Path(os.path.relpath(Path(path).resolve(), folder)).as_posix()
    return path


def _stamp(path: str) -> list[list[int]]:
    """Times are to two seconds, as a memory stick keeps them."""
    return sorted([each.stat().st_size, int(each.stat().st_mtime) // 2] for each in files_read([path]))


@dataclass(frozen=True)
class Companions:
    """A map's sister maps by their kind, and its evidence. Only those that are still as the run left them are here."""

    maps: dict[str, str] = field(default_factory=dict)
    inputs: Sequence[RasterSource] = ()
    assembly: Assembly = Assembly()  # noqa: RUF009 - it is frozen

    @classmethod
    def of(cls, raster: Raster) -> "Companions":
        """Read them from a map's metadata. There are none if that is missing or unreadable."""
        text = raster.metadata.get(ITEM, "")
        with suppress(ValueError, TypeError, KeyError, AttributeError, OSError):
            return cls._read(json.loads(text), text, raster)
        return cls()

    @classmethod
    def _read(cls, document: dict[str, Any], text: str, raster: Raster) -> "Companions":
        folder = Path(raster.source.path).resolve().parent

        def located(path: str) -> str:
            if any(mark in path.replace("\\", "/") for mark in ("//", "/vsi")):  # a map must not lead to a server
                return ""
            return path if ":" in path[2:] else os.path.normpath(folder / path)

        maps = {}
        for kind, path in document["maps"].items():
            with suppress(InputError):
                sister = Raster(located(path), raster.grid.crs) if Path(located(path)).is_file() else None
                if sister and sister.metadata.get(ITEM) == text and sister.grid.matches(raster.grid):
                    maps[kind] = sister.source.path
        lists = {}
        for name in RASTER_LISTS:
            stamps = [each.pop("stamp") for each in document[name]]
            lists[name] = [RasterSource(**each | {"path": located(each["path"])}) for each in document[name]]
            if not all(stamps) or stamps != [_stamp(each.path) for each in lists[name]]:
                return cls(maps)
        assembly = Assembly([tuple(row) for row in document["groups"]], lists["categorical"], crs=document["crs"])
        return cls(maps, lists["inputs"], replace(assembly, continuous=lists["continuous"]))
