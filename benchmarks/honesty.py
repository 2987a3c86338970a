"""Deposits in camps, on evidence that is pure noise: the AUC should be 0.5, and the verdict seldom "better".

Needs no QGIS.
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from baselines import searched

from geoselect_qgis.prospectivity.findings import Selection
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

PLAN = Plan({"a": 1, "b": 1, "c": 2, "d": 4, "e": 8, "f": 3}, {}, (300, 300), deposits=80, camps=16)


def one(seed: int, recipe: str) -> Selection:
    return searched(*synthetic_region(PLAN, seed).labelled(seed), seed, recipe).selection


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--recipe", default="fast")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as pool:
        runs = list(pool.map(one, range(arguments.seeds), [arguments.recipe] * arguments.seeds))
    aucs = np.array([(run.holdout_auc, run.holdout_auc_all, run.subsets[0].mean) for run in runs])
    for name, column in zip(("HOLDOUT_AUC", "HOLDOUT_AUC_ALL", "the search's own best score"), aucs.T, strict=True):
        print(f"{name}: mean {column.mean():.3f} ± {column.std(ddof=1) / len(column) ** 0.5:.3f} (standard error)")
    for start in range(0, len(runs), 20):
        print(f"Verdicts from seed {start}: {dict(Counter(run.verdict for run in runs[start : start + 20]))}")
    above, below = sum(run.auc.low > 0.5 for run in runs), sum(run.auc.high < 0.5 for run in runs)
    print(f"Intervals wholly above 0.5: {above}; wholly below: {below}; of {len(runs)}")
