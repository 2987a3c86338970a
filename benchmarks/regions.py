"""What the engine benchmarks share. They need numpy, scipy and torch, and no QGIS."""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from geoselect_qgis.engine.arrays import Ints, Mask  # noqa: E402
from geoselect_qgis.engine.folds import assign_folds  # noqa: E402
from geoselect_qgis.engine.labels import UNLABELLED, LabelRule, Labels, Sites  # noqa: E402

RULE = LabelRule((16, 16), 4)


def use_yardstick(folder: Path | None) -> None:
    """Make the baseline scripts importable, or stop with the reason."""
    folder = folder or ROOT.parent / "shared" / "yardstick"
    if not (folder / "paper_recipe.py").exists():
        print(f"Skipped: the baselines are not in {folder}.")
        raise SystemExit(0)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))


def unit_labels(deposits: Ints, ground: Mask, seed: int = 0, validation: Mask | None = None) -> Labels:
    """The default labels of a grid whose cells are one metre wide."""
    deposits = deposits[ground[tuple(deposits.T)]]
    empty = np.ones(ground.shape, bool)
    empty[tuple(deposits.T)] = False
    classes = np.where(ground, RULE.classify(ndimage.distance_transform_edt(empty)), UNLABELLED).astype(np.uint8)
    sites = Sites(deposits + 0.5, np.ones(len(deposits)), np.ones(len(deposits)))
    folds = assign_folds(classes, validation, sites, RULE, (1, 1), seed)
    if folds is None:
        raise ValueError("the deposits form no folds")
    return Labels.from_stack_cells(classes, folds, sites, RULE, (1, 1))
