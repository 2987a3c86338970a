"""What the report and a separate interpreter add to the whole job at the paper's size, and what loading the
provider costs.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from baselines import qgis_process

from geoselect_qgis.files.rasters import Raster
from geoselect_qgis.prospectivity import main_job as prospectivity
from geoselect_qgis.synthetic.regions import PAPER_SIZE, synthetic_region
from geoselect_qgis.synthetic.writing import write_region

LOADING = """
import time, qgis.core
application = qgis.core.QgsApplication([], False); application.initQgis(); application.processingRegistry()
start = time.perf_counter()
import geoselect_qgis
plugin = geoselect_qgis.classFactory(None); plugin.initProcessing()
print(time.perf_counter() - start); plugin.unload()
"""

loads = sorted(
    float(subprocess.check_output([sys.executable, "-c", LOADING], stderr=subprocess.DEVNULL)) for _ in range(5)
)
print(f"Loading the provider: {loads[2]:.3f} s, the median of five", flush=True)
with tempfile.TemporaryDirectory() as name:
    folder, seconds = Path(name), {}
    rasters, deposits = write_region(folder, synthetic_region(PAPER_SIZE, 0))
    for where, python in (("here", ""), ("apart", sys.executable)):
        maps = {"PROSPECTIVITY": folder / f"{where}.tif", "UNCERTAINTY": folder / "u.tif", "JOURNAL": folder}
        with patch.dict(os.environ, GEOSELECT_PYTHON=python):
            seconds[where] = qgis_process("mapprospectivity", INPUTS=rasters, OCCURRENCES=deposits, **maps)[1]
    first, second = (Raster(folder / f"{where}.tif") for where in seconds)
    whole = tuple(slice(0, size) for size in first.grid.shape)
    print(f"In QGIS's process {seconds['here']:.0f} s, and apart {seconds['apart']:.0f} s")
    print(f"The maps differ by at most {abs(first.read([0], whole) - second.read([0], whole)).max():.1g}", flush=True)
    # Runs vary by more than the report costs, so it is timed within one: it is all that follows the selection file.
    marks, write_selection = [time.perf_counter()], prospectivity.write_selection
    with patch.object(
        prospectivity, "write_selection", lambda *given: (write_selection(*given), marks.append(time.perf_counter()))
    ):
        files = {"selection": folder / "s.json", "report": folder / "r.html"}
        prospectivity.map_prospectivity(rasters, deposits, folder / "p.tif", folder / "u.tif", **files)
    report, job = time.perf_counter() - marks[1], marks[1] - marks[0]
    print(f"The report takes {report:.1f} s after a job of {job:.0f} s, which is {report / job:.1%}")
