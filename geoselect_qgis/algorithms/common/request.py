"""What a run was asked to do, in words and as a command that repeats it."""

import re
import shlex
from dataclasses import dataclass
from typing import Any

from qgis.core import QgsMapLayer, QgsProcessingAlgorithm, QgsProcessingContext

from .layers import is_blank

# A database layer's address may hold its password, and reports are passed around.
SECRET = re.compile(r"""\b(password|pwd|token|api_?key)=('(\\.|[^'\\])*'|[^\s&;]*)|(?<=://)[^\s/@:]+:[^\s/@]+@""", re.I)


@dataclass(frozen=True)
class Request:
    settings: dict[str, str]
    command: str
    sources: list[str]  # of its layers and files


def needs_request(algorithm: QgsProcessingAlgorithm) -> bool:
    """A report quotes it, and a vector output must not be among its sources. Making it holds up the main thread."""
    return any(each.name() == "REPORT" or each.type() == "sink" for each in algorithm.parameterDefinitions())


def as_asked(algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext) -> Request:
    settings = {}
    words = [f"qgis_process run geoselect:{algorithm.name()} --"]
    sources = []
    for definition in algorithm.parameterDefinitions():
        name = definition.name()
        value = parameters.get(name, definition.defaultValue())
        if is_blank(value):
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
            if definition.type() in ("source", "raster", "file", "layer"):
                sources += [text.partition("|")[0] for text in texts]
    return Request(settings, " \\\n    ".join(words), sources)
