"""Vector features as plain data, and their place on a grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from ..engine.arrays import Floats, Mask
from ..engine.errors import InputError
from ..engine.progress import Progress
from .gdal_errors import failing_as
from .grid import Grid, reproject, same_crs, spatial_reference
from .staging import FilePath


@dataclass(frozen=True)
class Features:
    """A layer as it was handed over, after any filter or selection."""

    name: str
    shapes: Sequence[bytes]  # WKB, and empty where a feature has no geometry
    crs: str = ""
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)

    @classmethod
    def of(cls, layer: "FeaturesLike") -> "Features":
        return layer if isinstance(layer, Features) else read_features(layer)


FeaturesLike = Features | FilePath


def read_features(path: FilePath, layer_name: str | None = None) -> Features:
    name = layer_name or Path(path).stem
    with failing_as(f"'{name}' cannot be read as a vector layer"):
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        names = [dataset.GetLayer(index).GetName() for index in range(dataset.GetLayerCount())]
        if layer_name not in names and (layer_name or len(names) != 1):
            raise InputError(f"'{Path(path).name}' holds the layers {', '.join(names)}, so name one of them.")
        layer = dataset.GetLayerByName(layer_name or names[0])
        rows = list(layer)
        shapes = [bytes(row.geometry().ExportToIsoWkb()) if row.geometry() else b"" for row in rows]
        columns = {column.name: [row.GetField(i) for row in rows] for i, column in enumerate(layer.schema)}
        return Features(name, shapes, layer.GetSpatialRef().ExportToWkt() if layer.GetSpatialRef() else "", columns)


@dataclass(frozen=True)
class Part:
    """One point, line or polygon of a feature, in a grid's CRS. A polygon's first path is its outline."""

    feature: int
    dimension: int
    paths: list[Floats]


def parts_on(features: Features, grid: Grid, progress: Progress) -> list[Part]:
    """Every part of every geometry, without Z or M. A layer that has no CRS is taken to be in the grid's."""
    if not features.crs:
        progress.warn(f"'{features.name}' has no CRS, and is taken to be in the grid's.")
    moved = bool(features.crs) and not same_crs(features.crs, grid.crs)
    parts, empty = [], 0
    with failing_as(f"'{features.name}' has a geometry that cannot be read"):
        for index, shape in enumerate(features.shapes):
            if index % 1000 == 0:
                progress.update(index / len(features.shapes))
            found = list(_simple_parts(ogr.CreateGeometryFromWkb(shape), index, moved)) if shape else []
            parts += found
            empty += not found
    if empty:
        progress.warn(f"'{features.name}': {empty} of {len(features.shapes)} features have no geometry.")
    if moved and parts:
        paths = [path for part in parts for path in part.paths]
        points = reproject(np.concatenate(paths), features.crs, grid.crs, features.name)
        for path, new in zip(
            paths, np.split(points, np.cumsum([len(path) for path in paths[:-1]], dtype=int)), strict=True
        ):
            path[:] = new
    if spatial_reference(grid.crs).IsGeographic():
        _wrap_longitudes(parts, grid)
    return parts


def _wrap_longitudes(parts: Sequence[Part], grid: Grid) -> None:
    """A grid may count longitude from 0 to 360, or cross the date line."""
    centre = grid.to_map(np.divide([grid.shape], 2))[0, 0]
    for part in parts:
        longitudes = part.paths[0][:, 0]
        if np.abs(longitudes).max() <= 360 and np.ptp(longitudes) < 180:
            turns = np.round((centre - longitudes[0]) / 360)
            for path in part.paths:
                path[:, 0] += 360 * turns


def _simple_parts(geometry: ogr.Geometry, feature: int, densify: bool) -> Iterator[Part]:
    if geometry.IsEmpty():
        return
    geometry = geometry.GetLinearGeometry() if geometry.HasCurveGeometry() else geometry
    kind = ogr.GT_Flatten(geometry.GetGeometryType())
    if kind not in (ogr.wkbPoint, ogr.wkbLineString, ogr.wkbPolygon, ogr.wkbTriangle):
        for member in geometry:
            yield from _simple_parts(member, feature, densify)
        return
    if densify and kind != ogr.wkbPoint:
        # A straight edge, such as a parallel, is a curve in another CRS.
        west, east, south, north = geometry.GetEnvelope()
        geometry.Segmentize(max(east - west, north - south) / 32 or 1)
    paths = list(geometry) if geometry.GetDimension() == 2 else [geometry]
    yield Part(feature, geometry.GetDimension(), [np.array(p.GetPoints())[:, :2] for p in paths if not p.IsEmpty()])


def burn(parts: Sequence[Part], values: Sequence[int], grid: Grid, data_type: int = gdal.GDT_Int32) -> np.ndarray:
    """The value of the last polygon over each cell's centre, and zero where there is none."""
    with failing_as("The polygons cannot be drawn on the grid"):
        canvas = gdal.GetDriverByName("MEM").Create("", grid.shape[1], grid.shape[0], 1, data_type)
        canvas.SetGeoTransform(grid.transform)
        dataset = ogr.GetDriverByName("Memory").CreateDataSource("")
        layer = dataset.CreateLayer("polygons")
        layer.CreateField(ogr.FieldDefn("value", ogr.OFTInteger))
        for part, value in zip(parts, values, strict=True):
            if part.dimension == 2 and all(np.isfinite(path).all() for path in part.paths):
                feature = ogr.Feature(layer.GetLayerDefn())
                feature.SetGeometry(polygon_of(part))
                feature.SetField(0, value)
                layer.CreateFeature(feature)
        gdal.RasterizeLayer(canvas, [1], layer, options=["ATTRIBUTE=value"])
        return canvas.ReadAsArray()


def polygon_of(part: Part) -> ogr.Geometry:
    rings = [np.array(len(path), "<u4").tobytes() + path.astype("<f8").tobytes() for path in part.paths]
    return ogr.CreateGeometryFromWkb(
        b"\x01" + np.array([ogr.wkbPolygon, len(rings)], "<u4").tobytes() + b"".join(rings)
    )


def area_mask(features: Features, grid: Grid, progress: Progress) -> Mask:
    parts = [part for part in parts_on(features, grid, progress) if part.dimension == 2]
    if not parts:
        raise InputError(f"'{features.name}' has no polygons, and an area needs at least one.")
    return burn(parts, [1] * len(parts), grid, gdal.GDT_Byte) > 0
