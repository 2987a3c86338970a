"""The whole job at the paper's size, through qgis_process, against version 0.2.0."""

import json
import tempfile
from contextlib import nullcontext
from pathlib import Path

from baselines import first_release, qgis_process

from geoselect_qgis.synthetic.regions import PAPER_SIZE, synthetic_region
from geoselect_qgis.synthetic.writing import write_region

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    rasters, deposits = write_region(folder, synthetic_region(PAPER_SIZE, 0))
    given = {"INPUTS": rasters, "OCCURRENCES": deposits, "JOURNAL": folder, "SELECTION": folder / "s.json"}
    given |= {"PROSPECTIVITY": folder / "p.tif", "UNCERTAINTY": folder / "u.tif"}
    print(f"Planted: {', '.join(PAPER_SIZE.planted)}")
    times = {}
    for title, recipe in {"0.2.0": 0, "default": 0, "instant": 2}.items():
        with first_release(folder) if title == "0.2.0" else nullcontext():
            found, times[title], peak = qgis_process("mapprospectivity", RECIPE=recipe, **given)
        print(f"{title}: {times[title]:.0f} s, {times[title] / times['0.2.0']:.2f} of 0.2.0's, and {peak:.2f} GB")
        print(f"  {found['SELECTED_GROUPS']}", json.loads(given["SELECTION"].read_text())["shares"])
        print(" ", {name: round(value, 3) for name, value in found.items() if "AUC" in name}, flush=True)
