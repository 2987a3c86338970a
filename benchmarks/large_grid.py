"""`predict` over 7,500 × 7,500 synthetic cells through qgis_process, against the last release, with a model from that.

Give `ring` or `level` for the kind of signal.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from baselines import against_last_release, last_release, qgis_process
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
    with last_release(folder):
        qgis_process("labeloccurrences", STACK=small, OCCURRENCES=deposits, OUTPUT=labels)
        qgis_process("trainmodel", STACK=small, LABELS=labels, MODEL=model)
    print(f"With {', '.join(read_model(model).learners)}:")
    scores = []
    for found in against_last_release(folder, "predict", STACK=folder / "large.tif", MODEL=model, **maps):
        scores.append(gdal.Open(found["PROSPECTIVITY"]).ReadAsArray())
    # The evidence repeats, so any seam between tiles shows as a difference between repeats.
    repeats = scores[1][SMALL:-SMALL, SMALL:-SMALL].reshape(-1, SMALL, SIDE // SMALL - 2, SMALL)
    print(f"  The largest seam is {np.ptp(repeats, axis=(0, 2)).max():.0e}.")
    print(f"  The two maps differ by at most {np.abs(scores[1] - scores[0]).max():.0e}.")
