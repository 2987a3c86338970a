"""Fits a second at 123 bands: GeoSelect's batches against the paper's plain loop, on one device. Needs no QGIS.

A fit here is all eight groups' networks, with the scaling, upload and validation scores that a search needs.
"""

import time
from itertools import combinations

import torch
from baselines import require

from geoselect_qgis.core.gpu import describe_device
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.fits import Draw
from geoselect_qgis.prospectivity.learners.convolutional import RingNetworks
from geoselect_qgis.prospectivity.networks.device import choose_device
from geoselect_qgis.prospectivity.recipes import FastRecipe
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.synthetic.regions import PAPER_SIZE, synthetic_region

require("yardstick/paper_recipe.py")
from paper_recipe import seconds_per_fit  # noqa: E402

device = choose_device()
evidence, labels = synthetic_region(PAPER_SIZE, 0).labelled()
draws = [Draw(pair, repeat) for pair in combinations(labels.fold_numbers, 2) for repeat in range(2)]
draws += [Draw((fold,), member) for fold in labels.fold_numbers for member in range(5)]


def seconds_each(draws: list[Draw], at_once: int | None) -> float:
    trainer = Trainer(evidence, labels, FastRecipe.epochs, 0)
    trainer.jobs_at_once = at_once
    start = time.perf_counter()
    RingNetworks.train(trainer, evidence.groups, draws, SILENT)
    return (time.perf_counter() - start) / len(draws)


seconds_each(draws[:2], None)
plain, batched, singly = seconds_per_fit(device=device), seconds_each(draws, None), seconds_each(draws, 1)
print(f"On {describe_device(device)}, for the {len(draws)} fits of a default search:")
print(f"plain loop {1 / plain:.3f} fits/s; one at a time {1 / singly:.2f}; batched {1 / batched:.2f}")
print(f"batched against the plain loop: {plain / batched:.0f}×")
if device == "cuda":
    print(f"peak memory {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")
