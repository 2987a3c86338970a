"""The longest wait for a cancel: the largest gap between two checks, over a whole job on Cloncurry as published."""

import tempfile
import time
from pathlib import Path

import numpy as np
from baselines import require

from geoselect_qgis.core.progress import Event, Progress
from geoselect_qgis.evidence.assembly import Assembly
from geoselect_qgis.prospectivity.main_job import map_prospectivity

data, checks = require("data/cloncurry"), [(time.perf_counter(), 0.0)]


def note(event: Event) -> bool:
    checks.append((time.perf_counter(), event[1] if event[0] == "progress" else checks[-1][1]))
    return True


with tempfile.TemporaryDirectory() as folder:
    classes = Assembly(categorical=[data / "Dist2Fault.tif", data / "StratNo.tif"])
    rasters, maps = (
        [data / "Dist2Breccia.tif", data / "FaultDensity.tif"],
        [Path(folder, "p.tif"), Path(folder, "u.tif")],
    )
    map_prospectivity(rasters, data / "IOCG_Deposits.shp", *maps, assembly=classes, progress=Progress(note))
times, done = np.array(checks).T
gaps = np.diff(times)
longest = ", ".join(f"{gaps[index]:.2f} s at {done[index]:.0%}" for index in np.argsort(-gaps)[:4])
print(f"{times[-1] - times[0]:.0f} s in all; the longest gaps are {longest}")
