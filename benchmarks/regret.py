"""The adaptive search against the bandit, replayed on recorded scores of every subset of a real region's groups.

Regret is how far the true mean of the subset that a search names falls short of the best subset's.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from regions import DEPOSITS, prepare

from geoselect_qgis.core.progress import SILENT, Progress
from geoselect_qgis.evidence.assembly import Assembly, assemble_stack
from geoselect_qgis.evidence.stack import Stack
from geoselect_qgis.prospectivity.labelling import label_occurrences
from geoselect_qgis.prospectivity.recipes import FastRecipe
from geoselect_qgis.prospectivity.settings import Searching, Training
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.prospectivity.training import prepare_training
from geoselect_qgis.search.strategies import Adaptive, Bandit, Exhaustive, all_choices
from geoselect_qgis.search.strategy import Choice, Space, Strategy, best_first, run_search

SCORES = 4  # recorded for each subset: they differ only where the networks have a share
SURVEYS = {"south_australia": [("SA_TMI*", "magnetics"), ("SA_GRAV*", "gravity"), ("SA_RAD*", "radiometrics")]}


def recorded(region: str, folder: Path) -> dict[Choice, list[float]]:
    path, grouped, labels = folder / "scores.json", folder / "grouped.tif", folder / "labels.tif"
    if not path.exists():
        deposits = prepare(region, folder)
        assemble_stack([folder / "stack.tif"], grouped, Assembly(SURVEYS.get(region, ())))
        label_occurrences(grouped, deposits, labels)
        stack = Stack(grouped)
        data = prepare_training(stack, labels, stack.layers, (), None, Training(), 0, SILENT).data
        trainer = Trainer(data.evidence, data.labels, FastRecipe.epochs, 0)
        objective = FastRecipe().objective(trainer, None, Searching(Exhaustive(SCORES)), SILENT)
        choices = all_choices(len(trainer.evidence.groups))
        path.write_text(json.dumps([(each, [objective(each, n, SILENT) for n in range(SCORES)]) for each in choices]))
    return {tuple(choice): scores for choice, scores in json.loads(path.read_text())}


def replay(strategy: Strategy, table: dict[Choice, list[float]], seed: int) -> tuple[float, int]:
    random, candidates = np.random.default_rng(seed), len(max(table, key=len))

    def objective(choice: Choice, repeat: int, progress: Progress) -> float:
        return table[choice][random.integers(SCORES)]

    trials = run_search(strategy, Space(candidates), objective, random, SILENT)
    named = best_first(strategy.values(trials, candidates))[0]
    return np.mean(list(table.values()), 1).max() - np.mean(table[named]), len(trials.order)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--seeds", type=int, default=100)
arguments = parser.parse_args()
for name in DEPOSITS:
    scores = recorded(name, arguments.folder / name)
    print(f"{name}: {len(scores)} subsets, whose repeats spread by {np.std(list(scores.values()), 1).mean():.3f}")
    for strategy in (Bandit(1000), Bandit(200), Adaptive(200)):
        regret, fits = np.mean([replay(strategy, scores, seed) for seed in range(arguments.seeds)], 0)
        print(f"  {strategy.name:9} {fits:5.0f} fits, regret {regret:.4f}", flush=True)
