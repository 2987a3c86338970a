"""The networks' training against the paper's plain loop, on one device and the paper-size region. Needs no QGIS.

accuracy    Seconds a fit of the plain loop, and its AUC and GeoSelect's on the same hidden cells, seed by seed.
rings       Seconds a fit of the ring networks for all eight groups.
exhaustive  The paper's recipe on all 255 subsets, once each, through the engine's search.
bandit      The paper's recipe under the paper's bandit, likewise.

GeoSelect's times include scaling, upload and validation scores. The plain loop's are of its training alone. On a CPU
the two searches take days, so name the parts that you want.
"""

import argparse
import time
from itertools import combinations

import numpy as np
import torch
from baselines import require

from geoselect_qgis.core.gpu import Gpu, describe_device
from geoselect_qgis.core.layers import Evidence
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.blend import Split
from geoselect_qgis.prospectivity.labels import PATCH_CELLS, SAMPLES, Sampler
from geoselect_qgis.prospectivity.learners.convolutional import PaperNetwork, RingNetworks
from geoselect_qgis.prospectivity.networks.fits import NetworkFits
from geoselect_qgis.prospectivity.networks.patches import Cube
from geoselect_qgis.prospectivity.pipeline import EPOCHS
from geoselect_qgis.prospectivity.selection import Search, search_with_networks
from geoselect_qgis.prospectivity.table import FeatureTable, tabulate
from geoselect_qgis.search.budget import Budget
from geoselect_qgis.search.strategies import Bandit, Exhaustive
from geoselect_qgis.search.strategy import Space, Strategy, best_first
from geoselect_qgis.synthetic.regions import PAPER_SIZE, synthetic_region

require("yardstick/paper_recipe.py")
import paper_recipe  # noqa: E402

PARTS = ("accuracy", "rings", "exhaustive", "bandit")
MEMBERS = 5


