import numpy as np
import pytest

from geoselect_qgis.core.arrays import windows
from geoselect_qgis.core.layers import Layer
from geoselect_qgis.files.grid import Grid
from geoselect_qgis.files.rasters import Raster, RasterWriter

GRID = Grid((0, 1, 0, 0, 0, -1), (600, 300), "")


def written(path, values, tile):
    with RasterWriter(path, GRID, [Layer(str(band), "") for band in range(len(values))]) as writer:
        for window in windows(GRID.shape, *tile):
            for band, layer in enumerate(values):
                writer.write(band, window, layer[window])
    return path


@pytest.mark.parametrize("rows", [1, 100, 300])
def test_a_raster_that_is_written_in_strips_is_whole_and_no_larger(tmp_path, rows):
    values = np.random.default_rng(0).random((2, *GRID.shape), np.float32)
    strips = written(tmp_path / "strips.tif", values, (rows, GRID.shape[1]))
    np.testing.assert_array_equal(Raster(strips, needs_crs=False).read([0, 1], GRID.whole), values)
    assert strips.stat().st_size < 1.01 * written(tmp_path / "whole.tif", values, GRID.shape).stat().st_size


@pytest.mark.parametrize("missing", [np.nan, np.inf, -np.inf, -1e32, 1e32, -9999, -999])
def test_reading_into_a_slice_blanks_nodata_and_touches_nothing_around_it(tmp_path, missing):
    values = np.random.default_rng(0).random((1, *GRID.shape), np.float32)
    values[0, 5, 7] = missing
    raster = Raster(written(tmp_path / "a.tif", values, GRID.shape), needs_crs=False)
    found = np.zeros((1, 12, 12), np.float32)
    raster.read_into(found[:, 1:11, 1:11], [0], (slice(0, 10), slice(0, 10)))
    values[0, 5, 7] = np.nan
    np.testing.assert_array_equal(found[0], np.pad(values[0, :10, :10], 1))
