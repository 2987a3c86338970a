"""The optional settings of each step. Whatever is None is derived from the data, and written to the log."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..engine.maps.settings import Searching as Searching
from ..engine.maps.settings import Training as Training
from ..files.rasters.raster import RasterLike
from ..files.vectors.layers import FeaturesLike


@dataclass(frozen=True)
class Assembly:
    """How rasters become a stack.

    Parameters
    ----------
    groups : sequence of (str, str)
        A pattern such as "mag*" and its group. The first match wins. Otherwise a band keeps the group that it carries,
        or each raster is one.
    categorical : sequence of rasters
        Rasters of class codes, which join the inputs if they are not among them.
    grid : raster, optional
        Its grid is copied. Otherwise the stack covers all inputs.
    crs : str
        The stack's, and that of inputs which have none. By default, the first raster's.
    cell_size : float, optional
        In the CRS's units. By default, the finest input's.
    continuous : sequence of rasters
        Rasters of values that have a colour or attribute table, and would be taken for classes. They join the inputs.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> assembly = workflows.Assembly(groups=[("*", "Geophysics")], cell_size=500)
    >>> layers = workflows.assemble_stack(["gravity.tif", "magnetics.tif"], "coarse.tif", assembly)
    >>> {layer.group for layer in layers}
    {'Geophysics'}
    """

    groups: Sequence[tuple[str, str]] = ()
    categorical: Sequence[RasterLike] = ()
    grid: RasterLike | None = None
    crs: str = ""
    cell_size: float | None = None
    continuous: Sequence[RasterLike] = ()

    def rasters(self) -> list[RasterLike | None]:
        return [*self.categorical, *self.continuous, self.grid]


@dataclass(frozen=True)
class Labelling:
    """How occurrences become labels.

    Parameters
    ----------
    patch_size : str or float, optional
        The width of the ground that a network sees: "8 km", "0.114°", "16 cells", or a number in the stack's map units.
        By default 16 cells, or more on a large grid.
    buffer : str or float, optional
        The ground around positive cells that is not trained on. It is written likewise, but a bare number is in metres.
        By default a quarter patch.
    training_area : path or Features, optional
        Polygons outside which nothing is labelled.
    validation_area : path or Features, optional
        Polygons that are scored and never trained on. By default, every fold takes that part in turn.
    weight_field : str
        The field that says how much each occurrence counts in training, in any unit.
    barren : path or Features, optional
        Holes that found nothing.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> labelling = workflows.Labelling(patch_size="4 km", buffer=500)
    >>> workflows.label_occurrences("stack.tif", "deposits.gpkg", "narrow.tif", labelling).rule.buffer
    500.0
    """

    patch_size: str | float | None = None
    buffer: str | float | None = None
    training_area: FeaturesLike | None = None
    validation_area: FeaturesLike | None = None
    weight_field: str = ""
    barren: FeaturesLike | None = None
