"""One run of an algorithm: its parameters as plain values, and its feedback as progress."""

import re
import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsVariantUtils,
)

from ...core.errors import InputError
from ...core.progress import Event, Progress
from ...files.staging import Caller
from .deferred import workflows
from .layers import Source, is_blank, wkt
from .loaded_layers import LoadedLayers
from .parameters import NEGATIVES
from .styling import Style, apply_style

# A database layer's address may hold its password, and reports are passed around.
SECRET = re.compile(r"""\b(password|pwd|token|api_?key)=('(\\.|[^'\\])*'|[^\s&;]*)|(?<=://)[^\s/@:]+:[^\s/@]+@""", re.I)

if TYPE_CHECKING:
    from ...files.assays import Negatives
    from ...files.headings import Placing

STEP = 0.25  # per cent: each change of the bar is a signal to the main thread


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


@dataclass
class Run:
    algorithm: QgsProcessingAlgorithm
    parameters: dict[str, Any]
    context: QgsProcessingContext
    feedback: QgsProcessingFeedback
    layers: dict[str, Any]
    request: Request
    sources: Sequence[Source]
    loaded: LoadedLayers
    _shown: float = 0
    _saved: bool = False

    @property
    def progress(self) -> Progress:
        return Progress(self._report)

    def _report(self, event: Event) -> bool:
        if event[0] == "progress":
            if 100 * event[1] >= self._shown + STEP:
                self._shown = 100 * event[1]
                self.feedback.setProgress(self._shown)
        elif event[0] == "warning":
            self.feedback.pushWarning(event[1])
        else:
            self.feedback.pushInfo(event[1])
        return self._saved or not self.feedback.isCanceled()

    def as_caller(self) -> Caller:
        return Caller(self.sources, self.closing, on_saved=lambda: setattr(self, "_saved", True))

    def closing(self, files: Sequence[Path], table: str = "") -> AbstractContextManager[None]:
        """Within the block, QGIS's layers leave these files closed."""
        return self.loaded.closing(self.context, files, table)

    def given(self, name: str) -> bool:
        value = self.parameters.get(name)
        return not (QgsVariantUtils.isNull(value) or value == "")

    def rasters(self, name: str) -> "list[workflows.RasterSource]":
        return [workflows.RasterSource(*fields) for fields in self.layers.get(name, [])]

    def raster(self, name: str) -> "workflows.RasterSource":
        return self.rasters(self._required(name))[0]

    def band_of(self, name: str) -> "workflows.RasterSource":
        """The raster, narrowed to BAND if that is given."""
        band = self.optional_integer("BAND")
        return replace(self.raster(name), band=band if band and band > 0 else None)

    def meanings(self) -> dict[str, str]:
        return dict(self.pairs("COLUMNS"))

    def negatives(self) -> "Negatives":
        meant: dict[str, Negatives] = {"limits": True, "readings": False, "missing": "missing"}
        return meant.get(self.choice("NEGATIVES", NEGATIVES))

    def optional_raster(self, name: str) -> "workflows.RasterSource | None":
        return self.raster(name) if name in self.layers else None

    def features(
        self, name: str, crs: str = "", x: str = "", y: str = "", metric: bool = False
    ) -> "workflows.Features":
        """`crs` stands in if the layer has none. `x` and `y` name a table's columns; `metric` prefers eastings."""
        from ...files.headings import Placing

        return self.table(name, Placing(crs, x, y, metric))

    def table(self, name: str, placing: "Placing") -> "workflows.Features":
        return self.layers[self._required(name)].read(replace(placing, meanings=self.meanings()), self.progress)

    def tables(self, name: str, placing: "Placing") -> "list[workflows.Features]":
        placing = replace(placing, meanings=self.meanings())
        return [each.read(placing, self.progress) for each in self.layers.get(name, [])]

    def any_layer(self, name: str) -> "str | workflows.Features | workflows.RasterSource":
        """A raster, features, or the path of a file that is neither to QGIS."""
        found = self.layers[self._required(name)]
        if isinstance(found, str):
            return found
        return self.raster(name) if isinstance(found, list) else self.features(name, metric=True)

    def file_or_table(self, name: str, placing: "Placing") -> "str | workflows.Features":
        """The path of a file that is no layer to QGIS, or else the layer's features."""
        found = self.layers[self._required(name)]
        if isinstance(found, list):
            raise InputError(f"'{self.algorithm.parameterDefinition(name).description()}' cannot be a raster.")
        return found if isinstance(found, str) else self.table(name, placing)

    def number_or_raster(self, name: str) -> "float | workflows.RasterSource | None":
        if name in self.layers or not self.text(name):
            return self.optional_raster(name)
        return float(self.text(name).replace(",", "."))

    def optional_features(self, name: str) -> "workflows.Features | None":
        return self.features(name) if name in self.layers else None

    def _required(self, name: str) -> str:
        if name not in self.layers:
            raise InputError(f"'{self.algorithm.parameterDefinition(name).description()}' needs a layer.")
        return name

    def text(self, name: str) -> str:
        return self.algorithm.parameterAsString(self.parameters, name, self.context).strip()

    def fields(self, name: str) -> list[str]:
        given = self.algorithm.parameterAsStrings(self.parameters, name, self.context) if self.given(name) else []
        return [field.strip() for field in given if field.strip()]

    def names(self, name: str) -> list[str]:
        return [part.strip() for part in self.text(name).split(",") if part.strip()]

    def flag(self, name: str) -> bool:
        return self.algorithm.parameterAsBoolean(self.parameters, name, self.context)

    def integer(self, name: str) -> int:
        return self.algorithm.parameterAsInt(self.parameters, name, self.context)

    def optional_integer(self, name: str) -> int | None:
        return self.integer(name) if self.given(name) else None

    def optional_number(self, name: str) -> float | None:
        return self.algorithm.parameterAsDouble(self.parameters, name, self.context) if self.given(name) else None

    def choice(self, name: str, options: dict[str, str]) -> str:
        return list(options)[self.algorithm.parameterAsEnum(self.parameters, name, self.context)]

    def crs(self, name: str) -> str:
        crs = self.algorithm.parameterAsCrs(self.parameters, name, self.context)
        if isinstance(self.parameters.get(name), str) and self.given(name) and not crs.isValid():
            raise InputError(f"The CRS '{self.parameters[name]}' is not known to QGIS.")
        return wkt(crs)

    def rows(self, name: str, width: int) -> list[list[str]]:
        """The rows of a table that are not empty."""
        cells = self.algorithm.parameterAsMatrix(self.parameters, name, self.context) if self.given(name) else []
        texts = ["" if QgsVariantUtils.isNull(cell) else str(cell).strip() for cell in cells]
        texts += [""] * (-len(texts) % width)
        return [row for start in range(0, len(texts), width) if any(row := texts[start : start + width])]

    def pairs(self, name: str) -> list[tuple[str, str]]:
        """The filled rows of a two-column table."""
        rows = [(first, second) for first, second in self.rows(name, 2)]
        for first, second in rows:
            if not (first and second):
                raise InputError(f"The row '{first or second}' of {name} needs a value in both columns.")
        return rows

    def input_file(self, name: str) -> str:
        return self.algorithm.parameterAsFile(self.parameters, name, self.context)

    def optional_file(self, name: str) -> str | None:
        return self.input_file(name) or None

    def input_files(self, name: str) -> list[str]:
        return self.algorithm.parameterAsFileList(self.parameters, name, self.context) if self.given(name) else []

    def output_file(self, name: str) -> str:
        return self.algorithm.parameterAsFileOutput(self.parameters, name, self.context)

    def output_files(self, *names: str) -> dict[str, str]:
        """Those that were asked for."""
        return {name: path for name in names if (path := self.output_file(name))}

    def provenance(self) -> "workflows.Provenance":
        return workflows.Provenance(self.request.settings, self.request.command, {"QGIS": Qgis.version()})

    def output_raster(self, name: str) -> str:
        return self.algorithm.parameterAsOutputLayer(self.parameters, name, self.context)

    def output_rasters(self, *names: str) -> dict[str, str]:
        """Those that were asked for."""
        return {name: path for name in names if (path := self.output_raster(name))}

    def not_made(self, path: str) -> None:
        """Of an output that this input does not call for, and which Processing would try to load."""
        waiting = self.context.layersToLoadOnCompletion()
        self.context.setLayersToLoadOnCompletion({key: each for key, each in waiting.items() if key != path})

    def style(self, path: str, style: Style, on_top: bool = False) -> None:
        apply_style(path, style, self.context, self.feedback)
        if on_top and self.context.willLoadLayerOnCompletion(path):
            self.context.layerToLoadOnCompletionDetails(path).layerSortKey += 1
