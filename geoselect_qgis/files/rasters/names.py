"""Names for rasters and layers, which never depend on the order in which they were given."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .raster import RasterSource

VARIABLE = re.compile(r'\w+:"?(?P<file>.+?)"?:/*(?P<variable>[^:\\]+)')  # as in NETCDF:"survey.nc":tmi


def raster_names(sources: Sequence[RasterSource]) -> list[str]:
    """Each one's own name. Where that is shared, the variable or folder that tells them apart goes with it."""
    names = [_own_name(source) for source in sources]
    folders = [_file(source).resolve().parts[-2::-1] for source in sources]
    for name, times in Counter(names).items():
        sharing = [index for index, each in enumerate(names) if each == name]
        levels = zip(*(folders[index] for index in sharing), strict=False)
        telling = next((level for level in levels if len(set(level)) == times), None)
        if times > 1:
            order = sorted(sources[index].path for index in sharing)
            numbers = [str(order.index(sources[index].path) + 1) for index in sharing]
            for index, prefix in zip(sharing, telling or numbers, strict=True):
                names[index] = f"{prefix}_{name}" if telling else f"{name}_{prefix}"
    return names


def layer_names(names: Sequence[str], rasters: Sequence[str]) -> list[str]:
    """A name that bands of several rasters share starts with each one's raster."""
    owners = Counter(name for name, _ in set(zip(names, rasters, strict=True)))
    return [
        f"{raster}_{name}" if owners[name] > 1 and name != raster else name
        for name, raster in zip(names, rasters, strict=True)
    ]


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
