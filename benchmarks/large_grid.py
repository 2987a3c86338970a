"""Peak memory of `predict` over 7,500 × 7,500 synthetic cells, through qgis_process."""

import tempfile
from pathlib import Path

import numpy as np
from baselines import qgis_process
from osgeo import gdal

from geoselect_qgis.engine.arrays import windows
from geoselect_qgis.engine.synthetic.regions import Plan, synthetic_region
from geoselect_qgis.files.rasters.raster import RasterWriter
from geoselect_qgis.workflows.label import label_occurrences
from geoselect_qgis.workflows.synthetic import synthetic_grid, write_points, write_stack
from geoselect_qgis.workflows.train import train_model

SIDE, SMALL = 7500, 300
gdal.UseExceptions()
region = synthetic_region(Plan({"magnetics": 4, "geochemistry": 8}, {"geochemistry": "blob"}, (SMALL, SMALL)), 0)
with tempfile.TemporaryDirectory() as name:
    folder, grid = Path(name), synthetic_grid((SMALL, SMALL))
    small = write_stack(folder / "small.tif", region.evidence, grid)
    deposits = write_points(folder / "deposits.gpkg", grid.to_map(region.deposits + 0.5), grid.crs)
    label_occurrences(small, deposits, folder / "labels.tif")
    train_model(small, folder / "labels.tif", folder / "model.gsmodel")
    with RasterWriter(
        folder / "large.tif", synthetic_grid((SIDE, SIDE)), region.evidence.layers, compressed=False
    ) as out:
        for band, layer in enumerate(region.evidence.values):
            for window in windows((SIDE, SIDE), 5 * SMALL, SIDE):
                out.write(band, window, np.tile(layer, (5, SIDE // SMALL)))
    maps = {"PROSPECTIVITY": folder / "p.tif", "UNCERTAINTY": folder / "u.tif"}
    _, seconds, peak = qgis_process("predict", STACK=folder / "large.tif", MODEL=folder / "model.gsmodel", **maps)
    # The evidence repeats, so any seam between tiles shows as a difference between repeats.
    scores = gdal.Open(str(maps["PROSPECTIVITY"])).ReadAsArray()[SMALL:-SMALL, SMALL:-SMALL]
    seam = np.ptp(scores.reshape(-1, SMALL, SIDE // SMALL - 2, SMALL), axis=(0, 2)).max()
print(f"{len(region.evidence.layers)} bands: {seconds:.0f} s, peak {peak:.2f} GB, largest seam {seam:.0e}")
