"""Maps for the reports, with the deposits on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from ..engine.arrays import Floats
from ..engine.maps.metrics import percentiles
from ..files.rasters.grid import Grid, spatial_reference
from ..files.rasters.raster import Raster
from .colours import FOLD_COLOURS, PROSPECTIVITY_COLOURS
from .figures import as_map, colour_bar, panels

SIDE = 700  # cells: more than a figure can show
OPEN_CIRCLE = {"markerfacecolor": "none", "markeredgecolor": "black", "markeredgewidth": 0.6}


@dataclass(frozen=True)
class Picture:
    title: str
    values: Floats
    grid: Grid
    kind: str = "scores"  # or "uncertainty" or "folds"

    @classmethod
    def of(cls, raster: Raster, title: str = "", kind: str = "scores") -> "Picture":
        step = max(raster.grid.shape) // SIDE + 1
        values = raster.thinned(raster.grid.whole, step)
        return cls(title or raster.name, values, raster.grid.scaled((step, step), (len(values), values.shape[1])), kind)


def _style(picture: Picture, values: Floats) -> tuple[Floats, dict[str, Any], dict[float, str]]:
    """What to draw, how, and the labels of its colour bar."""
    known = ~np.isnan(values)
    if picture.kind == "folds":
        colours = ListedColormap(["#f2e6d0", *FOLD_COLOURS, "#d9d9d9"])
        names = dict(enumerate(["Training", *(f"Fold {n + 1}" for n in range(len(FOLD_COLOURS))), "Gap"]))
        present = {float(code): name for code, name in names.items() if (values == code).any()}
        return values, {"cmap": colours, "vmin": -0.5, "vmax": colours.N - 0.5}, present
    if picture.kind == "uncertainty":
        return values, {"cmap": "Purples", "vmin": 0, "vmax": np.quantile(np.r_[values[known], 0], 0.98)}, {}
    stops = np.linspace(0, 1, len(PROSPECTIVITY_COLOURS))
    ranks = np.full(values.shape, np.nan)
    if known.any():
        ranks[known] = np.interp(percentiles(values[known], values[known]), list(PROSPECTIVITY_COLOURS), stops)
    ramp = LinearSegmentedColormap.from_list("", [colour for colour, _ in PROSPECTIVITY_COLOURS.values()])
    words = [words for _, words in PROSPECTIVITY_COLOURS.values()]
    return ranks, {"cmap": ramp, "vmin": 0, "vmax": 1}, dict(zip(stops.tolist(), words, strict=True))


def maps(pictures: Sequence[Picture], deposits: Floats) -> Figure:
    """Side by side. `deposits` are rows of (x, y)."""
    corners = pictures[0].grid.to_map(pictures[0].grid.lattice(2))
    width, height = np.ptp(corners, axis=0)
    figure, axes = panels(1, len(pictures), float(np.clip(6.6 / len(pictures) * height / width, 2, 6)) + 0.6)
    for each, picture in zip(axes, pictures, strict=True):
        step = max(picture.values.shape) // SIDE + 1
        grid = picture.grid
        values, options, ticks = _style(picture, picture.values[::step, ::step])
        west, east_step, row_east, north, column_north, north_step = grid.transform
        onto_map = Affine2D.from_values(east_step, column_north, row_east, north_step, west, north) + each.transData
        extent = (0, values.shape[1] * step, len(values) * step, 0)
        image = each.imshow(values, extent=extent, transform=onto_map, interpolation="nearest", **options)
        size = 4.5 if len(deposits) < 300 else 2
        each.plot(*deposits.T, "o", markersize=size, **OPEN_CIRCLE)
        own = grid.to_map(grid.lattice(2))
        each.set(xlim=(own[:, 0].min(), own[:, 0].max()), ylim=(own[:, 1].min(), own[:, 1].max()))
        as_map(each, picture.title)
        if grid.crs and spatial_reference(grid.crs).IsGeographic():
            each.set_aspect(1 / max(0.1, np.cos(np.radians(own[:, 1].mean()))))
        bar = colour_bar(figure, image, each, "")
        if ticks:
            bar.set_ticks(list(ticks), labels=list(ticks.values()))
        each.set_anchor("C")
    return figure
