"""What the benchmarks share. Run them through `python3 dev.py run python`, or with the checkout on PYTHONPATH."""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from geoselect_qgis.core.arrays import Floats
from geoselect_qgis.core.layers import Evidence
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.findings import Selection
from geoselect_qgis.prospectivity.labels import Labels
from geoselect_qgis.prospectivity.model import Predictor
from geoselect_qgis.prospectivity.pipeline import NestedSearch, TrainingData, search_and_train
from geoselect_qgis.prospectivity.recipes import RECIPES
from geoselect_qgis.prospectivity.settings import Searching, Training
from geoselect_qgis.prospectivity.tiles import Tile
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.search.strategies import Adaptive
from geoselect_qgis.search.strategy import Space, Strategy
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("GEOSELECT_SHARED") or ROOT.parent / "shared")
FIRST_RELEASE = "f215260"
MEASURE = """
import pathlib, resource, subprocess, sys
subprocess.run(sys.argv[2:], check=True)
pathlib.Path(sys.argv[1]).write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""


def require(relative: str) -> Path:
    """A file that is kept beside the checkout. Without it, the benchmark stops and says why."""
    path = SHARED / relative
    if not path.exists():
        print(f"Skipped: {path} is absent.")
        raise SystemExit(0)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(SHARED / "yardstick"))
    return path


def default_search(plan: Plan, seed: int, strategy: Strategy = Adaptive(), recipe: str = "fast") -> Selection:
    return searched(*synthetic_region(plan, seed).labelled(seed), seed, strategy, recipe)


def searched(
    evidence: Evidence, labels: Labels, seed: int, strategy: Strategy = Adaptive(), recipe: str = "fast"
) -> Selection:
    trainer = Trainer(evidence, labels, RECIPES[recipe].epochs, seed)
    return NestedSearch(trainer, RECIPES[recipe], Space(len(evidence.groups)), Searching(strategy), 5).run(SILENT)


def mapped(evidence: Evidence, labels: Labels, seed: int, recipe: str) -> tuple[Floats, Selection]:
    """The whole job, from arrays to the prospectivity on their grid."""
    data = TrainingData(evidence, labels, Training(recipe), seed)
    found = search_and_train(data, Space(len(evidence.groups)), Searching(), True, SILENT)
    whole = tuple(slice(0, size) for size in labels.folds.shape)
    tile = Tile.cut(evidence.values, evidence.indices(found.selection.groups), whole, found.model.reach)
    return Predictor(found.model)(tile)[0], found.selection


@contextmanager
def first_release(folder: Path) -> Iterator[None]:
    """Within this, `qgis_process` runs version 0.2.0, from the clone's history."""
    profile = folder / "first-release" / "profiles" / "default"
    plugin = profile / "python" / "plugins" / "geoselect"
    if not plugin.exists():
        subprocess.run(["git", "archive", "--output", folder / "release.zip", FIRST_RELEASE], cwd=ROOT, check=True)
        with zipfile.ZipFile(folder / "release.zip") as archive:
            archive.extractall(plugin)
        (profile / "QGIS").mkdir()
        (profile / "QGIS" / "QGIS3.ini").write_text("[PythonPlugins]\ngeoselect=true\n")
    paths = os.environ["PYTHONPATH"].replace(str(ROOT), str(plugin))
    with patch.dict(os.environ, QGIS_CUSTOM_CONFIG_PATH=str(folder / "first-release"), PYTHONPATH=paths):
        yield


def qgis_process(algorithm: str, **inputs: object) -> tuple[dict[str, Any], float, float]:
    """The results, the seconds taken, and the peak memory in GB, on Linux."""
    start, command = time.perf_counter(), ["qgis_process", "--json", "run", f"geoselect:{algorithm}", "-"]
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak starts at its parent's, so a small process stands between the two.
        peak = Path(folder, "peak")
        request = json.dumps({"inputs": inputs}, default=str)
        answer = subprocess.run(
            [sys.executable, "-c", MEASURE, peak, *command],
            input=request,
            text=True,
            stdout=subprocess.PIPE,
            check=True,
        )
        return json.loads(answer.stdout)["results"], time.perf_counter() - start, int(peak.read_text()) * 1024 / 1e9
