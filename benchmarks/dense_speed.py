"""Dense prediction against the same networks run patch by patch, at 123 bands. Needs no QGIS."""

import time

import numpy as np
import torch

from geoselect_qgis.core.gpu import describe_device
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.blend import Blend
from geoselect_qgis.prospectivity.fits import Draw
from geoselect_qgis.prospectivity.labels import REACH
from geoselect_qgis.prospectivity.learners.registry import LEARNERS
from geoselect_qgis.prospectivity.model import Predictor, fit_model
from geoselect_qgis.prospectivity.networks.device import choose_device
from geoselect_qgis.prospectivity.networks.paper import PaperArchitecture
from geoselect_qgis.prospectivity.networks.patches import Cube
from geoselect_qgis.prospectivity.networks.rings import RingArchitecture
from geoselect_qgis.prospectivity.tiles import Tile
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.synthetic.regions import PAPER_SIZE, Plan, synthetic_region

SIDE, PATCHES, ROUNDS = 512, 3000, 7

device = choose_device()
print(f"On {describe_device(device)}, with five members. Times are medians of {ROUNDS} alternating rounds.")
evidence, labels = synthetic_region(Plan(PAPER_SIZE.groups, PAPER_SIZE.planted, (SIDE, SIDE)), 0).labelled()
tile = Tile.cut(evidence.values, range(len(evidence.layers)), (slice(0, SIDE), slice(0, SIDE)), REACH)
cells = np.random.default_rng(0).integers(SIDE, size=(PATCHES, 2))
for name, architecture in (("networks", RingArchitecture()), ("paper", PaperArchitecture())):
    trainer = Trainer(evidence, labels, 1, 0)
    blend = Blend({name: 1}, {name: 1}, 0)
    predictor = Predictor(fit_model(trainer, evidence.groups, (), 5, blend, SILENT), device)
    cube = Cube.of(evidence, evidence.groups, trainer.scaling(()), torch.device(device), SILENT)
    networks = LEARNERS[name].networks_of(evidence.groups)
    weights = [[trainer.fits[Draw((), member), groups].weights for groups in networks] for member in range(5)]
    members = [architecture.load([own], cube.values.device) for own in weights]
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        dense = predictor(tile)[0]
        middle = time.perf_counter()
        batches = map(cube.patches, cube.corners(cells).split(78))
        scores = [torch.stack([each.on_patches(batch).mean(0) for each in members]) for batch in batches]
        one_by_one = torch.cat(scores, 1).sigmoid().mean(0).cpu().numpy()
        times.append([(middle - start) / SIDE**2, (time.perf_counter() - middle) / PATCHES])
    quick, slow = np.median(times, 0) * 1e6
    difference = np.abs(dense[tuple(cells.T)] - one_by_one).max()
    print(f"{name}: {quick:.1f} against {slow:.0f} µs a cell, {slow / quick:.0f}×; largest difference {difference:.0e}")
