"""Vector files and tables, for callers that have a path and not a QGIS layer."""

from pathlib import Path

from osgeo import gdal

from ...engine import InputError
from ..gdal_errors import failing_as
from ..staging import FilePath
from ..suffixes import TABLE_SUFFIXES
from ..tables.features import Features
from ..tables.headings import Placing
from ..tables.reader import read_table

FeaturesLike = Features | FilePath


def as_features(layer: FeaturesLike, placing: Placing = Placing()) -> Features:
    return layer if isinstance(layer, Features) else read_features(layer, placing=placing)


def read_features(path: FilePath, layer_name: str | None = None, placing: Placing = Placing()) -> Features:
    name = layer_name or Path(path).stem
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        return read_table(Path(path), name, placing, layer_name)
    with failing_as(f"'{name}' cannot be read as a vector layer"):
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        names = [dataset.GetLayer(index).GetName() for index in range(dataset.GetLayerCount())]
        if layer_name not in names and (layer_name or len(names) != 1):
            raise InputError(f"'{Path(path).name}' holds the layers {', '.join(names)}, so name one of them.")
        layer = dataset.GetLayerByName(layer_name or names[0])
        # Whole columns at once: field by field, the bindings would take far longer than the gridding.
        geometry = layer.GetGeometryColumn() or "wkb_geometry"
        shapes: list[bytes] = []
        columns: dict[str, list[object]] = {column.name: [] for column in layer.schema}
        for batch in layer.GetArrowStreamAsNumPy(["INCLUDE_FID=NO"]):
            count = len(next(iter(batch.values())))
            shapes += [b"" if shape is None else bytes(shape) for shape in batch.get(geometry, [None] * count)]
            for title, column in columns.items():
                cells = batch[title].tolist()
                if batch[title].dtype.kind in "OS":
                    cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
                column += cells
        return Features(name, shapes, layer.GetSpatialRef().ExportToWkt() if layer.GetSpatialRef() else "", columns)
