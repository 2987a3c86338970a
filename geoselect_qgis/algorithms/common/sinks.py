"""Finished features, handed to whatever destination the user chose."""

from collections.abc import Sequence
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsProcessingOutputLayerDefinition,
)
from qgis.PyQt.QtCore import QMetaType

from ...engine import InputError, Progress
from .deferred import workflows
from .run import Run


def _kind(cells: Sequence[object]) -> QMetaType.Type:
    types = set(map(type, cells)) - {type(None)}
    return QMetaType.Type.Int if types == {int} else QMetaType.Type.QString if str in types else QMetaType.Type.Double


def write_features(
    run: Run, name: str, features: "workflows.Features", geometry: Qgis.WkbType, progress: Progress
) -> str:
    from ...files.tables.features import inert

    # Asking QGIS for a temporary output's path would make up a second one, and have that loaded too.
    given = run.parameters.get(name)
    destination = str(given.sink.staticValue() if isinstance(given, QgsProcessingOutputLayerDefinition) else given)
    if Path(destination).resolve() in {Path(source).resolve() for source in run.request.sources}:
        raise InputError(f"'{destination}' is already an input of this run, so choose another file.")
    as_text = inert if destination.lower().endswith((".csv", ".tsv")) else str
    fields = QgsFields()
    crs = QgsCoordinateReferenceSystem.fromWkt(features.crs)
    for title, cells in features.columns.items():
        fields.append(QgsField(as_text(title), _kind(cells)))
    progress.update(0)  # the last chance to cancel with nothing half written
    flags = QgsFeatureSink.SinkFlag.RegeneratePrimaryKey
    options = []
    if as_text is inert:
        options = ["GEOMETRY=AS_XYZ" if geometry == Qgis.WkbType.PointZ else "GEOMETRY=AS_WKT"]
    sink, identity = run.algorithm.parameterAsSink(
        run.parameters, name, run.context, fields, geometry, crs, flags, {}, [], options
    )
    for shape, *cells in zip(features.shapes, *features.columns.values(), strict=True):
        feature = QgsFeature(fields)
        outline = QgsGeometry()
        outline.fromWkb(shape)
        feature.setGeometry(outline)
        feature.setAttributes([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
        if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
            raise InputError(f"'{Path(destination).name}' cannot be written: {sink.lastError()}")
    sink.finalize()
    del sink  # closes the file, so that it can be styled
    return str(identity)
