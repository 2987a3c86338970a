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


def as_asked(algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext) -> Request:
    settings = {}
    words = [f"qgis_process run geoselect:{algorithm.name()} --"]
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
    return Request(settings, " \\\n    ".join(words))
