"""What a run was asked to do, in words and as a command that repeats it."""

import re
import shlex
from dataclasses import dataclass
from typing import Any

from qgis.core import QgsMapLayer, QgsProcessingAlgorithm, QgsProcessingContext, QgsVariantUtils

# A database layer's address may hold its password, and reports are passed around.
SECRET = re.compile(r"""\b(password|pwd|token|api_?key)=('(\\.|[^'\\])*'|[^\s&;]*)|(?<=://)[^\s/@:]+:[^\s/@]+@""", re.I)


@dataclass(frozen=True)
class Request:
    settings: dict[str, str]
    command: str
    sources: list[str]  # of its layers and files


def as_asked(algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext) -> Request:
    settings, words, sources = {}, [f"qgis_process run geoselect:{algorithm.name()} --"], []
    for definition in algorithm.parameterDefinitions():
        name = definition.name()
        value = parameters.get(name, definition.defaultValue())
        if QgsVariantUtils.isNull(value) or (isinstance(value, str | list) and not value):
            continue
        given = [value.source()] if isinstance(value, QgsMapLayer) else definition.valueAsStringList(value, context)[0]
        texts = [SECRET.sub("", text) for text in given]
        if definition.type() == "matrix":
            texts = [",".join(texts)]
        words += [shlex.quote(f"{name}={text}") for text in texts]
        if definition.type() == "enum":
            texts = [definition.options()[algorithm.parameterAsEnum(parameters, name, context)]]
        if texts and not definition.isDestination():
            settings[definition.description()] = ", ".join(texts)
            sources += [
                text.partition("|")[0] for text in texts if definition.type() in ("source", "raster", "file", "layer")
            ]
    return Request(settings, " \\\n    ".join(words), sources)
