"""How often the holdout's 95 % interval holds the delivered map's true AUC, on fresh deposits. Needs no QGIS.

The regions are synthetic, with 20 to 120 deposits that favour one of eight layers, from not at all to strongly.
"""

import argparse

from baselines import mapped

from geoselect_qgis.prospectivity.scoring import auc
from geoselect_qgis.synthetic.regions import Plan, favoured_region

GROUPS = {"gravity": 1, "magnetics": 2, "soil": 4, "radiometrics": 1}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--regions", type=int, default=40)
parser.add_argument("--recipe", default="fast")
arguments = parser.parse_args()
above = below = 0
for seed in range(arguments.regions):
    plan = Plan(GROUPS, shape=(200, 200), deposits=(20, 40, 70, 120)[seed % 4], strength=(0, 0.5, 1, 1.5, 2)[seed % 5])
    region, odds = favoured_region(plan, seed)
    scores, selection = mapped(*region.labelled(seed), seed, arguments.recipe)
    truth = auc(scores.ravel(), scores.ravel(), odds.ravel())
    above += selection.auc.low > truth
    below += selection.auc.high < truth
    print(f"{plan.deposits} deposits, strength {plan.strength}: {selection.auc}, truly {truth:.3f}", flush=True)
print(f"Held in {arguments.regions - above - below} of {arguments.regions}; too high in {above}, too low in {below}")
