"""The main job through qgis_process, on a synthetic region in which two of six surveys see the deposits."""

import sys
import time
from pathlib import Path

from command_line import run

from geoselect_qgis.synthetic.regions import Plan, synthetic_region
from geoselect_qgis.synthetic.writing import write_region

SURVEYS = {"magnetics": 3, "gravity": 2, "geochemistry": 8, "radiometrics": 3, "conductivity": 2, "elevation": 1}
PLAN = Plan(SURVEYS, {"magnetics": "ring", "geochemistry": "blob"}, (320, 400), deposits=90, strength=0.8)


def main(folder: Path) -> int:
    rasters, deposits = write_region(folder / "synthetic-region", synthetic_region(PLAN, seed=0))
    print(f"Made a synthetic region with the surveys {', '.join(SURVEYS)}. Mapping it with qgis_process…", flush=True)
    outputs = {"PROSPECTIVITY": "prospectivity.tif", "UNCERTAINTY": "uncertainty.tif", "MODEL": "model.gsmodel"}
    outputs |= {"SELECTION": "selection.json"}
    inputs = {"INPUTS": [str(raster) for raster in rasters], "OCCURRENCES": str(deposits)}
    inputs |= {name: str(folder / file) for name, file in outputs.items()}
    start = time.perf_counter()
    results = run("mapprospectivity", **inputs)
    print(f"Planted:   {', '.join(PLAN.planted)}")
    print(f"Selected:  {results['SELECTED_GROUPS'].replace(',', ', ')}")
    print(f"AUC on unseen ground: {results['HOLDOUT_AUC']:.3f}, and {results['HOLDOUT_AUC_ALL']:.3f} without selection")
    print(f"{results['FITS']} networks were trained in {time.perf_counter() - start:.0f} s.")
    print(f"Maps: {results['PROSPECTIVITY']}\n      {results['UNCERTAINTY']}")
    return 0 if set(PLAN.planted) <= set(results["SELECTED_GROUPS"].split(",")) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo-output").resolve()))
