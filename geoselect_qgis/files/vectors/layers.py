"""Vector files and tables, for callers that have a path and not a QGIS layer."""

from dataclasses import replace
from pathlib import Path

from osgeo import gdal

from ...engine import SILENT, InputError, Progress
from ..gdal_errors import failing_as
from ..staging import FilePath
from ..suffixes import TABLE_SUFFIXES
from ..tables.features import Features
from ..tables.headings import Placing
from ..tables.reader import read_table
from ..text import text_of

FeaturesLike = Features | FilePath
SEPARATOR = b"\t\n\t"


def as_features(layer: FeaturesLike, placing: Placing = Placing(), progress: Progress = SILENT) -> Features:
    """With any meanings that `placing` gives its columns."""
    if isinstance(layer, Features):
        return replace(layer, meanings={**layer.meanings, **placing.meanings})
    return read_features(layer, None, placing, progress)


def read_features(
    path: FilePath, layer_name: str | None = None, placing: Placing = Placing(), progress: Progress = SILENT
) -> Features:
    name = layer_name or Path(path).stem
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        return read_table(Path(path), name, placing, layer_name, progress)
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
                column += batch[title].tolist()
        crs = layer.GetSpatialRef().ExportToWkt() if layer.GetSpatialRef() else ""
    return Features(
        name, shapes, crs, {title: _decoded(cells) for title, cells in columns.items()}, meanings=placing.meanings
    )


def _decoded(cells: list[object]) -> list[object]:
    """A column's texts together, since a shapefile need not say how they are encoded."""
    if not (raw := list(dict.fromkeys(cell for cell in cells if isinstance(cell, bytes)))):
        return cells
    texts: dict[object, str] = dict(zip(raw, text_of(SEPARATOR.join(raw)).split(SEPARATOR.decode()), strict=False))
    return [texts.get(cell, "") if isinstance(cell, bytes) else cell for cell in cells]
