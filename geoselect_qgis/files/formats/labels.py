"""The labels file: a GeoTIFF on the stack's grid, with the rule and the occurrences in its metadata."""

import json

import numpy as np
from osgeo import gdal

from ...engine.arrays import Floats, Ints, Window, cell_centres, windows
from ...engine.errors import InputError
from ...engine.evidence.layers import Layer
from ...engine.evidence.resampling import Scale
from ...engine.maps.labelling.labels import NEGATIVE, UNLABELLED, LabelRule, Labels, Sites
from ...engine.maps.patches import working_scale
from ...engine.progress import Progress
from ..rasters.grid import Grid
from ..rasters.raster import Raster, RasterLike, RasterWriter
from ..rasters.stack import Stack
from ..staging import FilePath
from .documents import header, parse, reading
from .zones import BARREN_ZONE, FIRST_FOLD_ZONE, GAP_ZONE

ITEM = "GEOSELECT_LABELS"
BANDS = (Layer("label", ""), Layer("fold", ""), Layer("zone", ""))


def write_labels(
    path: FilePath, stack: Stack, classes: Ints, folds: Ints, sites: Sites, rule: LabelRule, progress: Progress
) -> Labels:
    """Returns the labels as `read_labels` will give them."""
    scale = scale_of(rule.patch, stack)
    labels = Labels.from_stack_cells(classes, folds, sites, rule, scale)
    document = header("labels") | {
        "patch_metres": rule.patch,
        "buffer_metres": rule.buffer,
        "sites": np.column_stack([sites.positions, sites.shares, sites.weights]).tolist(),
    }
    gaps = labels.gaps()
    barren = np.zeros(classes.shape, bool)
    barren[sites.where(sites.weights == 0).cells] = True
    with RasterWriter(path, stack.grid, BANDS, gdal.GDT_Byte, {ITEM: json.dumps(document)}) as writer:
        for window, _ in progress.each(windows(stack.grid.shape, 1024, 1024)):
            working = [
                (centres / scale[axis] - labels.window[axis].start).astype(int).clip(0, gaps.shape[axis] - 1)
                for axis, centres in enumerate(cell_centres(window))
            ]
            ground = np.where(gaps[np.ix_(*working)], GAP_ZONE, folds[window].astype(int) + FIRST_FOLD_ZONE - 1)
            ground[barren[window]] = BARREN_ZONE
            zones = np.where(classes[window] == NEGATIVE, ground, classes[window]).astype(np.uint8)
            for band, values in enumerate([classes[window], folds[window], zones]):
                writer.write(band, window, values)
    return labels


def scale_of(patch_metres: tuple[float, float], stack: Stack) -> Scale:
    return working_scale(patch_metres, stack.geodesy.cell_metres())


def working_grid(stack: Stack, labels: Labels) -> Grid:
    """Where the labels' cells lie."""
    return stack.grid.scaled(scale_of(labels.rule.patch, stack), stack.grid.shape).cropped(labels.window)


def on_stack_cells(working: np.ndarray, beyond: float, labels: Labels, stack: Stack, window: Window) -> np.ndarray:
    """An array on the labels' cells, for a window of the stack. Each cell takes the value at its centre."""
    scale = scale_of(labels.rule.patch, stack)
    rows, columns = (
        np.floor(centres / step).astype(int) - part.start
        for centres, step, part in zip(cell_centres(window), scale, labels.window, strict=True)
    )
    within = np.outer((rows >= 0) & (rows < len(working)), (columns >= 0) & (columns < working.shape[1]))
    return np.where(within, working.take(rows, 0, mode="clip").take(columns, 1, mode="clip"), beyond)


def trained_positions(source: RasterLike, stack: Stack, labels: Labels) -> Floats:
    """Rows of (row, column) on the stack's grid: the deposits that a delivered model learns from."""
    table = np.array(json.loads(Raster(source).metadata[ITEM])["sites"], float)
    positions = table[table[:, 3] > 0, :2]
    working = (positions / scale_of(labels.rule.patch, stack)).astype(int) - [part.start for part in labels.window]
    return positions[labels.training_ground(labels.withheld())[tuple(working.T)]]


def read_labels(source: RasterLike, stack: Stack, progress: Progress) -> Labels:
    raster = Raster(source)
    if ITEM not in raster.metadata:
        raise InputError(f"'{raster.name}' holds no GeoSelect labels, so make them with 'Label occurrences'.")
    if not raster.grid.matches(stack.grid):
        raise InputError(f"The labels '{raster.name}' were made for another grid than that of '{stack.name}'.")
    with reading("labels", raster.name):
        document = parse(raster.metadata[ITEM], "labels", raster.name)
        bands = np.empty((2, *stack.grid.shape), np.uint8)
        for window, _ in progress.each(raster.windows(2)):
            bands[:, window[0], window[1]] = np.nan_to_num(raster.read([0, 1], window), nan=UNLABELLED)
        table = np.array(document["sites"], float)
        north_south, east_west = document["patch_metres"]
        rule = LabelRule((north_south, east_west), document["buffer_metres"])
        sites = Sites(table[:, :2], table[:, 2], table[:, 3])
        return Labels.from_stack_cells(bands[0], bands[1], sites, rule, scale_of(rule.patch, stack))
