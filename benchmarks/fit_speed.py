"""One fast fit against one of the paper's recipe, at 123 bands: seconds, and AUC on a second synthetic region.

Needs only numpy, scipy and torch.
"""

import argparse
import time

import numpy as np
import torch
from baselines import require

from geoselect_qgis.core.gpu import describe_device
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.features import Scaling
from geoselect_qgis.prospectivity.labels import Sampler
from geoselect_qgis.prospectivity.networks.device import choose_device
from geoselect_qgis.prospectivity.networks.patches import Cube, Job
from geoselect_qgis.prospectivity.networks.rings import RingArchitecture
from geoselect_qgis.prospectivity.recipes import FastRecipe
from geoselect_qgis.prospectivity.scoring import auc
from geoselect_qgis.synthetic.regions import PAPER_SIZE, Plan, synthetic_region


def compare(plan: Plan, seed: int, with_paper: bool) -> None:
    import paper_recipe

    device = torch.device(choose_device())
    random = np.random.default_rng(seed)
    (evidence, labels), unseen = synthetic_region(plan, seed).labelled(), synthetic_region(plan, 1000 + seed)
    sampler = Sampler(labels, labels.training_ground(()))
    start = time.perf_counter()
    scaling = Scaling.learn(evidence, sampler.ground, random)
    cube = Cube.of(evidence, evidence.groups, scaling, device, SILENT)
    print(f"seed {seed}: scaling the grid, once for all repeats, took {time.perf_counter() - start:.2f} s")
    unseen_cube = Cube.of(unseen.evidence, evidence.groups, scaling, device, SILENT)
    asked = unseen_cube.corners(np.concatenate([unseen.deposits, random.integers(plan.shape, size=(4000, 2))]))

    def unseen_auc(network: torch.nn.Module) -> float:
        with torch.no_grad():
            scores = torch.cat([network(unseen_cube.patches(each)).flatten() for each in asked.split(128)])
        return auc(*np.split(scores.cpu().numpy(), [plan.deposits]))

    rings = RingArchitecture()
    seconds, aucs = [], []
    for repeat in range(6):
        start = time.perf_counter()
        networks = rings.load(rings.train([Job(cube, sampler, seed, (repeat,))], FastRecipe.epochs, SILENT), device)
        seconds.append(time.perf_counter() - start)
        aucs.append(unseen_auc(lambda patches, networks=networks: networks.on_patches(patches).mean(0)))
    fast = np.mean(seconds[1:])  # the first warms up
    print(f"  fast:  {fast:.2f} s, AUC {np.mean(aucs):.3f} (lowest of {len(aucs)} fits {min(aucs):.3f})", flush=True)
    if with_paper:

        def image(patches: torch.Tensor) -> torch.Tensor:
            return patches[:16, :16].permute(2, 3, 0, 1).contiguous()

        cells = np.concatenate([sampler.positives(975, random), sampler.negatives(975, random)])
        patches, positive = image(cube.patches(cube.corners(cells))), torch.arange(1950, device=device) < 975
        torch.manual_seed(seed)
        paper_recipe.fit(patches, positive.float(), epochs=1)
        start = time.perf_counter()
        network = paper_recipe.fit(patches, positive.float())
        next(network.parameters()).sum().item()
        slow = time.perf_counter() - start
        print(f"  paper: {slow:.1f} s, AUC {unseen_auc(lambda each: network(image(each))):.3f}")
        print(f"  ratio: {slow / fast:.0f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    require("yardstick/paper_recipe.py")
    print(f"On {describe_device(choose_device())}.")
    for seed in range(parser.parse_args().seeds):
        print("The paper's size, with two planted groups")
        compare(PAPER_SIZE, seed, with_paper=True)
        print("Only a ring, in one of 123 bands")
        compare(Plan(PAPER_SIZE.groups, {"vtem": "ring"}, (400, 400), 80), seed, with_paper=False)
