"""What the filters, structure layers, contacts and principal components do to the holdout, on the same folds.

FOLDER must hold `eskay_creek` and `south_australia` as benchmarks/regions.py leaves them, or they are made first.
"""

import argparse
from pathlib import Path

import numpy as np
from baselines import require
from regions import prepare

from geoselect_qgis import workflows
from geoselect_qgis.files.rasters import Raster

SEEDS = range(3)


def at_eskay_creek(data: Path, folder: Path) -> dict[str, list[Path]]:
    grid = folder / "grid.tif"
    magnetics = workflows.RasterSource(str(data / "area_mag.asc"), "area_mag", "EPSG:26910")
    gravity = workflows.RasterSource(str(data / "area_grres.asc"), "area_grres", "EPSG:26910")
    workflows.filter_potential_field(magnetics, folder / "mag.tif", inclination=75, declination=28, at_pole=True)
    workflows.filter_potential_field(gravity, folder / "gravity.tif")
    workflows.distance_to_features(data / "area_geol.shp", grid, folder / "contacts.tif", True, field="ROCK_CLASS")
    workflows.grid_samples(data / "area_ssd.shp", [], grid, folder / "pc.tif", workflows.Gridding("components"))
    made = {"filters": ["mag", "gravity"], "contacts": ["contacts"], "components": ["pc"]}
    return {name: [folder / f"{each}.tif" for each in files] for name, files in made.items()}


def in_south_australia(data: Path, folder: Path) -> dict[str, list[Path]]:
    grid, geophysics = folder / "grid.tif", str(folder / "geophysics.tif")
    made = {"filters": [], "structure": [], "contacts": [folder / "contacts.tif"]}
    for name in ("SA_TMI_VRTP_GDA94_mean", "SA_GRAV_ONSHORE_GDA94_mean"):
        source = workflows.RasterSource(geophysics, name, band=Raster(geophysics).descriptions.index(name) + 1)
        made["filters"].append(folder / f"{name}.tif")
        workflows.filter_potential_field(source, made["filters"][-1])
    for name in ("Archaean - Early Mesoproterozoic faults", "Neoproterozoic - Ordovician faults"):
        made["structure"].append(folder / f"{name}.tif")
        workflows.structure_layers(data / f"{name}_shp" / f"{name}.shp", grid, made["structure"][-1])
    workflows.distance_to_features(data / "7MGeology/geology_simp.shp", grid, made["contacts"][0], True)
    return made


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--recipe", default="instant")
arguments = parser.parse_args()
for region, make in (("eskay_creek", at_eskay_creek), ("south_australia", in_south_australia)):
    folder = arguments.folder / region
    deposits = prepare(region, folder)
    added = make(require(f"data/{region}"), folder)
    stack, labels = folder / "all.tif", folder / "labels.tif"
    for name, files in ({"as before": []} | added | {"all": [each for own in added.values() for each in own]}).items():
        workflows.assemble_stack([folder / "stack.tif", *files], stack, workflows.Assembly(grid=folder / "grid.tif"))
        scores = []
        for seed in SEEDS:
            workflows.label_occurrences(folder / "stack.tif", deposits, labels, seed=seed)
            training = workflows.Training(arguments.recipe)
            scores.append(workflows.search(stack, labels, folder / "s.json", training=training, seed=seed).auc.value)
        print(f"{region}, {name}: {np.mean(scores):.3f}, from {min(scores):.3f} to {max(scores):.3f}", flush=True)
