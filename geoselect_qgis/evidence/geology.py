"""Rasterizing a geology map: an indicator layer for each class of a text field, and one layer for a numeric field."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Floats, Ints, Window
from ..core.errors import InputError
from ..core.layers import POOLED, Layer, common_classes, indicators
from ..core.progress import SILENT, Progress
from ..files.columns import Columns
from ..files.features import Features
from ..files.geometries import burn, parts_on, polygons_among
from ..files.numbers import is_number
from ..files.rasters import RasterLike, RasterWriter, require_geotiff
from ..files.staging import FilePath, staged_optional
from ..files.vectors import FeaturesLike
from .stack import matches
from .study_area import StudyGrid, no_overlap, open_inputs, write_evidence

_UNKNOWN = re.compile(r"[\W_]*|unknown|null|none|nan|n/a|-9999")
_MIN_NUMERIC_SHARE = 0.9  # of a field's filled cells, for it to be one layer of values


@dataclass(frozen=True)
class _Field:
    """How one field of the map becomes layers."""

    layers: list[Layer]
    lookup: Floats  # for each feature number, counted from 1: a value, or the code of its class
    codes: list[float] | None = None  # of the classes that get a layer each, and None for a numeric field
    names: Sequence[str] = ()  # of every code

    def rasterized(self, features: Ints) -> Iterable[Floats]:
        """Return each layer's values, from a (row, column) array of feature numbers that is 0 for none."""
        values = self.lookup[features]
        if self.codes is None:
            return [values]
        return indicators(values, self.codes, len(self.layers) > len(self.codes))


def rasterize_geology(
    polygons: FeaturesLike,
    fields: Sequence[str],
    grid: RasterLike,
    output: FilePath,
    class_fields: Sequence[str] = (),
    progress: Progress = SILENT,
    *,
    keep: Sequence[str] = (),
    class_map: FilePath | None = None,
) -> None:
    """Write a geology map's fields as layers, with a group for each field.

    Text gives a layer of ones and zeros for each class, with rare classes pooled. Numbers give one layer of values, in
    their own unit. Where polygons overlap, the smaller one shows.

    Parameters
    ----------
    polygons : path or Features
        The geology map.
    fields : sequence of str
        Such as the rock class and the age.
    grid : raster
        Its cells are the output's, as from `define_study_area`.
    output : path
        The GeoTIFF to write.
    class_fields : sequence of str
        Fields that hold classes even though those are written as numbers.
    progress : Progress
        Takes the log and the share done, and can cancel.
    keep : sequence of str
        Classes that get a layer however rare they are. Patterns such as "*skarn*" work.
    class_map : path, optional
        A GeoTIFF to write too, for looking at: the first field of classes, as codes with their names.

    Returns
    -------
    None
        The result is in `output`.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> workflows.rasterize_geology("geology.gpkg", ["rock", "age"], "gravity.tif", "geology.tif")
    """
    stage = progress.stages(read=20, burn=20, count=5, write=55)
    if class_map:
        require_geotiff(class_map)
    layer, target = open_inputs(polygons, grid, output, progress)
    names = list({name.casefold(): name for name in (*fields, *class_fields)}.values())
    if not names:
        raise InputError(f"No fields of '{layer.name}' were chosen.")
    parts = polygons_among(parts_on(layer, target.grid, stage["read"]))
    if not parts:
        raise InputError(f"'{layer.name}' has no polygons.")
    parts.sort(key=lambda part: -part.area)
    features = burn(parts, [part.feature + 1 for part in parts], target.grid, stage["burn"])
    cells = np.zeros(len(layer.shapes) + 1, int)
    for window, _ in stage["count"].each(target.windows(1)):
        cells += np.bincount(np.where(target.outside_study_area(window), 0, features[window]).ravel(), None, len(cells))
    if not cells[1:].any():
        raise no_overlap(layer.name, target)
    planned = [_encode_field(layer, name, name in class_fields, cells[1:], keep, progress) for name in names]
    for pattern in keep:
        if not any(matches(pattern, name) for field in planned for name in field.names):
            raise InputError(f"No class on the grid matches '{pattern}', which is to be kept.")

    def values(window: Window) -> Iterator[Floats]:
        for field in planned:
            yield from field.rasterized(features[window])

    layers = [each for field in planned for each in field.layers]
    with staged_optional(output, class_map, inputs=[polygons, grid]) as paths:
        write_evidence(paths[output], target, layer.name, layers, values, stage["write"])
        if class_map:
            shown = next((field for field in planned if field.names), planned[0])
            _write_class_map(paths[class_map], shown, features, target, progress.still)


def _write_class_map(path: Path, field: _Field, features: Ints, target: StudyGrid, progress: Progress) -> None:
    """Write a field as one band of named codes from 1, or of its values if it is numeric."""
    title = field.layers[0].group
    metadata = {"CLASSES": json.dumps(dict(enumerate(field.names, 1)))} if field.names else {}
    with RasterWriter(path, target.grid, [Layer(title, title)], metadata=metadata) as writer:
        for window, _ in progress.each(target.windows(1)):
            codes = field.lookup[features[window]] + bool(field.names)
            writer.write(0, window, np.where(target.outside_study_area(window), np.nan, codes))


def _encode_field(
    layer: Features, name: str, as_classes: bool, cells: Ints, keep: Sequence[str], progress: Progress
) -> _Field:
    """Decide whether a field holds values or classes, and which classes are pooled.

    `cells` is the number of the study area's cells that each feature covers.
    """
    texts = ["" if _UNKNOWN.fullmatch(text.casefold()) else text for text in layer.texts(name)]
    areas = Counter[str]()
    spellings = dict[str, str]()
    for text, count in sorted(zip(texts, cells.tolist(), strict=True)):
        if text and count:
            areas[spellings.setdefault(text.casefold(), text)] += count
    if not areas:
        raise InputError(f"The field '{name}' of '{layer.name}' is empty all over the grid.")
    filled = list(filter(None, texts))
    as_classes = as_classes or Columns(layer).named_as_classes(name)
    if not as_classes and sum(map(is_number, filled)) >= _MIN_NUMERIC_SHARE * len(filled):
        values = layer.numbers(name).values
        progress.info(f"'{name}' is one layer of values, and is unknown for {np.isnan(values).sum()} polygons.")
        return _Field([Layer(name, name)], np.r_[np.nan, values])
    common = common_classes(areas)
    kept = [text for text in areas if text in common or any(matches(pattern, text) for pattern in keep)]
    pooled = [text for text in areas if text not in kept]
    rare = f" {len(pooled)} more are rare, and pooled as '{POOLED}': {', '.join(pooled)}." if pooled else ""
    progress.info(f"'{name}' has {len(kept)} classes.{rare}")
    codes = {text.casefold(): float(code) for code, text in enumerate(kept + pooled)}
    lookup = np.array([np.nan, *(codes.get(text.casefold(), np.nan) for text in texts)])
    layers = [Layer(f"{name}={text}", name) for text in kept + [POOLED] * bool(pooled)]
    return _Field(layers, lookup, [codes[text.casefold()] for text in kept], kept + pooled)
