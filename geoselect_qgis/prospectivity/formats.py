"""The files of labels, selections and models, and what a map's metadata says of it.

The model file (.gsmodel): a NumPy archive of plain arrays and one JSON text. Loading it can run no code.
"""

import hashlib
import json
import math
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal

from ..core.arrays import Floats, Ints, Window, cell_centres, windows
from ..core.errors import InputError, reported_as
from ..core.layers import Layer, Subset, group_members
from ..core.progress import Progress
from ..core.resampling import Scale
from ..evidence.stack import Stack
from ..files.documents import header, open_archive, parse, reading, write_archive
from ..files.grid import Grid
from ..files.rasters import Raster, RasterLike, RasterWriter
from ..files.staging import FilePath
from ..report.colours import BARREN_ZONE, FIRST_FOLD_ZONE, GAP_ZONE
from .applicability import Applicability
from .blend import Blend
from .findings import Selection
from .fits import Arrays, shaped
from .labels import NEGATIVE, UNLABELLED, LabelRule, Labels, Sites, working_scale
from .learners.registry import LEARNERS
from .model import Model

ITEM = "GEOSELECT_LABELS"
BANDS = (Layer("label", ""), Layer("fold", ""), Layer("zone", ""))

APPLICABILITY_ARRAYS = ("reference", "reaches", "steps")

HOLDOUT_ITEM = "HOLDOUT_AUC"
TRAINED_ITEM = "TRAINED_ON"
SLOTS_PER_CELL = 16


def write_labels(
    path: FilePath, stack: Stack, classes: Ints, folds: Ints, sites: Sites, rule: LabelRule, progress: Progress
) -> Labels:
    """Returns the labels as `read_labels` will give them."""
    scale = scale_of(rule.patch, stack)
    labels = Labels.from_stack_cells(classes, folds, sites, rule, scale)
    document = header("labels") | {
        "patch_metres": rule.patch,
        "buffer_metres": rule.buffer,
        "sites": np.column_stack([sites.positions, sites.shares, sites.weights]).tolist(),
    }
    gaps = labels.gaps()
    barren = np.zeros(classes.shape, bool)
    barren[sites.where(sites.weights == 0).cells] = True
    with RasterWriter(path, stack.grid, BANDS, gdal.GDT_Byte, {ITEM: json.dumps(document)}) as writer:
        for window, _ in progress.each(windows(stack.grid.shape, 1024, 1024)):
            working = [
                (centres / scale[axis] - labels.window[axis].start).astype(int).clip(0, gaps.shape[axis] - 1)
                for axis, centres in enumerate(cell_centres(window))
            ]
            ground = np.where(gaps[np.ix_(*working)], GAP_ZONE, folds[window].astype(int) + FIRST_FOLD_ZONE - 1)
            ground[barren[window]] = BARREN_ZONE
            zones = np.where(classes[window] == NEGATIVE, ground, classes[window]).astype(np.uint8)
            for band, values in enumerate([classes[window], folds[window], zones]):
                writer.write(band, window, values)
    return labels


def scale_of(patch_metres: tuple[float, float], stack: Stack) -> Scale:
    return working_scale(patch_metres, stack.geodesy.cell_metres())


def working_grid(stack: Stack, labels: Labels) -> Grid:
    """Where the labels' cells lie."""
    return stack.grid.scaled(scale_of(labels.rule.patch, stack), stack.grid.shape).cropped(labels.window)


def on_stack_cells(working: np.ndarray, beyond: float, labels: Labels, stack: Stack, window: Window) -> np.ndarray:
    """An array on the labels' cells, for a window of the stack. Each cell takes the value at its centre."""
    scale = scale_of(labels.rule.patch, stack)
    rows, columns = (
        np.floor(centres / step).astype(int) - part.start
        for centres, step, part in zip(cell_centres(window), scale, labels.window, strict=True)
    )
    within = np.outer((rows >= 0) & (rows < len(working)), (columns >= 0) & (columns < working.shape[1]))
    return np.where(within, working.take(rows, 0, mode="clip").take(columns, 1, mode="clip"), beyond)


