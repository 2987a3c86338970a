"""What the benchmarks share. Run them through `python3 dev.py run python`, or with the checkout on PYTHONPATH."""

import compileall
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
from geoselect_qgis.prospectivity.pipeline import Searched, TrainingData, mapper, search_and_train
from geoselect_qgis.prospectivity.settings import Searching, Training
from geoselect_qgis.prospectivity.tiles import Tile
from geoselect_qgis.search.strategy import Space

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("GEOSELECT_SHARED") or ROOT.parent / "shared")
RELEASE = "1b41255"  # version 0.3.0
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


def searched(evidence: Evidence, labels: Labels, seed: int, recipe: str, with_model: bool = False) -> Searched:
    """The default search, from arrays."""
    data = TrainingData(evidence, labels, Training(recipe), seed)
    return search_and_train(data, Space(len(evidence.groups)), Searching(), with_model, False, SILENT)


def mapped(evidence: Evidence, labels: Labels, seed: int, recipe: str) -> tuple[Floats, Selection]:
    """The whole job, from arrays to the prospectivity on their grid."""
    found = searched(evidence, labels, seed, recipe, with_model=True)
    whole = tuple(slice(0, size) for size in labels.folds.shape)
    tile = Tile.cut(evidence.values, evidence.indices(found.selection.groups), whole, found.model.reach)
    return mapper(found.model, False, True, SILENT)(tile, SILENT)[0], found.selection


@contextmanager
def last_release(folder: Path) -> Iterator[None]:
    """Within this, `qgis_process` runs the last release, from the clone's history."""
    profile = folder / "release" / "profiles" / "default"
    plugin = profile / "python" / "plugins" / "geoselect"
    if not plugin.exists():
        subprocess.run(["git", "archive", "--output", folder / "release.zip", RELEASE], cwd=ROOT, check=True)
        with zipfile.ZipFile(folder / "release.zip") as archive:
            archive.extractall(plugin)
        compileall.compile_dir(plugin, quiet=1)  # or its first run would be timed with that
        (profile / "QGIS").mkdir()
        (profile / "QGIS" / "QGIS3.ini").write_text("[PythonPlugins]\ngeoselect=true\n")
    paths = os.environ["PYTHONPATH"].replace(str(ROOT), str(plugin))
    with patch.dict(os.environ, QGIS_CUSTOM_CONFIG_PATH=str(folder / "release"), PYTHONPATH=paths):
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


def against_last_release(folder: Path, algorithm: str, **inputs: object) -> Iterator[dict[str, Any]]:
    """Run one job in the last release and then in this one. Print each one's time and memory, and yield its results."""
    with last_release(folder):
        results, before, peak = qgis_process(algorithm, **inputs)
    print(f"  the last release: {before:.1f} s and {peak:.2f} GB", flush=True)
    yield results
    results, seconds, peak = qgis_process(algorithm, **inputs)
    print(f"  now: {seconds:.1f} s and {peak:.2f} GB, {seconds / before:.2f} of the time", flush=True)
    yield results
