"""Dense prediction against the same networks run patch by patch, at 123 bands. Needs no QGIS."""

import time
from dataclasses import replace

import numpy as np
import torch

from geoselect_qgis.engine.maps.blend import UNTESTED
from geoselect_qgis.engine.maps.learners.networks.cube import Cube
from geoselect_qgis.engine.maps.learners.networks.device import choose_device, describe_device
from geoselect_qgis.engine.maps.model import Predictor
from geoselect_qgis.engine.maps.recipes.registry import recipe_named
from geoselect_qgis.engine.maps.training.trainer import Trainer
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.synthetic.regions import PAPER_SIZE, Plan, synthetic_region

SIDE, PATCHES, ROUNDS = 512, 3000, 7

device = choose_device()
print(f"On {describe_device(device)}, with five members. Times are medians of {ROUNDS} alternating rounds.")
evidence, labels = synthetic_region(Plan(PAPER_SIZE.groups, PAPER_SIZE.planted, (SIDE, SIDE)), 0).labelled()
values = evidence.with_halo(range(len(evidence.layers)), (slice(0, SIDE), slice(0, SIDE)))
cells = np.random.default_rng(0).integers(SIDE, size=(PATCHES, 2))
for name, epochs in (("fast", None), ("paper", 1)):
    model = Trainer(evidence, labels, recipe_named(name, epochs), 0, device).model(evidence.groups, (), 5, SILENT)
    blended = Predictor(replace(model, blend=UNTESTED), device)
    cube, predictor = Cube.of(evidence, evidence.groups, model.scaling, device, SILENT), Predictor(model, device)
    members = [model.recipe.load([weights], device) for weights in model.members]
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        dense = predictor(values)[0]
        middle = time.perf_counter()
        batches = map(cube.patches, cube.corners(cells).split(78))
        scores = [torch.stack([each.on_patches(batch).mean(0) for each in members]) for batch in batches]
        one_by_one = torch.cat(scores, 1).sigmoid().mean(0).cpu().numpy()
        times.append([(middle - start) / SIDE**2, (time.perf_counter() - middle) / PATCHES])
    quick, slow = np.median(times, 0) * 1e6
    difference = np.abs(dense[tuple(cells.T)] - one_by_one).max()
    print(f"{name}: {quick:.1f} against {slow:.0f} µs a cell, {slow / quick:.0f}×; largest difference {difference:.0e}")
    if name == "fast":
        start = time.perf_counter()
        blended(values)
        extra = (time.perf_counter() - start) / SIDE**2 * 1e6 - quick
        print(f"      the forest and the logistic model, which read no patch, add {extra:.1f} µs a cell either way")
