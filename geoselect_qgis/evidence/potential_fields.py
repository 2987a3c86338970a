"""From a magnetic or gravity raster to its filtered grids. `fourier_filters` holds the filters themselves."""

import math
from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError
from ..core.layers import Layer
from ..core.progress import SILENT, Progress
from ..files.grid import Geodesy, Grid, reproject, spatial_reference
from ..files.rasters import Raster, RasterLike, RasterWriter, require_geotiff, single_band
from ..files.staging import FilePath, staged
from .fourier_filters import FILTERS, MIN_INCLINATION, Filtering, apply_filters
from .stack import band_layers

_MAX_CELLS = 50_000_000
_MIN_SIDE = 8  # cells
_DEFAULT_HEIGHT_CELLS = 10
_MAX_SCALE_CHANGE = 0.03  # a greater change of the cells' width across a grid is worth a warning


def filter_potential_field(
    field: RasterLike,
    output: FilePath,
    filters: Sequence[str] = (),
    *,
    inclination: float | None = None,
    declination: float | None = None,
    height: float | None = None,
    at_pole: bool = False,
    progress: Progress = SILENT,
) -> list[Layer]:
    """Write a band for each filter of a magnetic or gravity grid, on that grid.

    Parameters
    ----------
    field : raster
        Of one band, in any CRS. Without one, its coordinates are taken for metres.
    output : path
        The GeoTIFF to write.
    filters : sequence of str
        Of "RTP", "1VD", "HG", "tilt", "AS", "UC" and "residual". By default all, and without an inclination all but
        "RTP". Derivatives are for each metre, the vertical one is downwards, and tilt is in radians.
    inclination, declination : float, optional
        Of the inducing field at the time of the survey, in degrees down, and east of grid north.
    height : float, optional
        Metres of upward continuation. By default, ten cells.
    at_pole : bool
        Whether the other filters take the field reduced to the pole, and not the field as it was measured.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    list of Layer
        The name and group of each band of the output.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> layers = workflows.filter_potential_field("gravity.tif", "filtered.tif", ["1VD", "tilt"])
    >>> [layer.name.split("_")[-1] for layer in layers]
    ['1VD', 'tilt']
    """
    stage = progress.stages(read=1, filter=8, write=1)
    require_geotiff(output)
    names = list(dict.fromkeys(filters)) or [name for name in FILTERS if name != "RTP" or inclination is not None]
    if unknown := set(names) - set(FILTERS):
        raise InputError(f"There is no filter '{unknown.pop()}', only {', '.join(FILTERS)}.")
    reducing = at_pole or "RTP" in names
    if reducing and (inclination is None or declination is None or abs(inclination) > 90):
        raise InputError("Reduction to the pole needs the survey's INCLINATION, of -90° to 90°, and its DECLINATION.")
    if height is not None and not 0 < height < math.inf:
        raise InputError(f"The height of the continuation must be above zero, not {height:g}.")
    raster = single_band(field, "or give it a raster of the field alone", needs_crs=False)
    grid = raster.grid
    if grid.cells > _MAX_CELLS or min(grid.shape) < _MIN_SIDE:
        raise InputError(f"'{raster.name}' must be {_MIN_SIDE} cells across, and have no more than {_MAX_CELLS:,}.")
    with staged(output, inputs=[field]) as (path,):
        cell = _cell_metres(raster, progress)
        _, east, row_east, _, column_north, north = grid.transform
        order = -1 if east * north - row_east * column_north > 0 else 1  # some grids start in the south
        top_bearing = math.degrees(math.atan2(-order * row_east, -order * north))
        height = height or float(f"{_DEFAULT_HEIGHT_CELLS * max(cell):.1g}")
        settings = Filtering(names, height, inclination or 0, (declination or 0) - top_bearing, at_pole)
        if {"UC", "residual"} & set(names):
            progress.info(f"The field is continued {height:,.0f} m upwards.")
        if reducing and abs(settings.inclination) < MIN_INCLINATION:
            progress.warn(
                f"So near the magnetic equator, reduction is held to the amplitudes of {MIN_INCLINATION}°. Bodies "
                "that strike north are then too faint, and the analytic signal is the better guide."
            )
        if reducing and grid.crs and abs(turn := _true_north_bearing(grid)) > 2:
            progress.info(f"DECLINATION is from grid north. To one from true north, add {turn:.0f}° here.")
        values = raster.read([0], grid.whole, np.float64)[0, ::order]
        if np.count_nonzero(~np.isnan(values)) < _MIN_SIDE**2:
            raise InputError(f"'{raster.name}' has next to no values.")
        results = apply_filters(values, cell, settings, stage["filter"])[:, ::order]
        (own,) = band_layers(raster, raster.name).values()
        layers = [Layer(own.name + "_RTP" * (at_pole and name != "RTP") + f"_{name}", own.group) for name in names]
        unit = raster.band(0).GetUnitType()
        units = [FILTERS[name].format(unit) if unit or name == "tilt" else "" for name in names]
        with RasterWriter(path, grid, layers, units=units) as writer:
            for (index, result), _ in stage["write"].each(list(enumerate(results))):
                writer.write(index, grid.whole, result)
    return layers


def _true_north_bearing(grid: Grid) -> float:
    """Return the grid bearing of true north at the centre, in degrees: the meridian convergence, negated."""
    if not spatial_reference(grid.crs).IsProjected():
        return 0
    place = reproject(grid.centre[None], grid.crs, "EPSG:4326", "The grid")
    east, north = reproject(place + np.array([0, 0.01]), "EPSG:4326", grid.crs, "The grid")[0] - grid.centre
    return math.degrees(math.atan2(east, north))


def _cell_metres(raster: Raster, progress: Progress) -> tuple[float, float]:
    """Return the height and width of a cell in ground metres, and warn if they vary across the grid."""
    if not raster.grid.crs:
        if max(raster.grid.cell_size) < 0.1:
            raise InputError(f"'{raster.name}' has no CRS, and its cells may be in degrees, so set one on the layer.")
        progress.info(f"'{raster.name}' has no CRS, so its coordinates are taken for metres.")
        return raster.grid.cell_size
    geodesy = Geodesy(raster.grid, raster.name)
    rows, columns = raster.grid.shape
    ends = geodesy.of_cells(np.array([0.0, rows]), np.array([columns / 2, columns / 2 + 1]))
    widths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    if (change := np.ptp(widths) / widths.mean() / 2) > _MAX_SCALE_CHANGE:
        progress.warn(f"The cells of '{raster.name}' vary in width, so derivatives are out by up to {change:.0%}.")
    return geodesy.cell_metres()
