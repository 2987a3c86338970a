"""`predict` over 7,500 × 7,500 synthetic cells through qgis_process, against version 0.2.0, each with its own model.

Give `ring` or `level` for the kind of signal.
"""

import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from baselines import first_release, qgis_process
from osgeo import gdal

from geoselect_qgis.core.arrays import windows
from geoselect_qgis.files.rasters import RasterWriter
from geoselect_qgis.prospectivity.formats import read_model
from geoselect_qgis.synthetic.regions import Plan, favoured_region, synthetic_region
from geoselect_qgis.synthetic.writing import synthetic_grid, write_points, write_stack

SIDE, SMALL = 7500, 300
gdal.UseExceptions()
# With a ring the networks earn a share. Without, the context learners make the map, as on most real ground.
SIGNAL = sys.argv[1] if sys.argv[1:] else "ring"
GROUPS = {"magnetics": 4, "geochemistry": 8}
if SIGNAL == "ring":
    planted = {"magnetics": "ring", "geochemistry": "blob"}
    region = synthetic_region(Plan(GROUPS, planted, (SMALL, SMALL), 80, None, 0.6), 0)
else:
    region, _ = favoured_region(Plan(GROUPS, shape=(SMALL, SMALL), deposits=80), 0)
with tempfile.TemporaryDirectory() as name:
    folder, grid = Path(name), synthetic_grid((SMALL, SMALL))
    small = write_stack(folder / "small.tif", region.evidence, grid)
    deposits = write_points(folder / "deposits.gpkg", grid.to_map(region.deposits + 0.5), grid.crs)
    with RasterWriter(
        folder / "large.tif", synthetic_grid((SIDE, SIDE)), region.evidence.layers, compressed=False
    ) as out:
        for band, layer in enumerate(region.evidence.values):
            for window in windows((SIDE, SIDE), 5 * SMALL, SIDE):
                out.write(band, window, np.tile(layer, (5, SIDE // SMALL)))
    maps = {"PROSPECTIVITY": folder / "p.tif", "UNCERTAINTY": folder / "u.tif"}
    labels = folder / "labels.tif"
    model = folder / "model.gsmodel"
    for title in ("now", "0.2.0"):
        with first_release(folder) if title == "0.2.0" else nullcontext():
            qgis_process("labeloccurrences", STACK=small, OCCURRENCES=deposits, OUTPUT=labels)
            qgis_process("trainmodel", STACK=small, LABELS=labels, MODEL=model)
            _, seconds, peak = qgis_process("predict", STACK=folder / "large.tif", MODEL=model, **maps)
        # The evidence repeats, so any seam between tiles shows as a difference between repeats.
        scores = gdal.Open(str(maps["PROSPECTIVITY"])).ReadAsArray()[SMALL:-SMALL, SMALL:-SMALL]
        seam = np.ptp(scores.reshape(-1, SMALL, SIDE // SMALL - 2, SMALL), axis=(0, 2)).max()
        learners = ", ".join(read_model(model).learners)
        print(f"{title}, with {learners}: {seconds:.0f} s, peak {peak:.2f} GB, largest seam {seam:.0e}", flush=True)