def trained_positions(source: RasterLike, stack: Stack, labels: Labels) -> Floats:
    """Rows of (row, column) on the stack's grid: the deposits that a delivered model learns from."""
    table = np.array(json.loads(Raster(source).metadata[ITEM])["sites"], float)
    positions = table[table[:, 3] > 0, :2]
    working = (positions / scale_of(labels.rule.patch, stack)).astype(int) - [part.start for part in labels.window]
    return positions[labels.training_ground(labels.withheld())[tuple(working.T)]]


def read_labels(source: RasterLike, stack: Stack, progress: Progress) -> Labels:
    raster = Raster(source)
    if ITEM not in raster.metadata:
        raise InputError(f"'{raster.name}' holds no GeoSelect labels, so make them with 'Label occurrences'.")
    if not raster.grid.matches(stack.grid):
        raise InputError(f"The labels '{raster.name}' were made for another grid than that of '{stack.name}'.")
    with reading("labels", raster.name):
        document = parse(raster.metadata[ITEM], "labels", raster.name)
        bands = np.empty((2, *stack.grid.shape), np.uint8)
        for window, _ in progress.each(raster.windows(2)):
            bands[:, window[0], window[1]] = np.nan_to_num(raster.read([0, 1], window), nan=UNLABELLED)
        table = np.array(document["sites"], float)
        north_south, east_west = document["patch_metres"]
        rule = LabelRule((north_south, east_west), document["buffer_metres"])
        sites = Sites(table[:, :2], table[:, 2], table[:, 3])
        return Labels.from_stack_cells(bands[0], bands[1], sites, rule, scale_of(rule.patch, stack))


def write_selection(path: FilePath, selection: Selection) -> None:
    headline = {
        "holdout_auc": selection.holdout_auc,
        "holdout_auc_all": selection.holdout_auc_all,
        "verdict": selection.verdict,
        "summary": selection.in_words(),
    }
    document = asdict(selection)
    document["rivals"] = {
        {"networks": "network"}.get(name, name): {"auc": rival.pop("score"), **rival}
        for name, rival in document["rivals"].items()
    }
    document["compared"] = {name: {"auc": other.pop("score"), **other} for name, other in document["compared"].items()}
    write_json(path, "selection", headline | document)


def write_json(path: FilePath, kind: str, document: dict[str, Any]) -> None:
    with reported_as(f"'{Path(path).name}' cannot be written"):
        Path(path).write_text(json.dumps(header(kind) | document, indent=1, ensure_ascii=False), encoding="utf-8")


@dataclass(frozen=True)
class Selected:
    groups: Subset
    single_layers: bool  # whether those name layers
    forced_in: tuple[str, ...]  # layers that were kept, though they look as if made from the deposits


def read_selected(path: FilePath) -> Selected:
    with reading("selection", Path(path).name):
        document = parse(Path(path).read_bytes(), "selection", Path(path).name)
        groups = document["groups"]
        if not (isinstance(groups, list) and groups and all(isinstance(group, str) for group in groups)):
            raise ValueError(groups)
        return Selected(tuple(groups), bool(document["single_layers"]), tuple(document.get("forced_in", ())))


def write_model(path: FilePath, model: Model) -> None:
    document = {
        "layers": [asdict(layer) for layer in model.layers],
        "blend": asdict(model.blend),
        "patch_metres": model.patch_metres,
        "muted": model.muted,
        "listing": model.listing,
        **model.provenance,
    }
    arrays = {f"{learner}.{name}": array for learner, own in model.learners.items() for name, array in own.items()}
    arrays |= {key: getattr(model.applicability, key) for key in APPLICABILITY_ARRAYS}
    write_archive(path, "model", document, arrays if model.reliance is None else arrays | {"reliance": model.reliance})


