"""Five planted layers among a hundred, each too weak to find the deposits alone. Needs no QGIS."""

import argparse
import time

from baselines import default_search

from geoselect_qgis.search.strategies import Adaptive, Genetic
from geoselect_qgis.synthetic.regions import Plan

PLANTED = {"layer7": "blob", "layer23": "ring", "layer48": "blob", "layer61": "dipole", "layer90": "ring"}
PLAN = Plan({f"layer{number}": 1 for number in range(100)}, PLANTED, (350, 350), deposits=100, strength=0.45)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("seeds", type=int, nargs="*", default=[0])
parser.add_argument("--genetic", action="store_true")
arguments = parser.parse_args()
for seed in arguments.seeds:
    start = time.perf_counter()
    found = default_search(PLAN, seed, Genetic() if arguments.genetic else Adaptive())
    right = len(set(found.groups) & set(PLANTED))
    print(
        f"{found.strategy}, seed {seed}: {right} of 5 planted and {len(found.groups) - right} others; AUC "
        f"{found.holdout_auc:.3f} against {found.holdout_auc_all:.3f}, {found.verdict}; "
        f"{time.perf_counter() - start:.0f} s"
    )
