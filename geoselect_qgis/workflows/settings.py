"""The optional settings of each step. Whatever is None is derived from the data, and written to the log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..engine.execution.workers import Cluster
from ..engine.search.strategies.adaptive import Adaptive
from ..engine.search.strategy import Strategy
from ..files.rasters.raster import RasterLike
from ..files.staging import FilePath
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


@dataclass(frozen=True)
class Training:
    recipe: str = "fast"
    members: int = 5
    epochs: int | None = None


@dataclass(frozen=True)
class Searching:
    strategy: Strategy = Adaptive()  # noqa: RUF009 - it is frozen
    metric: str = "auc"  # or "reward", the paper's R
    single_layers: bool = False  # choose among layers, not groups
    force_in: Sequence[str] = ()  # names or patterns of groups or layers
    force_out: Sequence[str] = ()
    costs: Mapping[str, float] = field(default_factory=dict)  # of each group; otherwise each layer costs one
    max_fits: int | None = None
    max_minutes: float | None = None
    journal: FilePath | None = None  # the folder in which finished fits are kept until the run succeeds
    cluster: Cluster | None = None  # a Dask scheduler, over whose workers the fits are spread
