"""The whole job at the paper's size or on a given region, through qgis_process, against the last release."""

import argparse
import tempfile
from pathlib import Path

from baselines import against_last_release

from geoselect_qgis.synthetic.regions import PAPER_SIZE, synthetic_region
from geoselect_qgis.synthetic.writing import write_region

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="of the synthetic region")
parser.add_argument("--region", nargs=2, metavar=("STACK", "DEPOSITS"), help="in place of the synthetic one")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    if options.region:
        *rasters, deposits = options.region
    else:
        rasters, deposits = write_region(folder, synthetic_region(PAPER_SIZE, options.seed))
        print(f"Planted: {', '.join(PAPER_SIZE.planted)}")
    given = {"INPUTS": rasters, "OCCURRENCES": deposits, "JOURNAL": folder}
    given |= {"PROSPECTIVITY": folder / "p.tif", "UNCERTAINTY": folder / "u.tif"}
    for title, recipe in {"instant": 2, "default": 0}.items():
        print(f"The {title} recipe:")
        for found in against_last_release(folder, "mapprospectivity", RECIPE=recipe, **given):
            print(f"    {found['SELECTED_GROUPS']}: HOLDOUT_AUC {found['HOLDOUT_AUC']:.3f}, {found['FITS']} fits")
