"""Rasters that do not say what they hold."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
)
from scipy import ndimage
from support import NORTH, UTM, WEST, Log, Read, box, centres_of, layer, points, raster, reference, transformed

NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(60, 60)), 3)
FIELD = NOISE / NOISE.std()
COLLAR = np.arange(60) >= 40


@pytest.fixture
def assembled(run, tmp_path):
    def assembled(*inputs, **more):
        return Read(run("assemblestack", INPUTS=list(inputs), OUTPUT=tmp_path / "stack.tif", **more)["OUTPUT"])

    return assembled


@pytest.mark.parametrize(
    ("kind", "level", "spread", "code", "declared"),
    [
        ("i2", 500, 50, -32768, None),
        ("u2", 5000, 900, 65535, None),
        ("f4", 0, 700, -999, None),
        ("f4", 3, 1, -99, None),
        ("f4", 0, 50, -9999, np.nan),
        ("u1", 40, 10, 255, None),
        ("i4", 0, 50, -(2**31), None),
    ],
)
def test_an_undeclared_code_is_missing_and_is_not_blended(assembled, tmp_path, kind, level, spread, code, declared):
    values = np.where(COLLAR, code, level + spread * FIELD).astype(kind)
    survey = raster(tmp_path / "survey.tif", values, nodata=declared)
    clean = raster(tmp_path / "clean.tif", np.where(COLLAR, np.nan, values).astype("f4"))
    np.testing.assert_array_equal(assembled(survey, CELL_SIZE=330).values, assembled(clean, CELL_SIZE=330).values)


@pytest.mark.parametrize(
    "values",
    [
        np.where(COLLAR, 0, 500 + 50 * FIELD).astype("f4"),
        (128 + 70 * FIELD).clip(0, 255).astype("u1"),
        (255 * (FIELD > 0)).astype("u1"),
        (9000 + 2000 * FIELD).clip(max=9999).astype("f4"),
        (-95 + 10 * FIELD).round().astype("i2"),
    ],
    ids=["zeros", "a saturated picture", "a mask", "a capped distance", "whole milligals"],
)
def test_a_real_value_stays(assembled, tmp_path, values):
    np.testing.assert_array_equal(assembled(raster(tmp_path / "survey.tif", values)).values[0], values)


def with_table(path, kind):
    with gdal.ExceptionMgr(), gdal.Open(str(path), gdal.GA_Update) as dataset:
        if kind == "colours":
            colours = gdal.ColorTable()
            colours.CreateColorRamp(0, (0, 0, 0), 255, (255, 0, 0))
            dataset.GetRasterBand(1).SetRasterColorTable(colours)
        else:
            table = gdal.RasterAttributeTable()
            table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
            table.CreateColumn(kind, gdal.GFT_String if kind == "names" else gdal.GFT_Real, gdal.GFU_Generic)
            table.SetRowCount(1)
            dataset.GetRasterBand(1).SetDefaultRAT(table)
    return path


@pytest.mark.parametrize("kind", ["colours", "names", "counts"])
def test_codes_with_a_table_are_classes_unless_the_user_says_not(assembled, tmp_path, kind):
    codes = np.array([10, 90, 20, 70], "u1")[np.digitize(FIELD, [-0.7, 0, 0.7])]
    geology = with_table(raster(tmp_path / "geology.tif", codes), kind)
    stack = assembled(geology, CELL_SIZE=330)
    assert stack.names == [f"geology={code}" for code in (10, 20, 70, 90)]
    assert set(np.unique(stack.values[np.isfinite(stack.values)])) == {0, 1}
    assert assembled(geology, CONTINUOUS=[geology]).names == ["geology"]


@pytest.mark.parametrize(("kind", "steps"), [("colours", 40), ("counts", 1.5)])
def test_a_rounded_measurement_with_a_table_stays_values(assembled, tmp_path, kind, steps):
    survey = with_table(raster(tmp_path / "survey.tif", (120 + steps * FIELD).clip(0, 250).astype("u1")), kind)
    assert assembled(survey).names == ["survey"]


def test_zero_is_outside_a_mask(assembled, tmp_path):
    survey, mask = raster(tmp_path / "a.tif", FIELD), raster(tmp_path / "mask.tif", (FIELD > 0).astype("u1"))
    np.testing.assert_array_equal(np.isnan(assembled(survey, GRID=mask).values[0]), FIELD <= 0)
    assert np.isfinite(assembled(survey, mask, GRID=mask).values).all()


def longitudes(path, west, north, size=100, cell=0.01):
    """Each cell holds its own longitude, from 0 to 360."""
    values = np.tile((west + cell * (np.arange(size) + 0.5)) % 360, (100, 1))
    return raster(path, values, cell, west, north, "EPSG:4326")


@pytest.mark.parametrize(
    ("west", "grid"),
    [
        (235, (250, WEST, NORTH, UTM)),
        (235, (0.005, -124.7, 55.05, "EPSG:4326")),
        (-125, (0.005, 235.3, 55.05, "EPSG:4326")),
        (179.5, (500, 690_000, 6_100_000, "EPSG:32660")),
    ],
)
def test_longitudes_may_count_either_way(assembled, tmp_path, west, grid):
    stack = assembled(longitudes(tmp_path / "a.tif", west, 55.5), GRID=raster(tmp_path / "g.tif", FIELD, *grid))
    true = transformed(np.column_stack([each.ravel() for each in stack.centres()]), grid[3], "EPSG:4326")[:, 0] % 360
    np.testing.assert_allclose(stack.values.ravel(), true, atol=1e-3)


def test_rasters_across_the_date_line_get_a_grid_of_their_own_size(assembled, tmp_path):
    degrees = longitudes(tmp_path / "degrees.tif", 179.5, -16.4)
    metres = raster(tmp_path / "utm.tif", FIELD, 1000, 790_000, 8_160_000, "EPSG:32760")
    for inputs in ((degrees, metres), (metres, degrees)):
        stack = assembled(*inputs, CRS="EPSG:4326")
        assert stack.values.shape[2] < 130
        assert np.isfinite(stack["utm"]).mean() > 0.25
        assert np.nanmax(stack["degrees"]) > 180.4


def test_a_geosoft_grid_has_the_crs_that_its_description_names(assembled, shared):
    assert assembled(shared / "geosoft" / "bhn_tmi_250m.grd").crs.GetAuthorityCode(None) == "20253"


def test_each_variable_of_a_netcdf_file_is_a_layer(assembled, tmp_path):
    both = raster(tmp_path / "both.tif", np.array([FIELD, -FIELD], "f4"))
    with gdal.ExceptionMgr():
        with gdal.Open(str(both), gdal.GA_Update) as dataset:
            for band, name in enumerate(("tmi", "gravity"), 1):
                dataset.GetRasterBand(band).SetMetadataItem("NETCDF_VARNAME", name)
        gdal.Translate(str(tmp_path / "survey.nc"), str(both)).Close()
    stack = assembled(tmp_path / "survey.nc")
    assert stack.names == stack.groups == ["survey_tmi1", "survey_gravity2"]  # as GDAL names them
    np.testing.assert_allclose(stack["survey_gravity2"], -FIELD, rtol=1e-6)


def test_a_grid_past_the_limit_is_refused_at_once(run, tmp_path):
    with gdal.GetDriverByName("VRT").Create(str(tmp_path / "huge.vrt"), 25_000, 25_000) as dataset:
        dataset.SetGeoTransform((WEST, 1, 0, NORTH, 0, -1))
        dataset.SetSpatialRef(reference(UTM))
    for name, given in (
        ("assemblestack", {"INPUTS": [raster(tmp_path / "a.tif", FIELD)]}),
        ("distancetofeatures", {"INPUT": points([[WEST, NORTH]])}),
    ):
        with pytest.raises(QgsProcessingException, match="625,000,000 cells, over the limit"):
            run(name, **given, GRID=tmp_path / "huge.vrt", OUTPUT=tmp_path / "o.tif")


def test_a_map_of_several_bands_needs_one_chosen(run, drilled, tmp_path):
    stack = raster(tmp_path / "stack.tif", np.array([-FIELD, FIELD]))
    deposits = points(centres_of(np.argwhere(FIELD > 1.8)))
    with pytest.raises(QgsProcessingException, match=r"has 2 bands.*Map prospectivity"):
        run("evaluatemap", PROSPECTIVITY=stack, OCCURRENCES=deposits)
    assert run("evaluatemap", PROSPECTIVITY=stack, OCCURRENCES=deposits, BAND=2)["AUC"] > 0.95
    with pytest.raises(QgsProcessingException, match="is a volume"):
        run("extracttargets", PROSPECTIVITY=drilled.volumes[0], OUTPUT="memory:")


def test_a_numeric_field_of_codes_is_classes(run, tmp_path):

    halves = [box(west, NORTH - 15_000, west + 7500, NORTH) for west in (WEST, WEST + 7500)]
    rocks = layer("Polygon", halves, fields="GEO_CODE:integer,age:integer", rows=[[10, 10], [70, 70]])
    given = {"INPUT": rocks, "FIELDS": ["GEO_CODE", "age"], "GRID": raster(tmp_path / "g.tif", FIELD)}
    assert Read(run("rasterizegeology", **given, OUTPUT=tmp_path / "o.tif")["OUTPUT"]).names == [
        *("GEO_CODE=10", "GEO_CODE=70", "age")
    ]


def test_a_models_steps_lend_their_names_to_its_layers(provider, tmp_path):
    model, source = QgsProcessingModelAlgorithm(), QgsProcessingModelChildParameterSource
    grid = str(raster(tmp_path / "grid.tif", FIELD))
    sites = tmp_path / "sites.geojson"
    place = transformed([[WEST + 5000, NORTH - 5000]], UTM, "EPSG:4326")[0].tolist()
    sites.write_text(f'{{"type": "Point", "coordinates": {place}}}')

    def step(algorithm, description, **given):
        child = QgsProcessingModelChildAlgorithm(algorithm)
        child.setDescription(description)
        for name, value in given.items():
            made = [source.fromChildOutput(each, "OUTPUT") for each in value] if isinstance(value, list) else None
            child.addParameterSources(name, made or [source.fromStaticValue(value)])
        return model.addChildAlgorithm(child)

    vectors = [step("native:centroids", name, INPUT=str(sites)) for name in ("Faults", "Dykes")]
    rasters = [step("geoselect:distancetofeatures", "Distance", INPUT=[each], GRID=grid) for each in vectors]
    rasters += [step(f"native:{name}", name.title(), INPUT=grid) for name in ("slope", "aspect")]
    step("geoselect:assemblestack", "Stack", INPUTS=rasters, OUTPUT=str(tmp_path / "stack.tif"))
    log = Log()
    assert model.run({}, QgsProcessingContext(), log)[1], log.textLog()
    stack = Read(tmp_path / "stack.tif")
    assert stack.names == stack.groups == ["distance to Faults", "distance to Dykes", "Slope", "Aspect"]
