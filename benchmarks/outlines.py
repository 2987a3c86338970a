"""Synthetic noise, of which one layer's coverage follows the deposits: every AUC should average 0.5. Needs no QGIS."""

import argparse
from itertools import product

import numpy as np
from baselines import searched

from geoselect_qgis.synthetic.regions import OUTLINES, TEXTURES, Plan, outlined_region

GROUPINGS = {"alone": {"soil": 1, "gravity": 1, "magnetics": 1}, "with a regional layer": {"soil": 2, "gravity": 1}}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=4)
parser.add_argument("--recipe", default="fast")
arguments = parser.parse_args()
results = {}
for number, case in enumerate(product(OUTLINES, TEXTURES, GROUPINGS, range(arguments.seeds))):
    outline, texture, grouping, _ = case
    region = outlined_region(Plan(GROUPINGS[grouping], shape=(200, 200), deposits=40), number, outline, texture)
    found = searched(*region.labelled(number), number, arguments.recipe).selection
    aucs = {"holdout": found.holdout_auc} | {name: rival.score.value for name, rival in found.rivals.items()}
    results[case] = aucs | {"beats chance": found.auc.low > 0.5}
for kind in (*OUTLINES, *TEXTURES, *GROUPINGS, "all"):
    runs = [aucs for case, aucs in results.items() if kind in (*case, "all")]
    print(f"{kind:22}", ", ".join(f"{name} {np.mean([run[name] for run in runs]):.2f}" for name in runs[0]))
print(f"The holdout's standard deviation is {np.std([aucs['holdout'] for aucs in results.values()]):.3f}.")