def read_model(path: FilePath) -> Model:
    with open_archive(path, "model") as archive:
        document = archive.document
        layers = tuple(Layer(layer["name"], layer["group"]) for layer in document["layers"])
        groups = group_members(layers)
        by_group = [index for members in groups.values() for index in members]
        north_south, east_west = document["patch_metres"]
        if by_group != sorted(by_group) or not (0 < north_south < math.inf and 0 < east_west < math.inf):
            raise ValueError("geometry")
        arrays = {key: archive.array(key).astype(np.float32) for key in archive.names() if key != "reference"}
        reference = archive.array("reference", len(layers), -1, gaps=True)
        if document["format_version"] == 1:
            document, arrays = _from_version_1(document, arrays, reference)
        blend = document["blend"]
        offset = float(blend["offset"])
        shares, weights = (
            {name: float(each) for name, each in dict(blend[key]).items()} for key in ("shares", "weights")
        )
        learners = {name: _named(f"{name}.", arrays) for name, weight in weights.items() if weight}
        if not (learners and math.isfinite(sum(weights.values(), offset))):
            raise ValueError("blend")
        for name, own in learners.items():
            LEARNERS[name](own, layers)  # refuses arrays that are not sound
        muted = tuple(range(len(layers)).index(layer) for layer in document["muted"])
        applicability = Applicability(
            reference, archive.array("reaches", len(groups)), shaped(arrays, "steps", len(layers))
        )
        reliance = shaped(arrays, "reliance", len(layers), len(layers)) if "reliance" in arrays else None
        patch = (north_south, east_west)
        model = Model(layers, learners, Blend(shares, weights, offset), patch, muted, applicability, reliance)
        return model.listed_as(tuple(document["listing"] or groups))


def _named(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}


def _from_version_1(document: dict[str, Any], arrays: Arrays, reference: Floats) -> tuple[dict[str, Any], Arrays]:
    """It had three learners in a fixed order, which shared one scaling. Its networks read across gaps."""
    networks = {"fast": "networks", "paper": "paper"}[document["recipe"]]
    learners = (networks, "forest", "logistic")
    moved = {f"{learner}.{key}": arrays[key] for learner in learners for key in ("centres", "gains")}
    for key, array in arrays.items():
        if match := re.fullmatch(r"(network|cells)(\d+\..+)", key):
            learner = networks if match[1] == "network" else "logistic" if key.endswith("linear") else "forest"
            moved[f"{learner}.{match[2]}"] = array
    moved[f"{networks}.whole_patches"] = np.zeros(1, np.float32)
    known = np.ma.masked_invalid(reference)
    spreads = known.std(1).filled(0)
    moved["steps"] = np.where(((known == 0) | (known == 1)).filled(True).all(1) | (spreads == 0), 1, spreads)
    blend = {key: dict(zip(learners, values, strict=True)) for key, values in document["blend"].items()}
    return {"blend": blend | {"offset": 0}, "muted": [], "listing": []}, moved


@dataclass(frozen=True)
class TrainedOn:
    """A Bloom filter of the cells with training deposits. One in sixteen other cells passes too, which hides them."""

    grid: str  # a digest of it: a clipped or warped map keeps its metadata, and has other cells
    slots: Ints  # ones and zeros

    @classmethod
    def of(cls, grid: Grid, positions: Floats) -> "TrainedOn":
        """From rows of (row, column). A map of hidden folds has none."""
        keys = _keys(positions)
        slots = np.zeros(SLOTS_PER_CELL * max(1, len(keys)), np.uint8)
        slots[keys % len(slots)] = 1
        return cls(_digest(grid), slots)

    def passing(self, positions: Floats) -> tuple[int, int]:
        """How many of the separate cells pass, and how many there are."""
        keys = _keys(positions)
        return int(self.slots[keys % len(self.slots)].sum()), len(keys)

    def metadata(self) -> dict[str, str]:
        return {TRAINED_ITEM: f"{self.grid} {np.packbits(self.slots).tobytes().hex()}"}

    @classmethod
    def read(cls, raster: Raster) -> "TrainedOn | None":
        grid, _, slots = raster.metadata.get(TRAINED_ITEM, "").partition(" ")
        if grid != _digest(raster.grid) or not slots:
            return None
        with reading("map", raster.name):
            return cls(grid, np.unpackbits(np.frombuffer(bytes.fromhex(slots), np.uint8)))


def _digest(grid: Grid) -> str:
    return hashlib.sha256(" ".join(f"{number + 0:.9g}" for number in grid.transform).encode()).hexdigest()[:8]


def _keys(positions: Floats) -> Ints:
    cells = np.unique(np.floor(positions).astype(int), axis=0).tolist()
    return np.array([int(hashlib.sha256(str(cell).encode()).hexdigest()[:12], 16) for cell in cells], np.int64)
