"""Each filter against the field of a dipole, worked out directly."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException
from support import UTM, Log, Read, raster

CELL, SHAPE, DEPTH, HEIGHT = 50, (200, 240), 400, 300
ROWS, COLUMNS = np.indices(SHAPE)
EAST, NORTH = (COLUMNS - 120) * CELL, (100 - ROWS) * CELL
INNER = (slice(30, -30), slice(30, -30))
MISSING = (70 + 9 * np.sin(ROWS) > ROWS + COLUMNS) | (np.hypot(ROWS - 180, COLUMNS - 220) < 6)


def anomaly(inclination, declination, east=0.0, north=0.0, up=0.0):
    dip, azimuth = np.radians([inclination, declination])
    along = np.array([np.cos(dip) * np.sin(azimuth), np.cos(dip) * np.cos(azimuth), -np.sin(dip)])
    offsets = np.stack([EAST + east, NORTH + north, np.full(SHAPE, DEPTH + up)], -1)
    distances = np.linalg.norm(offsets, axis=-1)
    return 1e10 * (3 * (offsets @ along / distances) ** 2 - 1) / distances**3


def truths(*field):
    east, north, down = (
        anomaly(*field, **{axis: step}) - anomaly(*field, **{axis: -step})
        for axis, step in (("east", 0.5), ("north", 0.5), ("up", -0.5))
    )
    gradient, higher = np.hypot(east, north), anomaly(*field, up=HEIGHT)
    found = {"RTP": anomaly(90, 0), "1VD": down, "HG": gradient, "tilt": np.arctan2(down, gradient)}
    return found | {"AS": np.hypot(down, gradient), "UC": higher, "residual": anomaly(*field) - higher}


def errors(found, expected, level):
    """As shares of each layer's peak. Tilt has a meaning only where there is a signal."""
    strong = expected["AS"] > 0.01 * expected["AS"].max()
    shares = {}
    for values, (name, truth) in zip(found, expected.items(), strict=True):
        wrong = np.abs(values - level * (name in ("RTP", "UC")) - truth)
        shares[name] = np.nanmax(wrong[strong] if name == "tilt" else wrong[INNER]) / np.abs(truth).max()
    return shares


@pytest.mark.parametrize("field", [(60, 15), (-35, -20), (78, 100)])
@pytest.mark.parametrize("grid", ["metres", "degrees", "south first"])
def test_every_filter_is_within_three_per_cent_with_a_corner_missing(run, tmp_path, field, grid):
    values = np.where(MISSING, np.nan, anomaly(*field) + 55_000)
    path = raster(tmp_path / "tmi.tif", values[:: -1 if grid == "south first" else 1], CELL)
    if grid != "metres":
        with gdal.Open(str(path), gdal.GA_Update) as dataset:
            degrees = (20, CELL / 78_847, 0, 45.045, 0, -CELL / 111_132)
            dataset.SetGeoTransform(degrees if grid == "degrees" else (400_000, CELL, 0, 6_000_000, 0, CELL))
            dataset.SetProjection("EPSG:4326" if grid == "degrees" else UTM)
    given = {"INCLINATION": field[0], "DECLINATION": field[1], "HEIGHT": HEIGHT}
    found = Read(run("filterpotentialfield", INPUT=path, **given, OUTPUT=tmp_path / "o.tif")["OUTPUT"])
    layers = found.values[:, :: -1 if grid == "south first" else 1]
    assert found.names == [f"tmi_{name}" for name in truths(*field)]
    assert (np.isnan(layers) == MISSING).all()
    shares = errors(layers, truths(*field), 55_000)
    assert max(shares.values()) < 0.03, shares


def test_the_others_can_take_the_reduced_field(run, tmp_path):
    given = {"INPUT": raster(tmp_path / "tmi.tif", anomaly(40, 10), CELL), "INCLINATION": 40, "DECLINATION": 10}
    found = Read(run("filterpotentialfield", **given, HEIGHT=HEIGHT, AT_POLE=True, OUTPUT=tmp_path / "o.tif")["OUTPUT"])
    assert found.names[:2] == ["tmi_RTP", "tmi_RTP_1VD"]
    assert max(errors(found.values, truths(90, 0), 0).values()) < 0.03


def test_a_level_and_a_trend_do_not_ring_at_a_ragged_edge(run, tmp_path):
    path = raster(tmp_path / "tmi.tif", np.where(MISSING, np.nan, 55_000 + 0.03 * EAST - 0.04 * NORTH), CELL)
    found = Read(run("filterpotentialfield", INPUT=path, OUTPUT=tmp_path / "o.tif")["OUTPUT"])
    assert np.nanmax(np.abs(found["tmi_1VD"])) < 1e-6
    np.testing.assert_allclose(found["tmi_HG"][~MISSING], 0.05, rtol=3e-3)


@pytest.mark.parametrize("inclination", [0, 5, -12])
def test_reduction_near_the_equator_is_stable_and_centred(run, tmp_path, inclination):
    noisy = anomaly(inclination, 0) + np.random.default_rng(0).normal(0, 1, SHAPE)
    given = {"INPUT": raster(tmp_path / "tmi.tif", noisy, CELL), "INCLINATION": inclination, "DECLINATION": 0}
    (found,) = Read(
        run("filterpotentialfield", log := Log(), **given, FILTERS=[0], OUTPUT=tmp_path / "o.tif")["OUTPUT"]
    ).values
    assert "near the magnetic equator" in log
    assert np.unravel_index(found.argmax(), SHAPE) == pytest.approx((100, 120), abs=2)
    assert found[:40].std() < 0.03 * found.max()


def test_reduction_needs_the_inducing_field(run, tmp_path):
    with pytest.raises(QgsProcessingException, match="needs the survey's INCLINATION"):
        run("filterpotentialfield", INPUT=raster(tmp_path / "a.tif", EAST), FILTERS=[0], OUTPUT=tmp_path / "o.tif")
