"""The whole job at the paper's size, through qgis_process, against one fit of the paper's recipe."""

import tempfile
from pathlib import Path

from baselines import qgis_process, require

from geoselect_qgis.engine.synthetic.regions import PAPER_SIZE, synthetic_region
from geoselect_qgis.workflows.synthetic import write_region

require("yardstick/paper_recipe.py")
from paper_recipe import seconds_per_fit  # noqa: E402

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    rasters, deposits = write_region(folder, synthetic_region(PAPER_SIZE, 0))
    maps = {"PROSPECTIVITY": folder / "p.tif", "UNCERTAINTY": folder / "u.tif"}
    found, seconds, peak = qgis_process(
        "mapprospectivity", INPUTS=rasters, OCCURRENCES=deposits, JOURNAL=folder, **maps
    )
print(f"planted {', '.join(PAPER_SIZE.planted)}; selected {found['SELECTED_GROUPS']}; {found['FITS']} networks")
print({name: round(value, 3) for name, value in found.items() if "AUC" in name}, found["VERDICT"], flush=True)
paper = seconds_per_fit(epochs=25)
print(
    f"{seconds:.0f} s and {peak:.2f} GB; a paper fit takes {paper:.0f} s, so the job is {seconds / paper:.2f} of those"
)
