"""Runs in a Windows Python that stands in for QGIS's: it has numpy and scipy, and no torch. Prints what happened."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from geoselect_qgis.core.errors import CancelledError, InputError
from geoselect_qgis.core.progress import Progress
from geoselect_qgis.files.staging import Caller, called_by, staged
from geoselect_qgis.hosting import packages
from geoselect_qgis.hosting.building import InstallPlan, build_environment
from geoselect_qgis.hosting.interpreter import engine_in, read_choice
from geoselect_qgis.hosting.machine import Machine
from geoselect_qgis.prospectivity.pipeline import TrainingData, train_on_everything
from geoselect_qgis.prospectivity.settings import Training
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

FOLDER = Path(sys.argv[2])
HOME = FOLDER / "profile"


def build(base, wheels):
    plan = InstallPlan(Machine.here(), ["inversion"], base=base, wheels=Path(wheels))
    try:
        build_environment(HOME, FOLDER / ("long" * 20), plan, False, {}, Progress())
    except InputError as error:
        refusal = str(error)
    python = build_environment(HOME, FOLDER / "GeoSelect", plan, False, {}, Progress()).python
    with engine_in(python):
        return {
            "python": python,
            "refusal": refusal,
            "versions": packages.versions(),
            **packages.check_device()._asdict(),
        }


def job(ending):
    engines = []

    def watch(event):
        if event[0] == "progress" and event[1] > 0.05 and not engines:
            engines.extend(psutil.Process().children(recursive=True))
            if ending == "crash":
                # The interpreter itself, and not its launcher or console. Wine cannot tell a process's name.
                max(engines, key=lambda each: each.memory_info().rss).kill()
        return not (engines and ending == "cancel")

    region = synthetic_region(Plan({"a": 1, "b": 2}, {"b": "ring"}, (220, 240), deposits=30, strength=1.5), 0)
    data = TrainingData(*region.labelled(), Training(members=2, epochs=1), 0)
    try:
        with engine_in(read_choice(HOME).python, always=False):
            outcome = sorted(train_on_everything(data, Progress(watch)).learners)
    except (CancelledError, InputError) as error:
        outcome = f"{type(error).__name__}: {error}"
    return {"outcome": outcome, "started": len(engines), "left": len(psutil.wait_procs(engines, 20)[1])}


def replace_what_is_held():
    """Python opens a file as GDAL does: others may read and write it, but not rename or delete it."""
    outputs = [FOLDER / "carte é.tif", FOLDER / "incertitude.tif"]
    started = []

    def write(text):
        with staged(*outputs) as paths:
            started.append(text)
            for path in paths:
                path.write_text(text)

    @contextmanager
    def closing(files):
        nonlocal held
        held.close()
        yield
        held = outputs[1].open()

    write("first")
    held = outputs[1].open()
    try:
        write("refused")
    except InputError as error:
        refusal = str(error)
    with called_by(Caller(closing=closing)):
        write("second")
    left = [path.name for path in FOLDER.glob(".geoselect-*")]
    return {"refusal": refusal, "started": started, "seen": [outputs[0].read_text(), held.read()], "left": left}


print("ANSWER", json.dumps(globals()[sys.argv[1]](*sys.argv[3:])))
