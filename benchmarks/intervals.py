"""How often the holdout's 95 % interval holds the delivered map's true AUC, on fresh deposits. Needs no QGIS.

The regions are synthetic, with 20 to 120 deposits that favour one of eight layers, from not at all to strongly.
"""

import argparse

from geoselect_qgis.engine.maps.jobs import TrainingData, search_and_train
from geoselect_qgis.engine.maps.metrics import auc
from geoselect_qgis.engine.maps.model import Predictor
from geoselect_qgis.engine.maps.settings import Searching, Training
from geoselect_qgis.engine.maps.tiles import Tile
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.search.strategy import Space
from geoselect_qgis.engine.synthetic.regions import Plan
from geoselect_qgis.engine.synthetic.traps import favoured_region

GROUPS = {"gravity": 1, "magnetics": 2, "soil": 4, "radiometrics": 1}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--regions", type=int, default=40)
parser.add_argument("--recipe", default="fast")
arguments = parser.parse_args()
above = below = 0
for seed in range(arguments.regions):
    plan = Plan(GROUPS, shape=(200, 200), deposits=(20, 40, 70, 120)[seed % 4], strength=(0, 0.5, 1, 1.5, 2)[seed % 5])
    region, odds = favoured_region(plan, seed)
    evidence, labels = region.labelled(seed)
    data = TrainingData(evidence, labels, Training(arguments.recipe), seed)
    found = search_and_train(data, Space(len(GROUPS)), Searching(), True, SILENT)
    whole = tuple(slice(0, size) for size in plan.shape)
    tile = Tile.cut(evidence.values, evidence.indices(found.selection.groups), whole, found.model.reach)
    scores = Predictor(found.model)(tile)[0].ravel()
    truth = auc(scores, scores, odds.ravel())
    above += found.selection.auc.low > truth
    below += found.selection.auc.high < truth
    print(f"{plan.deposits} deposits, strength {plan.strength}: {found.selection.auc}, truly {truth:.3f}", flush=True)
print(f"Held in {arguments.regions - above - below} of {arguments.regions}; too high in {above}, too low in {below}")
