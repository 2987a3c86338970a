"""The filters of Halaban's magnetic grid against those that its publisher made, and the time for a large grid."""

import argparse
import time
from pathlib import Path

import numpy as np
from baselines import require
from matplotlib.figure import Figure
from scipy import ndimage

from geoselect_qgis import workflows
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.evidence.fourier_filters import FILTERS, Filtering, apply_filters
from geoselect_qgis.files.rasters import Raster

FIELD = {"inclination": 35, "declination": 2}  # roughly, at 23.6° N, 44° E; the publisher gives none
# Their band, and our filter of their total field: reduced first or not.
PAIRS = {"AMF_RTP": ("RTP", True), "AMF_RTP1VD": ("1VD", True), "AMF_RTPGH": ("HG", True)}
PAIRS |= {"AMF_RTPTILT": ("tilt", True), "AMF_ANS": ("AS", False)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the grids and a picture of both")
folder = parser.parse_args().folder
path = str(require("data/regions/halaban/stack.tif"))
theirs = Raster(path)
names = [description.split()[0] for description in theirs.descriptions]


def ours(band: str, name: str, at_pole: bool) -> np.ndarray:
    source = workflows.RasterSource(path, band, band=names.index(band) + 1)
    workflows.filter_potential_field(source, folder / "ours.tif", [name], **FIELD, at_pole=at_pole)
    return Raster(folder / "ours.tif").read([0], theirs.grid.whole)[0]


figure = Figure((20, 9), layout="constrained")
for axes, (title, (name, at_pole)) in zip(figure.subplots(2, len(PAIRS)).T, PAIRS.items(), strict=True):
    published = theirs.read([names.index(title)], theirs.grid.whole)[0]
    inner = ndimage.binary_erosion(~np.isnan(published), iterations=10)
    made = {"their total field": ours("AMF", name, at_pole)}
    if at_pole and name != "RTP":
        made["their reduced field"] = ours("AMF_RTP", name, False)
    for source, values in made.items():
        r, slope = np.corrcoef(values[inner], published[inner])[0, 1], values[inner].std() / published[inner].std()
        print(f"{title} from {source}: correlation {r:.3f}, amplitude {slope:.2f} of theirs")
    limits = np.nanquantile(published, [0.02, 0.98])
    for each, values, whose in zip(axes, (published, made["their total field"]), ("Published", "Ours"), strict=True):
        each.imshow(values, vmin=limits[0], vmax=limits[1], cmap="turbo")
        each.set_title(f"{whose}: {title}")
figure.savefig(folder / "halaban.png", dpi=80)

large = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3000, 3000)), 4)
large[:900, :900] = np.nan
start = time.perf_counter()
apply_filters(large, (50, 50), Filtering(list(FILTERS), 500, 60, 10), SILENT)
print(f"All seven filters of 3,000 × 3,000 cells: {time.perf_counter() - start:.1f} s")
