"""Vector files and tables, for callers that have a path and not a QGIS layer."""

from pathlib import Path

from osgeo import gdal

from ..engine.errors import InputError
from .features import Features
from .gdal_errors import failing_as
from .staging import FilePath
from .suffixes import TABLE_SUFFIXES
from .tables import read_table

FeaturesLike = Features | FilePath


def as_features(layer: FeaturesLike) -> Features:
    return layer if isinstance(layer, Features) else read_features(layer)


def read_features(path: FilePath, layer_name: str | None = None) -> Features:
    name = layer_name or Path(path).stem
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        return read_table(Path(path), name, sheet=layer_name)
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
