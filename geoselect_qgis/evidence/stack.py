"""The stack: a raster whose bands are named evidence layers, in groups.

Lengths as users type them: `5000`, `10 km`, `0.114°` or `16 cells`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import count

import numpy as np

from ..core.arrays import Floats, Window, window_shape, windows
from ..core.errors import InputError
from ..core.layers import Layer
from ..core.progress import Progress
from ..core.resampling import Resampler, Scale
from ..files.alignment import StudyGrid
from ..files.grid import Geodesy
from ..files.rasters import BLOCK, Raster, RasterLike, RasterWriter
from ..files.staging import FilePath, staged

PLACEHOLDER = re.compile(r"((band|layer)[ _]?\d*)?", re.IGNORECASE)

LENGTH = re.compile(r"(\d+\.?\d*(?:e[-+]?\d+)?|[.,]\d+|\d+,\d+)\s*(m|km|°|deg|degrees?|cells?)?")
AMBIGUOUS = re.compile(r"[1-9]\d{0,2},\d{3}")


def group_name(text: str) -> str:
    """Groups are listed with commas between them, so a name holds none."""
    return text.replace(",", ";")


def matches(pattern: str, name: str) -> bool:
    """In any letter case, with * and ? as wildcards."""
    return pattern.casefold() == name.casefold() or fnmatchcase(name.casefold(), pattern.casefold())


def band_layers(raster: Raster, name: str) -> dict[int, Layer]:
    """The layer that each band holds, by band index. Bands without a name or group take them from `name`."""
    bands = [index for index, alpha in enumerate(raster.alpha) if not alpha]
    layers = {}
    for index in bands:
        description = raster.descriptions[index]
        if PLACEHOLDER.fullmatch(description) and not (description and raster.groups[index]):
            description = name if len(bands) == 1 else f"{name}_{index + 1}"
        layers[index] = Layer(description, group_name(raster.groups[index] or name))
    return layers


def made_unique(names: Iterable[str]) -> list[str]:
    """A repeated name gets the first of _2, _3 and so on that no other has."""
    names = list(names)
    result: dict[str, None] = {}  # a set that keeps its order
    for name in names:
        numbered = (f"{name}_{number}" for number in count(2))
        free = (each for each in numbered if each not in result and each not in names)
        result[next(free) if name in result else name] = None
    return list(result)


class Stack(Raster):
    def __init__(self, raster: RasterLike) -> None:
        super().__init__(raster)
        layers = band_layers(self, self.name)
        self.layers = tuple(layers.values())
        self._band_of = {layer.name: band for band, layer in layers.items()}
        self._class_bands = {name.casefold(): band for name, band in self._band_of.items() if "=" in name}
        for name, times in Counter(layer.name for layer in self.layers).items():
            if times > 1:
                raise InputError(f"'{self.name}' has {times} bands named '{name}', so run 'Assemble stack' on it.")
        self.geodesy = Geodesy(self.grid, self.name)

    def bands(self, layers: Sequence[Layer]) -> list[int]:
        """Band indices by layer name, never by position. An absent class has that of another class of its field."""
        bands = [self._own_band(layer.name) if not self.lacks(layer) else self._sibling(layer.name) for layer in layers]
        if missing := [layer.name for layer, band in zip(layers, bands, strict=True) if band is None]:
            more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
            names = ", ".join(f"'{name}'" for name in missing[:5])
            raise InputError(f"'{self.name}' is missing the band{'s' * (len(missing) > 1)} {names}{more}.")
        return [band for band in bands if band is not None]

    def lacks(self, layer: Layer) -> bool:
        return self._own_band(layer.name) is None

    def _own_band(self, name: str) -> int | None:
        """The next map sheet may spell a class in another letter case."""
        return self._band_of.get(name, self._class_bands.get(name.casefold()))

    def _sibling(self, name: str) -> int | None:
        field = name.casefold().partition("=")[0] + "="
        siblings = (band for each, band in self._class_bands.items() if each.startswith(field))
        return next(siblings, None) if "=" in name else None

    def read_working(self, layers: Sequence[Layer], window: Window, scale: Scale, progress: Progress) -> Floats:
        """(layer, row, column) for a window of the working grid, read in pieces of bounded size.

        A class that does not occur here is zero wherever its field is mapped.
        """
        bands = self.bands(layers)
        rows, columns = window
        shape = window_shape(window)
        tile = self.windows(len(bands), scale)[0]
        values = np.empty((len(bands), *shape), np.float32)
        for (part_rows, part_columns), _ in progress.each(windows(shape, tile[0].stop, tile[1].stop)):
            target = (
                slice(rows.start + part_rows.start, rows.start + part_rows.stop),
                slice(columns.start + part_columns.start, columns.start + part_columns.stop),
            )
            resample = Resampler.onto(target, scale, self.grid.shape)
            values[:, part_rows, part_columns] = resample(self.read(bands, resample.source))
        values[np.flatnonzero([self.lacks(layer) for layer in layers])] *= 0
        return values


def no_overlap(source: str, grid: Raster) -> InputError:
    return InputError(f"'{source}' does not overlap the grid '{grid.name}', so check the CRS of both.")


def write_evidence(
    output: FilePath,
    grid: StudyGrid,
    source: str,
    layers: Sequence[Layer],
    values_in: Callable[[Window], Iterable[Floats]],
    progress: Progress,
    compressed: bool = True,
    units: Sequence[str] = (),
) -> None:
    """`values_in` gives a (row, column) array for each layer in a window. `source` names the input in a message."""
    names = made_unique(layer.name for layer in layers)
    named = [Layer(name, group_name(layer.group)) for name, layer in zip(names, layers, strict=True)]
    filled = False
    with staged(output, inputs=[grid.source.path]) as (path,):
        with RasterWriter(path, grid.grid, named, compressed=compressed, units=units) as writer:
            for window, part in progress.each(windows(grid.grid.shape, BLOCK, BLOCK)):
                outside = grid.outside_study_area(window)
                for band, values in enumerate(values_in(window)):
                    part.update(band / len(layers))
                    masked = np.where(outside, np.float32("nan"), values)
                    filled = filled or not np.isnan(masked).all()
                    writer.write(band, window, masked)
        if not filled:
            raise no_overlap(source, grid)


def ground_metres(length: str | float, what: str, stack: Stack, bare_is_metres: bool) -> tuple[float, float]:
    """North to south and east to west, at the stack's centre. A bare number is in metres or in the map's units."""
    match = LENGTH.fullmatch(str(length).strip().lower())
    if not match or AMBIGUOUS.fullmatch(match[1]):
        raise InputError(f"The {what} '{length}' is not a length such as 5000 m, 12.5 km, 0.114° or 16 cells.")
    number = float(match[1].replace(",", "."))
    unit = match[2] or ("m" if bare_is_metres else "map")
    if unit in ("m", "km"):
        return (number * (1000 if unit == "km" else 1),) * 2
    height, width = stack.geodesy.cell_metres()
    if unit.startswith("cell"):
        return number * height, number * width
    if unit == "map":
        return number * height / stack.grid.cell_size[0], number * width / stack.grid.cell_size[1]
    north_south, east_west = stack.geodesy.degree_metres()
    return number * north_south, number * east_west
