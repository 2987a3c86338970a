"""Names for rasters and layers, which never depend on the order in which they were given."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from pathlib import Path

from .raster import RasterSource

VARIABLE = re.compile(r'\w+:"?(?P<file>.+?)"?:/*(?P<variable>[^:\\]+)')  # as in NETCDF:"survey.nc":tmi


def raster_names(sources: Sequence[RasterSource]) -> list[str]:
    """Each one's own name. Where that is shared, the folder that tells them apart goes with it."""
    names = [_own_name(source) for source in sources]
    for name, times in Counter(names).items():
        sharing = [index for index, each in enumerate(names) if each == name]
        if times > 1:
            for index, own in zip(sharing, _told_apart(name, [sources[index] for index in sharing]), strict=True):
                names[index] = own
    return names


def layer_names(names: Sequence[str], rasters: Sequence[str]) -> list[str]:
    """A name that bands of several rasters share starts with each one's raster."""
    owners = Counter(name for name, _ in set(zip(names, rasters, strict=True)))
    return [
        f"{raster}_{name}" if owners[name] > 1 and name != raster else name
        for name, raster in zip(names, rasters, strict=True)
    ]


def _told_apart(name: str, sources: Sequence[RasterSource]) -> list[str]:
    """By the nearest folders that differ, below any that they share. Failing that, by their sorted paths."""
    folders = [_file(source).resolve().parts[:-1] for source in sources]
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
    for level in zip_longest(*(parts[shared:][::-1] for parts in folders), fillvalue=""):
        if len(set(level)) == len(sources):
            return [f"{folder}_{name}" if folder else name for folder in level]
    order = sorted(source.path for source in sources)
    return [f"{name}_{order.index(source.path) + 1}" for source in sources]


def _variable(source: RasterSource) -> re.Match[str] | None:
    return None if Path(source.path).exists() else VARIABLE.fullmatch(source.path)


def _file(source: RasterSource) -> Path:
    match = _variable(source)
    return Path(match["file"] if match else source.path)


def _own_name(source: RasterSource) -> str:
    """A variable that was opened by its address has only a piece of that for a name."""
    match = _variable(source)
    if match and (source.name in source.path or not source.name):
        return f"{_file(source).stem}_{match['variable']}"
    return source.name
