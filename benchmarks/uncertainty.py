"""Whether the uncertainty is a standard deviation, which covers about 68 % of changes.

Halves: two maps from separate halves of a region's camps, against their combined uncertainty. Hidden survey: the
group that does best alone is blanked over a quarter of the ground, and that map is set against the complete one.
"""

import argparse
from pathlib import Path

import numpy as np
from regions import DEPOSITS, STACKED, prepare

from geoselect_qgis import workflows
from geoselect_qgis.core.layers import Evidence
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.evidence.stack import Stack
from geoselect_qgis.files.rasters import Raster
from geoselect_qgis.files.vectors import read_features
from geoselect_qgis.prospectivity.labelling import sites_on
from geoselect_qgis.prospectivity.scoring import linked_camps
from geoselect_qgis.synthetic.writing import write_points, write_stack

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the stacks and maps")
parser.add_argument("regions", nargs="*", default=[*DEPOSITS, *STACKED])
parser.add_argument("--recipe", default="fast")
parser.add_argument("--splits", type=int, default=2, help="of the camps")
parser.add_argument("--quarters", type=int, default=2, help="hidden in turn, up to four")
arguments = parser.parse_args()


def mapped(stack: Path, deposits: Path, name: str) -> tuple[np.ndarray, workflows.Selection]:
    """The score, the uncertainty and the applicability."""
    paths = [stack.with_name(f"{name}-{kind}.tif") for kind in ("score", "uncertainty", "applicability")]
    training = workflows.Training(arguments.recipe)
    found = workflows.map_prospectivity([stack], deposits, *paths[:2], applicability=paths[2], training=training)
    return np.array([each.read([0], each.grid.whole)[0] for each in map(Raster, paths)]), found


def halves(path: Path, deposits: Path, ground: np.ndarray, seed: int) -> float:
    grid = Stack(path).grid
    sites = sites_on(read_features(deposits), grid, SILENT)[0].merged()
    camp = linked_camps(sites)
    side = np.random.default_rng(seed).permutation(camp.max() + 1)[camp] % 2
    places = grid.to_map(sites.positions)
    first, second = (
        mapped(path, write_points(path.with_name(f"half{half}.gpkg"), places[side == half], grid.crs), "half")[0]
        for half in range(2)
    )
    return np.mean((np.abs(first[0] - second[0]) < np.hypot(first[1], second[1]))[ground])


def hidden_survey(path: Path, deposits: Path, ground: np.ndarray, whole: np.ndarray, group: str, quarter: int) -> str:
    stack = Stack(path)
    values = stack.read(stack.bands(stack.layers), stack.grid.whole)
    axis = quarter % 2
    lines = np.indices(ground.shape)[axis] * (1 if quarter < 2 else -1)
    hidden = lines <= np.quantile(lines[ground], 0.25)
    for layer, own in zip(stack.layers, values, strict=True):
        own[hidden & (layer.group == group)] = np.nan
    blanked = write_stack(path.with_name("blanked.tif"), Evidence(values, stack.layers), stack.grid)
    (score, spread, applicability), _ = mapped(blanked, deposits, f"quarter{quarter}")
    there = hidden & ground & ~np.isnan(score)
    ratio = spread[there].mean() / spread[ground & ~hidden].mean()
    covered = np.mean((np.abs(score - whole[0]) < spread)[there])
    return f"uncertainty × {ratio:.2f}, covers {covered:.0%}, applicability {applicability[there].mean():.2f}"


for name in arguments.regions:
    deposits = prepare(name, arguments.folder / name)
    path = arguments.folder / name / "stack.tif"
    stack = Stack(path)
    ground = np.mean(~np.isnan(stack.read(stack.bands(stack.layers), stack.grid.whole)), 0) >= 0.5
    agreed = ", ".join(f"{halves(path, deposits, ground, seed):.0%}" for seed in range(arguments.splits))
    print(f"{name}: halves agree in {agreed}", flush=True)
    if arguments.quarters:
        whole, found = mapped(path, deposits, "whole")
        best = max(found.value.groups, key=lambda each: each.alone.value).group
        for quarter in range(arguments.quarters):
            print(f"  without {best}: {hidden_survey(path, deposits, ground, whole, best, quarter)}", flush=True)