def plain_fit(table: FeatureTable, epochs: int, cube: Cube, fold: int, seed: int) -> tuple[float, float]:
    """The plain loop's seconds, and its AUC on the validation cells of the fold that it was trained without."""

    def images(cells: np.ndarray) -> torch.Tensor:
        return cube.patches(cube.corners(cells))[:PATCH_CELLS, :PATCH_CELLS].permute(2, 3, 0, 1).contiguous()

    rng = np.random.default_rng(seed)
    sampler = Sampler(table.labels, table.labels.training_ground((fold,)))
    patches = images(np.concatenate([sampler.positives(SAMPLES // 2, rng), sampler.negatives(SAMPLES // 2, rng)]))
    labels = (torch.arange(SAMPLES, device=patches.device) < SAMPLES // 2).float()
    torch.manual_seed(seed)
    paper_recipe.fit(patches, labels, epochs=1)  # warms up
    start = time.perf_counter()
    network = paper_recipe.fit(patches, labels, epochs)
    next(network.parameters()).sum().item()  # waits for the device
    seconds = time.perf_counter() - start
    with torch.no_grad():
        logits = network(images(table.validation_cells[fold].places))[:, 0].cpu().numpy()
    return seconds, table.validation_cells[fold].roles(table.labels, None).score(logits, "auc")


def mean_and_error(values: list[float]) -> str:
    return f"{np.mean(values):.4f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.4f} (n = {len(values)})"


def accuracy(table: FeatureTable, fits: NetworkFits, seeds: int, repeats: int | None) -> float:
    """Compare the AUCs, with their standard errors. Returns the plain loop's seconds a fit."""
    fold = table.labels.richest_first()[0]
    fits.start(SILENT)
    repeats = repeats or max(seeds, fits.batch_size())
    cube = Cube.of(fits.data.evidence, table.groups, table.scaling, torch.device(fits.device), SILENT)
    runs = [plain_fit(table, fits.data.epochs, cube, fold, seed) for seed in range(seeds)]
    seconds, plain_aucs = zip(*runs, strict=True)
    plain = float(np.median(seconds))
    tasks = PaperNetwork.tasks(table.groups, (fold,), repeats)
    start = time.perf_counter()
    fits.train(tasks, SILENT)
    ours = (time.perf_counter() - start) / repeats
    roles = table.validation_cells[fold].roles(table.labels, None)
    aucs = [roles.score(fits[task].logits[fold], "auc") for task in tasks]
    print(f"The paper's network on {cube.values.shape[2]} layers:")
    print(f"  plain loop: {plain:.2f} s a fit ({min(seconds):.2f} to {max(seconds):.2f})")
    print(f"    AUC {mean_and_error(list(plain_aucs))}: {np.round(plain_aucs, 3)}")
    print(f"  GeoSelect, {repeats} repeats: {ours:.3f} s a fit, {plain / ours:.1f}×")
    print(f"    AUC {mean_and_error(aucs)}, from {min(aucs):.3f} to {max(aucs):.3f}")
    return plain


def rings(evidence: Evidence, table: FeatureTable, plain: float) -> None:
    folds = table.labels.fold_numbers
    ensembles = [(pair, 2) for pair in combinations(folds, 2)] + [((fold,), MEMBERS) for fold in folds]
    tasks = sorted(task for ensemble in ensembles for task in RingNetworks.tasks(table.groups, *ensemble))
    data = RingNetworks.training_data(evidence, table, EPOCHS["fast"])
    NetworkFits(data).train(tasks[:2], SILENT)  # warms up
    start = time.perf_counter()
    NetworkFits(data).train(tasks, SILENT)
    count = len(tasks) // len(table.groups)
    seconds = (time.perf_counter() - start) / count
    print(f"The ring networks, {count} fits of every group: {seconds:.3f} s a fit, {plain / seconds:.0f}×")


def search(table: FeatureTable, fits: NetworkFits, strategy: Strategy, plain: float) -> None:
    """The ratio counts only the fits that were scored, and not those that were made ahead in vain."""
    split = Split(table.labels.richest_first()[0], np.zeros(len(table.layers), bool))
    start = time.perf_counter()
    chosen = search_with_networks(
        table, Search(split, Space(len(table.groups)), strategy, "auc"), fits, Budget(), 0, SILENT
    )
    seconds = time.perf_counter() - start
    scores = len(chosen.trials.order)
    best = chosen.values[best_first(chosen.values)[0]]
    print(f"The {strategy.name} search: {scores} scores from {fits.trained} fits on {fits.device} in {seconds:.1f} s")
    print(f"  {seconds / scores:.3f} s a score, {plain * scores / seconds:.1f}× the plain loop on all layers")
    print(f"  chose {', '.join(chosen.groups)}, with AUC {best:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=5, help="fits of the plain loop, two or more")
    parser.add_argument("--repeats", type=int, help="GeoSelect's fits to compare with them; by default one batch")
    parser.add_argument("--epochs", type=int, default=EPOCHS["paper"])
    parser.add_argument("--steps", type=int, default=1000, help="of the bandit")
    options = parser.parse_args()
    device = Gpu.proven().device or "cpu"
    print(f"On {describe_device(device)}, with torch {torch.__version__} and {options.epochs} epochs.")
    evidence, labels = synthetic_region(PAPER_SIZE, 0).labelled()

    table = tabulate(evidence, labels, 0, SILENT)
    data = PaperNetwork.training_data(evidence, table, options.epochs)
    if "accuracy" in options.parts:
        plain = accuracy(table, NetworkFits(data), options.seeds, options.repeats)
    else:
        plain = paper_recipe.seconds_per_fit(epochs=5, device=device) * options.epochs / paper_recipe.EPOCHS
        print(f"The plain loop: {plain:.2f} s a fit, scaled from 5 epochs")
    if "rings" in options.parts:
        rings(evidence, table, plain)
    if "exhaustive" in options.parts:
        search(table, NetworkFits(data), Exhaustive(repeats=1), plain)
    if "bandit" in options.parts:
        search(table, NetworkFits(data), Bandit(options.steps), plain)
    if device == "cuda":
        print(f"Peak memory on the GPU: {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")


if __name__ == "__main__":
    main()
