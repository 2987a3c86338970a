"""Fault lines as layers: how many there are, where they meet and bend, and which way they strike."""

import math
from collections.abc import Iterator

import numpy as np

from ..engine import SILENT, InputError, Progress
from ..engine.arrays import Floats, Window
from ..engine.evidence import structures
from ..engine.evidence.layers import Layer
from ..files.rasters.evidence_writer import no_overlap, write_evidence
from ..files.rasters.geodesy import Geodesy
from ..files.rasters.ground_distance import GroundDistance
from ..files.rasters.raster import RasterLike, require_geotiff
from ..files.rasters.study_grid import StudyGrid
from ..files.staging import FilePath, require_writable
from ..files.vectors import FeaturesLike, as_features, cut_at_crossings, parts_on

RADIUS_IN_CELLS = 10
MOST_RADIUS = 500  # cells
MOST_CELLS = 100_000_000
SNAP = 0.5  # cells: lines that come so close meet


def structure_layers(
    lines: FeaturesLike,
    grid: RasterLike,
    output: FilePath,
    radius: float | None = None,
    name: str = "",
    progress: Progress = SILENT,
) -> list[Layer]:
    """Write the density of faults and of their intersections, and the distances to intersections, bends and strikes.

    Densities are in km and in intersections to a square kilometre, and distances in ground metres. A layer that would
    have nothing to measure to is left out.

    Parameters
    ----------
    lines : path or Features
        Faults, dykes or lineaments. Those within a grid's width of the grid count.
    grid : raster
        Its cells are the output's, as from `define_study_area`.
    output : path
        The GeoTIFF to write.
    radius : float, optional
        Ground metres over which densities are taken, as twice a Gaussian's deviation. By default, ten cells.
    name : str
        Of the group, and the start of each layer's. By default, the name of the lines.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    list of Layer
        The name and group of each band of the output.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> workflows.structure_layers("faults.gpkg", "gravity.tif", "structure.tif")[0].name
    'faults density'
    """
    stage = progress.stages(read=1, network=2, write=7)
    require_geotiff(output)
    require_writable(output, [lines, grid])
    layer = as_features(lines, progress=progress.still)
    target = StudyGrid(grid)
    cells = target.grid
    geodesy = Geodesy(cells, target.name)
    cell = geodesy.cell_metres()
    step = max(cell)
    radius = radius or float(f"{RADIUS_IN_CELLS * step:.2g}")
    if not 0 < radius <= MOST_RADIUS * step or cells.cells > MOST_CELLS:
        raise InputError(f"The radius must be up to {MOST_RADIUS} cells, on a grid of up to {MOST_CELLS:,}.")
    to_metres = np.divide(cell, cells.cell_size)[::-1]
    paths = [part.paths[0] for part in parts_on(layer, cells, stage["read"]) if part.dimension == 1]
    if not paths:
        raise InputError(f"'{layer.name}' has no lines.")
    reach = 1.5 * math.hypot(*np.multiply(cells.shape, cell)) + 1.5 * radius
    paths = [(path - cells.centre) * to_metres for path in paths if len(path) > 1 and np.isfinite(path).all()]
    if not (edges := cut_at_crossings(paths, reach)):
        raise no_overlap(layer.name, target)
    junctions, traces = structures.junctions_and_traces(edges, SNAP * step)
    even = [structures.resampled(trace, step) for trace, _ in stage["network"].each(traces)]
    even = [path for path in even if len(path) > 1]
    pieces = structures.pieces_of(even)
    sets = np.concatenate([structures.strike_sets(path) for path in even])
    corners = np.concatenate([structures.bends(path) for path in even])
    fine = structures.pieces_of([structures.resampled(trace, step / 4) for trace in traces])
    kilometres = np.linalg.norm(fine[:, 1] - fine[:, 0], axis=1) / 1000

    def in_cells(places: Floats) -> Floats:
        return cells.to_cells(places.reshape(-1, 2) / to_metres + cells.centre).reshape(places.shape)

    def density(places: Floats, weights: Floats) -> Floats:
        spread = (radius / 2 / cell[0], radius / 2 / cell[1])
        return structures.density(in_cells(places), weights, cells.shape, spread) / (cell[0] * cell[1] / 1e6)

    densities = {"density": density(fine.mean(1), kilometres)}
    if not densities["density"].any():
        raise no_overlap(layer.name, target)
    if len(junctions):
        densities["intersection density"] = density(junctions, np.ones(len(junctions)))
    targets = {"intersections": junctions[:, None].repeat(2, 1), "bends": corners[:, None].repeat(2, 1)}
    targets |= {f"{strike} strikes": pieces[sets == index] for index, strike in enumerate(structures.STRIKES)}
    distances = {kind: GroundDistance(in_cells(own), cells, geodesy) for kind, own in targets.items() if len(own)}
    progress.info(
        f"{kilometres.sum():,.0f} km of lines have {len(junctions):,} intersections and {len(corners):,} bends. "
        f"Densities are over {radius:,.0f} m."
    )
    if absent := [kind for kind in targets if kind not in distances]:
        progress.info(f"There are no {' or '.join(absent)}, and so no layer for them.")

    def values(window: Window) -> Iterator[Floats]:
        yield from (each[window] for each in densities.values())
        yield from (each(window) for each in distances.values())

    name = name or layer.name
    titles = [*(f"{name} {kind}" for kind in densities), *(f"distance to {name} {kind}" for kind in distances)]
    layers = [Layer(title, name) for title in titles]
    units = [*["km/km²", "/km²"][: len(densities)], *["m"] * len(distances)]
    write_evidence(output, target, layer.name, layers, values, stage["write"], units=units)
    return layers
