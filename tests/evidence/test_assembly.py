import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsProcessingException, QgsRasterLayer, QgsRasterRange
from support import NORTH, UTM, WEST, Log, Read, raster, reference, transformed

NOISE = np.random.default_rng(0).normal(50, 10, (40, 60)).astype(np.float32)


@pytest.fixture
def assemble(run, tmp_path):
    return lambda *inputs, **more: Read(
        run("assemblestack", INPUTS=list(inputs), OUTPUT=tmp_path / "stack.tif", **more)["OUTPUT"]
    )


def test_aligned_inputs_keep_their_grid_and_values_even_if_an_export_rounded_the_extent(assemble, tmp_path):
    first = raster(tmp_path / "mag.tif", NOISE, west=WEST + 0.123456)
    stack = assemble(first, raster(tmp_path / "grav.tif", -NOISE, west=WEST + 0.12))
    assert stack.transform == Read(first).transform
    np.testing.assert_array_equal(stack.values, [NOISE, -NOISE])
    assert stack.names == stack.groups == ["mag", "grav"]


def test_a_reference_grid_is_copied_exactly(assemble, tmp_path):
    grid = raster(tmp_path / "grid.tif", np.full((11, 13), np.nan), cell=333.3, west=WEST + 17.7, north=NORTH - 9.1)
    stack = assemble(raster(tmp_path / "mag.tif", NOISE), GRID=grid)
    assert (stack.transform, stack.values.shape) == (Read(grid).transform, (1, 11, 13))
    assert np.isfinite(stack.values).all()


@pytest.mark.parametrize("cell", [0.001, 0.006])
def test_a_raster_in_degrees_lands_in_the_right_place(assemble, tmp_path, cell):
    latitudes, longitudes = 55.2 - (np.arange(0.4 / cell) + 0.5) * cell, -124.8 + (np.arange(0.7 / cell) + 0.5) * cell
    slope = raster(tmp_path / "slope.tif", 3 * latitudes[:, None] + longitudes, cell, -124.8, 55.2, "EPSG:4326")
    mag = raster(tmp_path / "mag.tif", NOISE)
    stack = assemble(mag, slope, GRID=mag)
    longitude, latitude = transformed(np.stack(stack.centres(), -1).reshape(-1, 2), UTM, "EPSG:4326").T
    np.testing.assert_allclose(stack["slope"].ravel(), 3 * latitude + longitude, atol=3e-4)


@pytest.mark.parametrize("shift", [0, 100])
def test_every_kind_of_missing_value_is_blanked_and_spreads_nowhere(assemble, tmp_path, shift):
    holed = np.full(NOISE.shape, 7, np.float32)
    holed[5:9, 5:9], holed[15:19, 5:9], holed[25:29, 5:9], holed[5:9, 25:29] = -1, np.nan, np.inf, -1e32
    mag = raster(tmp_path / "mag.tif", NOISE)
    stack = assemble(mag, raster(tmp_path / "holed.tif", holed, west=WEST + shift, nodata=-1), GRID=mag)
    assert np.isnan(stack["holed"]).sum() == 64
    np.testing.assert_allclose(stack["holed"][np.isfinite(stack["holed"])], 7)
    np.testing.assert_array_equal(stack["mag"], NOISE)


@pytest.mark.parametrize("cell", [100, 750])
def test_each_band_of_a_warped_file_keeps_its_own_gaps_and_kind(assemble, tmp_path, cell):
    bands = np.array([np.full(NOISE.shape, 3), np.full(NOISE.shape, 5), NOISE > 50], np.float32)
    bands[0, :, :30] = bands[1, :, 30:] = np.nan
    west, east, indicator = assemble(raster(tmp_path / "three.tif", bands), CELL_SIZE=cell).values[:, :-1]
    assert np.array_equal(np.isnan(west), np.isfinite(east))
    np.testing.assert_allclose(np.nan_to_num(west) / 3 + np.nan_to_num(east) / 5, 1, rtol=1e-6)
    assert set(np.unique(indicator)) == {0, 1}


def test_the_stack_covers_every_survey(assemble, tmp_path):
    stack = assemble(raster(tmp_path / "a.tif", NOISE), raster(tmp_path / "b.tif", NOISE, west=WEST + 250 * 45))
    assert stack.values.shape == (2, 40, 105)
    np.testing.assert_array_equal(stack["a"][:, :60], stack["b"][:, 45:])
    assert np.isnan(stack["a"][:, 60:]).all()


