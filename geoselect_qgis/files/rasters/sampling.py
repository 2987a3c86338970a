"""An even sample of a raster's cells, for percentiles."""

import math
from collections.abc import Sequence

import numpy as np

from ...engine import Progress
from ...engine.arrays import Floats
from .raster import Raster


def even_sample(raster: Raster, bands: Sequence[int], progress: Progress, most: int = 100_000) -> Floats:
    """(band, row, column): every so many rows and columns, so that there are about `most` cells or fewer."""
    step = math.ceil(math.sqrt(raster.grid.cells / most))
    sample = np.empty((len(bands), *(math.ceil(size / step) for size in raster.grid.shape)), np.float32)
    for window, _ in progress.each(raster.windows(len(bands))):
        rows, columns = (slice(-part.start % step, None, step) for part in window)
        own = tuple(slice(math.ceil(part.start / step), math.ceil(part.stop / step)) for part in window)
        sample[:, own[0], own[1]] = raster.read(bands, window)[:, rows, columns]
    return sample
