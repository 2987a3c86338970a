"""QGIS's layers as the plain inputs that workflows take."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsRasterLayer,
    QgsVariantUtils,
)

from ..engine.errors import CancelledError

if TYPE_CHECKING:
    from qgis.core import QgsFeedback

    from ..files.vectors import Features


def wkt(crs: QgsCoordinateReferenceSystem) -> str:
    return crs.toWkt(Qgis.CrsWktVariant.PreferredGdal) if crs.isValid() else ""


@dataclass(frozen=True)
class VectorInput:
    """A feature source keeps a layer's filter, selection and unsaved edits, and may be read on any thread."""

    source: QgsProcessingFeatureSource
    name: str

    def read(self, fields: list[str], feedback: "QgsFeedback") -> "Features":
        from ..files.vectors import Features

        shapes, columns = [], {name: list[object]() for name in fields}
        for name in fields:
            if self.source.fields().lookupField(name) < 0:
                raise QgsProcessingException(f"'{self.name}' has no field '{name}'.")
        request = QgsFeatureRequest().setSubsetOfAttributes(fields, self.source.fields())
        for feature in self.source.getFeatures(request, Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks):
            if feedback.isCanceled():
                raise CancelledError
            shapes.append(bytes(feature.geometry().asWkb()))
            for name, column in columns.items():
                column.append(None if QgsVariantUtils.isNull(feature[name]) else feature[name])
        return Features(self.name, shapes, wkt(self.source.sourceCrs()), columns)


def gather_layers(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
) -> dict[str, Any]:
    """For each layer parameter that was given: a VectorInput, or a list with the fields of each RasterSource."""
    gathered: dict[str, Any] = {}
    for definition in algorithm.parameterDefinitions():
        name, value = definition.name(), parameters.get(definition.name())
        if definition.type() not in ("source", "raster", "multilayer") or _is_blank(value):
            continue
        if definition.type() == "source":
            source = algorithm.parameterAsSource(parameters, name, context)
            if source is None:
                given = value.source.staticValue() if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
                raise QgsProcessingException(f"'{given}' cannot be opened as a vector layer.")
            gathered[name] = VectorInput(source, source.sourceName())
            continue
        gathered[name] = []
        # One at a time, because QGIS silently drops a layer that it cannot open from a list.
        for item in value if isinstance(value, list) else [value]:
            layers = algorithm.parameterAsLayerList({name: item}, name, context)
            if not layers or not all(isinstance(layer, QgsRasterLayer) and layer.isValid() for layer in layers):
                raise QgsProcessingException(f"'{item}' cannot be opened as a raster layer.")
            gathered[name] += [_raster_fields(layer) for layer in layers]
    return gathered


def _is_blank(value: object) -> bool:
    return QgsVariantUtils.isNull(value) or (isinstance(value, str | list) and not value)


def _raster_fields(layer: QgsRasterLayer) -> tuple[object, ...]:
    if layer.providerType() != "gdal":
        raise QgsProcessingException(f"'{layer.name()}' is not a raster file, so export it to a GeoTIFF first.")
    ranges = tuple(
        (band, -math.inf if math.isnan(span.min()) else span.min(), math.inf if math.isnan(span.max()) else span.max())
        for band in range(layer.bandCount())
        for span in layer.dataProvider().userNoDataValues(band + 1)
    )
    return layer.source(), layer.name(), wkt(layer.crs()), ranges