def test_what_the_project_says_of_a_layer_is_honoured(assemble, tmp_path):
    values = np.where(NOISE > 60, -5, NOISE)
    loaded = QgsRasterLayer(str(raster(tmp_path / "file.tif", values, crs=None)), "Magnetics, RTP")
    loaded.setCrs(QgsCoordinateReferenceSystem(UTM))
    loaded.dataProvider().setUserNoDataValue(1, [QgsRasterRange(-5, -5)])
    stack = assemble(loaded)
    assert (stack.names, stack.groups) == (["Magnetics, RTP"], ["Magnetics; RTP"])
    np.testing.assert_array_equal(np.isnan(stack.values[0]), NOISE > 60)


def test_packed_integers_come_out_in_their_own_units(assemble, tmp_path):
    path = raster(tmp_path / "packed.tif", np.array([[10, -9999], [30, 40]], np.int16))
    with gdal.ExceptionMgr(), gdal.Open(str(path), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetScale(0.5)
        dataset.GetRasterBand(1).SetOffset(100)
    np.testing.assert_array_equal(assemble(path).values[0], [[105, np.nan], [115, 120]])


@pytest.mark.parametrize("cell", [None, 110, 700])
def test_class_codes_become_indicators_and_are_never_blended(assemble, tmp_path, cell):
    codes = np.array([10, 20_000_001, 20_000_002], np.int32).repeat(20)[None].repeat(40, 0)
    geology = raster(tmp_path / "geology.tif", codes)
    stack = assemble(geology, CATEGORICAL=[geology], CELL_SIZE=cell)
    assert stack.names == ["geology=10", "geology=20000001", "geology=20000002"]
    known = stack.values[:, np.isfinite(stack.values[0])]
    assert set(np.unique(known)) == {0, 1}
    assert (known.sum(0) == 1).all()
    assert known.mean(1) == pytest.approx([1 / 3] * 3, abs=0.04)


def test_groups_come_from_the_table_then_the_band_then_the_file(assemble, tmp_path):
    assays = raster(tmp_path / "assays.tif", [NOISE] * 2, names=["Cu", "Au"], groups=["soil", "soil"])
    others = [raster(tmp_path / f"{name}.tif", NOISE) for name in ("MAG_rtp", "mag_1vd", "dem")]
    log = Log()
    stack = assemble(assays, *others, GROUPS=["mag*", "Magnetics", "au", "Gold", "", "", "typo", "X"], feedback=log)
    assert stack.groups == ["soil", "Gold", "Magnetics", "Magnetics", "dem"]
    assert "'typo' of group 'X' matches no layer" in log


def test_files_of_one_name_stay_apart(assemble, tmp_path):
    (tmp_path / "old").mkdir()
    stack = assemble(raster(tmp_path / "mag.tif", NOISE), raster(tmp_path / "old" / "mag.tif", -NOISE))
    assert stack.names == stack.groups == ["mag", "old_mag"]


def test_the_grid_over_offset_inputs_is_the_same_in_any_order(assemble, tmp_path):
    inputs = raster(tmp_path / "a.tif", NOISE), raster(tmp_path / "b.tif", NOISE, west=400_100)
    assert assemble(*inputs).transform == assemble(*inputs[::-1]).transform


def test_crs_is_assigned_to_inputs_that_have_none(assemble, tmp_path):
    bare = raster(tmp_path / "bare.tif", NOISE, crs=None)
    with pytest.raises(QgsProcessingException, match="'bare' has no CRS"):
        assemble(bare)
    stack = assemble(bare, CRS=UTM)
    assert stack.crs.IsSame(reference(UTM))
    np.testing.assert_array_equal(stack.values[0], NOISE)


def test_cloncurry_keeps_its_cells_and_loses_its_nodata(assemble, shared):
    distance, faults = (shared / "cloncurry" / f"{name}.tif" for name in ("Dist2Breccia", "Dist2Fault"))
    stack = assemble(distance, faults, CATEGORICAL=[faults])
    assert stack.names == ["Dist2Breccia", "Dist2Fault=1", "Dist2Fault=2"]
    assert stack.values.shape == (3, 2487, 1259)
    assert np.nanmin(stack["Dist2Breccia"]) >= 0
