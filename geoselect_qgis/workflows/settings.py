"""The optional settings of each step. Whatever is None is derived from the data, and written to the log."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..engine.maps.settings import Searching as Searching
from ..engine.maps.settings import Training as Training
from ..files.rasters.raster import RasterLike
from ..files.vectors.layers import FeaturesLike


@dataclass(frozen=True)
class Assembly:
    groups: Sequence[tuple[str, str]] = ()  # a pattern such as "mag*" and its group; the first match wins
    categorical: Sequence[RasterLike] = ()  # rasters of class codes, which join the inputs if not among them
    grid: RasterLike | None = None  # a raster whose grid is copied; otherwise the stack covers all inputs
    crs: str = ""  # the stack's, and that of inputs which have none
    cell_size: float | None = None  # in the CRS's units


@dataclass(frozen=True)
class Labelling:
    patch_size: str | float | None = None  # "8 km", "0.114°", "16 cells", or a number in the stack's map units
    buffer: str | float | None = None  # likewise, but a bare number is in metres
    training_area: FeaturesLike | None = None
    validation_area: FeaturesLike | None = None
    weight_field: str = ""  # of the occurrences: how much each counts in training
    barren: FeaturesLike | None = None  # holes that found nothing
