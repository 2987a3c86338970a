"""Synthetic regions where deposits are found only under thin cover: how much of the lost AUC an effort recovers.

Every map is scored on all the true deposits. The unbiased one is given as many, from anywhere. Needs no QGIS.
"""

import argparse
from dataclasses import replace

import numpy as np
from baselines import mapped

from geoselect_qgis.prospectivity.effort import effort_from_places, effort_from_raster
from geoselect_qgis.prospectivity.labels import Sites
from geoselect_qgis.prospectivity.scoring import auc
from geoselect_qgis.synthetic.regions import Plan, SyntheticRegion, covered_region

PLAN = Plan({"soil": 2, "magnetics": 2, "radiometrics": 1}, shape=(220, 220), deposits=200, strength=1.2)
HOLES = 500

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=8)
parser.add_argument("--recipe", default="fast")
arguments = parser.parse_args()
results = {}
for seed in range(arguments.seeds):
    region, deposits, cover = covered_region(PLAN, seed)
    evidence, labels = region.labelled(seed)
    ground = np.ones(PLAN.shape, bool)
    holes = np.random.default_rng(seed).choice(np.argwhere(cover < 30), HOLES) + 0.5
    trials = {
        "unbiased": SyntheticRegion(evidence, deposits[: len(region.deposits)]).labelled(seed)[1],
        "biased": labels,
        "with the cover": replace(labels, effort=effort_from_raster(cover, labels.sites, ground)),
        "with drillholes": replace(labels, effort=effort_from_places(Sites(holes, *np.ones((2, HOLES))), ground)),
    }
    for name, own in trials.items():
        scores, selection = mapped(evidence, own, seed, arguments.recipe)
        results.setdefault(name, []).append((auc(scores[tuple(deposits.T)], scores.ravel()), selection.holdout_auc))
means = {name: np.mean(runs, 0) for name, runs in results.items()}
for name, (truth, holdout) in means.items():
    recovered = (truth - means["biased"][0]) / (means["unbiased"][0] - means["biased"][0])
    print(f"{name}: true AUC {truth:.3f}, HOLDOUT_AUC {holdout:.3f}, {recovered:.0%} of the way to unbiased")
