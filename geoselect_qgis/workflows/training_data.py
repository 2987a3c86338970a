"""A stack and its labels, as what the engine learns from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..engine.errors import InputError
from ..engine.evidence.layers import Evidence, Layer
from ..engine.maps.jobs import TrainingData
from ..engine.maps.labelling.effort import effort_from_places, effort_from_raster
from ..engine.maps.labelling.labels import UNLABELLED, Labels
from ..engine.maps.leaks import leaks
from ..engine.maps.patches import MOST_VALUES
from ..engine.progress import Progress
from ..files.formats.labels import read_labels, scale_of, working_grid
from ..files.rasters.aligned import first_band_on
from ..files.rasters.grid import Grid
from ..files.rasters.raster import Raster, RasterLike, RasterSource
from ..files.rasters.stack import Stack
from ..files.suffixes import RASTER_SUFFIXES
from ..files.tables.features import Features
from ..files.vectors.layers import FeaturesLike, as_features
from ..files.vectors.occurrences import sites_on
from .settings import Training

EffortLike = RasterLike | FeaturesLike
LEAST_KNOWN = 0.02  # of the ground, for a raster of effort


@dataclass(frozen=True)
class Prepared:
    data: TrainingData
    left_out: dict[str, str]  # layers that were made from the deposits, and what each resembles
    forced_in: dict[str, str]  # likewise, those that the user insisted on


def prepare_training(
    stack: Stack,
    labels: RasterLike,
    layers: Sequence[Layer],
    forced: Collection[str],
    effort: EffortLike | None,
    training: Training,
    seed: int,
    progress: Progress,
) -> Prepared:
    """`forced` names the layers that stay even if they were made from the deposits."""
    stage = progress.stages(labels=1, effort=bool(effort), layers=4, leaks=1)
    if training.members < 2:
        raise InputError(f"An ensemble needs at least two members to have a spread, not {training.members}.")
    if training.epochs is not None and training.epochs < 1:
        raise InputError(f"Training needs at least one epoch, not {training.epochs}.")
    loaded = read_labels(labels, stack, stage["labels"])
    if loaded.folds.size * len(layers) > 1.25 * MOST_VALUES:
        raise InputError(f"'{stack.name}' has too many layers to train on with these labels, so label it afresh.")
    if effort is not None:
        loaded = _with_effort(loaded, effort, working_grid(stack, loaded), stage["effort"])
    values = stack.read_working(layers, loaded.window, scale_of(loaded.rule.patch, stack), stage["layers"])
    made = {layers[index].name: likeness for index, likeness in leaks(values, loaded, stage["leaks"]).items()}
    left_out = {name: likeness for name, likeness in made.items() if name not in forced}
    forced_in = {name: likeness for name, likeness in made.items() if name in forced}
    for name, likeness in left_out.items():
        progress.warn(f"'{name}' is left out, since it looks like {likeness}. If it is not, name it in FORCE_IN.")
    for name, likeness in forced_in.items():
        progress.warn(f"'{name}' looks like {likeness}. It is forced in, so no score here will hold on new ground.")
    kept = [index for index, layer in enumerate(layers) if layer.name not in left_out]
    if not kept:
        raise InputError(f"All the evidence was made from the deposits ({', '.join(left_out)}), so add some surveys.")
    evidence = Evidence(values[kept] if left_out else values, tuple(layers[index] for index in kept))
    return Prepared(TrainingData(evidence, loaded, training, seed), left_out, forced_in)


def _with_effort(labels: Labels, effort: EffortLike, grid: Grid, progress: Progress) -> Labels:
    ground = labels.folds != UNLABELLED
    if isinstance(effort, Features) or not (
        isinstance(effort, RasterSource) or str(effort).lower().endswith(RASTER_SUFFIXES)
    ):
        features = as_features(effort, progress=progress.still)
        places = sites_on(features, grid, progress)[0]
        if not places.count(ground):
            raise InputError(f"The effort '{features.name}' has no places on the labelled ground, so check its CRS.")
        weights = effort_from_places(places, ground)
    else:
        raster = Raster(effort)
        values = first_band_on(raster, grid, progress)
        if np.mean(~np.isnan(values[ground])) < LEAST_KNOWN:
            raise InputError(f"The effort '{raster.name}' has next to no values on the labelled ground.")
        weights = effort_from_raster(values, labels.sites, ground)
    searched = np.sort(weights[ground], None)[::-1].cumsum(dtype=float)
    share = searched.searchsorted(0.9 * searched[-1]) / len(searched)
    progress.info(f"The background is drawn as the search was made: nine tenths of it from {share:.0%} of the ground.")
    return replace(labels, effort=weights)
