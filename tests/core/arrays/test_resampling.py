import numpy as np
import pytest

from geoselect_qgis.core.arrays import windows
from geoselect_qgis.core.resampling import Resampler, scaled_shape


def resampled(values, scale, tile=(999, 999)):
    shape = scaled_shape(values.shape[1:], scale)
    result = np.empty((len(values), *shape))
    for rows, columns in windows(shape, *tile):
        resample = Resampler.onto((rows, columns), scale, values.shape[1:])
        result[:, rows, columns] = resample(values[:, resample.source[0], resample.source[1]])
    return result


def test_coarser_cells_average_what_is_known():
    values = np.array([[[1, 3, np.nan, np.nan, 5, np.nan], [5, 7, np.nan, np.nan, np.nan, 9]]], np.float32)
    np.testing.assert_array_equal(resampled(values, (2, 2)), [[[4, np.nan, 7]]])


def test_finer_cells_stay_on_a_slope():
    slope = np.arange(8, dtype=np.float32)[None, None] + 0.5
    np.testing.assert_allclose(resampled(slope, (1, 0.25))[0, 0, 2:-2], (np.arange(2, 30) + 0.5) / 4)


@pytest.mark.parametrize("seed", range(15))
def test_tiles_leave_no_seams_and_invent_no_extremes(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(2, *random.integers(5, 40, 2))).astype(np.float32)
    values[random.random(values.shape) < 0.2] = np.nan
    scale = tuple(np.exp(random.uniform(-1.2, 1.5, 2)))
    whole = resampled(values, scale)
    np.testing.assert_allclose(resampled(values, scale, random.integers(2, 9, 2)), whole, atol=1e-6)
    assert np.nanmin(values) - 1e-5 <= np.nanmin(whole) <= np.nanmax(whole) <= np.nanmax(values) + 1e-5
