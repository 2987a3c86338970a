"""Geometries in a grid's CRS: drawing them on its cells, and finding polygons' contacts.

Which parts of polygons' outlines are contacts. The edge of a map sheet is none, nor is a seam within one unit.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from osgeo import gdal, ogr
from scipy import ndimage

from ..core.arrays import Floats, Ints, Mask
from ..core.errors import InputError
from ..core.progress import Progress
from .features import Features, brought_into
from .gdal_errors import failing_as
from .grid import Grid, same_crs, spatial_reference

PLAIN_POINT = b"\x01\x01\x00\x00\x00"  # how its WKB starts

MOST_PIXELS = 3000  # along a side of the picture in which neighbours are looked up
LEAST_SHEET = 0.25  # of the grid, that polygons which touch must cover to be a map and not a body


@dataclass(frozen=True)
class Part:
    """One point, line or polygon of a feature, in a grid's CRS. A polygon's first path is its outline."""

    feature: int
    dimension: int
    paths: list[Floats]

    @property
    def area(self) -> float:
        """Within the outline."""
        x, y = (self.paths[0] - self.paths[0][0]).T
        return abs(float((x[:-1] * y[1:] - x[1:] * y[:-1]).sum())) / 2


def parts_on(features: Features, grid: Grid, progress: Progress) -> list[Part]:
    parts = parts_in(features, grid.crs, progress)
    if grid.crs and spatial_reference(grid.crs).IsGeographic():
        _wrap_longitudes(parts, grid)
    return parts


def parts_in(features: Features, crs: str, progress: Progress) -> list[Part]:
    """Every part of every geometry, without Z or M. A layer that has no CRS is taken to be in `crs`."""
    if not features.crs:
        progress.warn(f"'{features.name}' has no CRS, and is taken to be in the grid's.")
    moved = bool(features.crs) and not same_crs(features.crs, crs)
    kilometre = 0.01 if moved and spatial_reference(features.crs).IsGeographic() else 1000
    parts = []
    empty = 0
    with failing_as(f"'{features.name}' has a geometry that cannot be read"):
        for index, shape in enumerate(features.shapes):
            if index % 200 == 0:
                progress.update(index / len(features.shapes))
            if shape.startswith(PLAIN_POINT):  # by far the commonest, and ten times quicker without OGR
                point = np.frombuffer(shape, "<f8", 2, len(PLAIN_POINT))[None].copy()
                found = [] if math.isnan(point[0, 0]) else [Part(index, 0, [point])]
            else:
                found = list(_simple_parts(ogr.CreateGeometryFromWkb(shape), index, kilometre * moved)) if shape else []
            parts += found
            empty += not found
    if empty:
        first = next((index for index, shape in enumerate(features.shapes) if not shape), None)
        example = "" if first is None else f", such as {features.row(first)},"
        progress.warn(f"'{features.name}': {empty} of {len(features.shapes)} features{example} have no location.")
    if parts and (moved or features.xy_unit or features.datum):
        paths = [path for part in parts for path in part.paths]
        points = brought_into(crs, np.concatenate(paths), features)
        for path, end in zip(paths, accumulate(map(len, paths)), strict=True):
            path[:] = points[end - len(path) : end]
    return parts


def _wrap_longitudes(parts: Sequence[Part], grid: Grid) -> None:
    """A grid may count longitude from 0 to 360, or cross the date line."""
    centre = grid.centre[0]
    for part in parts:
        longitudes = part.paths[0][:, 0]
        if np.abs(longitudes).max() <= 360 and np.ptp(longitudes) < 180:
            turns = np.round((centre - longitudes[0]) / 360)
            for path in part.paths:
                path[:, 0] += 360 * turns


def _simple_parts(geometry: ogr.Geometry, feature: int, densify: float) -> Iterator[Part]:
    if geometry.IsEmpty():
        return
    geometry = geometry.GetLinearGeometry() if geometry.HasCurveGeometry() else geometry
    kind = ogr.GT_Flatten(geometry.GetGeometryType())
    if kind not in (ogr.wkbPoint, ogr.wkbLineString, ogr.wkbPolygon, ogr.wkbTriangle):
        for member in geometry:
            yield from _simple_parts(member, feature, densify)
        return
    if densify and kind != ogr.wkbPoint:
        # A straight edge, such as a parallel, is a curve in another CRS, though not over a kilometre or so.
        west, east, south, north = geometry.GetEnvelope()
        geometry.Segmentize(max(east - west, north - south, 32 * densify) / 32)
    paths = list(geometry) if geometry.GetDimension() == 2 else [geometry]
    yield Part(feature, geometry.GetDimension(), [np.array(p.GetPoints())[:, :2] for p in paths if not p.IsEmpty()])


def burn(
    parts: Sequence[Part],
    values: Sequence[int],
    grid: Grid,
    progress: Progress,
    data_type: int = gdal.GDT_Int32,
    touched: bool = False,
) -> np.ndarray:
    """(row, column): the value of the last polygon over each cell's centre, and zero where there is none.

    If `touched`, any part of a cell counts.
    """
    with failing_as("The polygons cannot be drawn on the grid"):
        canvas = grid.in_memory(data_type)
        dataset = ogr.GetDriverByName("Memory").CreateDataSource("")
        layer = dataset.CreateLayer("polygons")
        repaired = 0
        layer.CreateField(ogr.FieldDefn("value", ogr.OFTInteger))
        for (part, value), _ in progress.each(list(zip(parts, values, strict=True))):
            if len(part.paths[0]) > 2 and all(np.isfinite(path).all() for path in part.paths):
                polygon = _polygon(part)
                feature = ogr.Feature(layer.GetLayerDefn())
                if not polygon.IsValid():
                    polygon = polygon.MakeValid(["METHOD=STRUCTURE"])
                    repaired += 1
                feature.SetGeometry(polygon)
                feature.SetField(0, value)
                layer.CreateFeature(feature)
        if repaired:
            progress.info(f"Repaired {repaired} invalid polygon{'s' * (repaired > 1)}.")
        gdal.RasterizeLayer(canvas, [1], layer, options=["ATTRIBUTE=value", f"ALL_TOUCHED={touched}"])
        return canvas.ReadAsArray()


def _polygon(part: Part) -> ogr.Geometry:
    """Through WKB, which takes a ring's points all at once. Rings are closed, since not every file's are."""
    rings = [np.vstack([path, path[:1]]).astype("<f8") for path in part.paths if len(path) > 2]
    body = b"".join(struct.pack("<I", len(ring)) + ring.tobytes() for ring in rings)
    return ogr.CreateGeometryFromWkb(struct.pack("<BII", 1, ogr.wkbPolygon, len(rings)) + body)


def cut_at_crossings(paths: Sequence[Floats], reach: float) -> list[Floats]:
    """Lines as edges that meet only at their ends, with any that were drawn twice only once.

    Only what lies within `reach` of the origin is kept.
    """
    lines = (struct.pack("<BII", 1, ogr.wkbLineString, len(path)) + path.astype("<f8").tobytes() for path in paths)
    with failing_as("The lines cannot be cut where they cross"):
        joined = ogr.CreateGeometryFromWkb(struct.pack("<BII", 1, ogr.wkbMultiLineString, len(paths)) + b"".join(lines))
        circle = ogr.CreateGeometryFromWkt("POINT (0 0)").Buffer(reach)
        parts = _simple_parts(joined.UnaryUnion().Intersection(circle), 0, 0)
        return [part.paths[0] for part in parts if part.dimension == 1]


def area_mask(features: Features, grid: Grid, progress: Progress, touched: bool = False) -> Mask:
    parts = [part for part in parts_on(features, grid, progress) if part.dimension == 2]
    if not parts:
        raise InputError(f"'{features.name}' has no polygons, and an area needs at least one.")
    return burn(parts, [1] * len(parts), grid, progress, gdal.GDT_Byte, touched) > 0


def outlines(cells: Mask, grid: Grid) -> bytes:
    """As the WKB of one multipolygon."""
    with failing_as("The targets cannot be outlined"):
        canvas = grid.in_memory(gdal.GDT_Byte)
        canvas.WriteArray(cells.astype(np.uint8))
        dataset = ogr.GetDriverByName("Memory").CreateDataSource("")
        joined = ogr.Geometry(ogr.wkbMultiPolygon)
        layer = dataset.CreateLayer("outlines")
        gdal.Polygonize(canvas.GetRasterBand(1), canvas.GetRasterBand(1), layer, -1)
        for feature in layer:
            joined.AddGeometry(feature.GetGeometryRef())
        return bytes(joined.ExportToIsoWkb())


def are_contacts(
    middles: Floats, units: Ints, polygons: Sequence[Part], polygon_units: Sequence[int], grid: Grid, progress: Progress
) -> Mask:
    """For short pieces of outline, given their middles as rows of (row, column), and their units, counted from 1."""
    shape = np.array(grid.shape)
    low, high = np.maximum(middles.min(0), -shape), np.minimum(middles.max(0), 2 * shape)
    pixel = max(0.25, float((high - low).max()) / MOST_PIXELS)  # in cells
    corner = np.floor(low - 4 * pixel).astype(int)
    size = np.ceil((high - corner) / pixel).astype(int).clip(min=0) + 5
    picture = grid.cropped((slice(corner[0], corner[0] + 1), slice(corner[1], corner[1] + 1)))
    order = np.argsort([-part.area for part in polygons])  # the smaller shows
    drawn = [polygons[index] for index in order], [polygon_units[index] for index in order]
    seen = burn(*drawn, picture.scaled((pixel, pixel), (int(size[0]), int(size[1]))), progress)
    mapped = ndimage.binary_closing(seen > 0, np.ones((3, 3)))  # slivers between polygons are no gaps
    rows, columns = ((middles - corner) / pixel).astype(int).clip(1, size - 2).T
    around = [(rows + down, columns + across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
    beside_a_gap = np.any([~mapped[each] for each in around], 0)
    beside_another = np.any([(seen[each] > 0) & (seen[each] != units) for each in around], 0)
    bodies, count = ndimage.label(mapped)
    body = np.max([bodies[each] for each in around], 0)
    on_grid = bodies[
        tuple(
            slice(max(0, int(-at / pixel)), max(0, math.ceil((end - at) / pixel)))
            for at, end in zip(corner, shape, strict=True)
        )
    ]
    is_large = np.bincount(on_grid.ravel(), minlength=count + 1) * pixel**2 >= LEAST_SHEET * grid.cells
    is_sheet = is_large & (np.bincount(body, beside_another, count + 1) > 0)
    is_sheet[0] = False
    return np.where(beside_a_gap, ~is_sheet[body], beside_another)
