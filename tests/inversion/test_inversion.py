from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from qgis.core import QgsProcessingException
from support import Log, Read, layer, raster

from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.inversion.potentials import Potentials
from geoselect_qgis.inversion.prisms import magnetic_matrix
from geoselect_qgis.inversion.surveys import InducingField, half_space, thinned
from geoselect_qgis.inversion.ubc_files import read_ubc_anomalies, read_ubc_electrical
from geoselect_qgis.synthetic.deposits import FIELD, electrical_readings, magnetic_readings
from geoselect_qgis.synthetic.writing import write_electrical, write_magnetic
from geoselect_qgis.volumes.geotiff import read_volume, write_volume
from geoselect_qgis.volumes.mesh import Mesh, Volume

MESH = Mesh(np.arange(100.0, -151, -25), np.arange(2400.0, 1999, -25), np.arange(1000.0, 1501, 25))
CENTRE, SIDE = np.array([1300, 2150, 25]), 100
BLOCK = (np.abs(MESH.centres(np.arange(MESH.cells)) - CENTRE) < SIDE / 2).all(1).reshape(MESH.shape)
COARSE = {"CELL_SIZE": 40, "HEIGHT": 20}
INDUCING = {"INCLINATION": FIELD.inclination, "DECLINATION": FIELD.declination, "STRENGTH": FIELD.strength}


def block(inside, outside):
    return Volume("block", MESH, np.where(BLOCK, inside, outside).astype(np.float32))


def centre_of(volume, strengths):
    """Of the cells that have at least half of the greatest strength."""
    cells = np.flatnonzero(strengths >= np.nanmax(strengths) / 2)
    return np.average(volume.mesh.centres(cells), 0, strengths.ravel()[cells])


@pytest.fixture(scope="module")
def surveys(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("surveys"), np.random.default_rng(0)
    magnetic = magnetic_readings(block(0.05, 0), 35, 20, random)
    dc, ip = electrical_readings(block(40, 200), block(100, 5), 50, 100, random)
    files = {"dc": write_electrical(folder / "dc.obs", dc), "ip": write_electrical(folder / "ip.obs", ip)}
    return SimpleNamespace(magnetic=magnetic, obs=write_magnetic(folder / "a.mag", magnetic), **files)


@pytest.mark.parametrize("field", [InducingField(60, 25, 50_000), InducingField(-35, -70, 30_000, (10, 120))])
def test_a_small_cube_has_the_field_of_a_dipole(field):
    def unit(inclination, declination):
        dip, azimuth = np.radians([inclination, declination])
        return np.array([np.cos(dip) * np.sin(azimuth), np.cos(dip) * np.cos(azimuth), -np.sin(dip)])

    cube, places = (
        np.zeros(MESH.shape, bool),
        np.random.default_rng(0).uniform((900, 1900, 200), (1600, 2500, 300), (40, 3)),
    )
    cube[3, 2, 15] = True
    offsets, along = places - (1387.5, 2337.5, 12.5), unit(field.inclination, field.declination)
    distances = np.linalg.norm(offsets, axis=1, keepdims=True)
    dipole = (
        field.strength
        * 25**3
        / (4 * np.pi)
        * (3 * (offsets @ along)[:, None] * offsets / distances**2 - along)
        / distances**3
    )
    expected = dipole @ (unit(*field.projection) if field.projection else along)
    assert magnetic_matrix(MESH, cube, places, field, SILENT)[:, 0] == pytest.approx(
        expected, abs=1e-3 * np.ptp(expected)
    )


def test_voltages_match_a_half_space_and_their_jacobian_matches_a_nudge():
    pad = 25 * (1.6 ** np.arange(1, 7)).cumsum()
    across = np.r_[-pad[::-1], np.arange(0.0, 401, 25), 400 + pad]
    mesh, electrodes = (
        Mesh(np.r_[0, -12.5, -25, -25 - pad], across[::-1], across),
        np.array([(x, 200.0, 0) for x in range(0, 401, 100)]),
    )
    arrays = np.array([(0, 0, 1, 1), (0, 0, 2, 3), (0, 1, 2, 3), (0, 3, 1, 2), (1, 0, 4, 4)])
    physics, model = (
        Potentials(mesh, np.ones(mesh.shape, bool), electrodes, arrays, SILENT),
        np.full(mesh.cells, -np.log(50)),
    )
    voltages, jacobian = physics.predicted(model), physics.jacobian(model)
    assert voltages[0] == pytest.approx(50 / (2 * np.pi * 100), rel=0.05)
    assert voltages == pytest.approx(50 * half_space(electrodes[arrays], 0), rel=0.06)
    nudge = 1e-4 * np.random.default_rng(0).normal(size=mesh.cells)
    assert physics.predicted(model + nudge) - physics.predicted(model - nudge) == pytest.approx(
        2 * jacobian @ nudge, rel=1e-3
    )


def test_a_magnetic_block_is_found_in_silence(run, surveys, tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = run(
        "invertmagnetics",
        OBSERVATIONS=surveys.obs,
        **COARSE,
        OUTPUT="out/s.tif",
        SENSITIVITY="out/k.tif",
        REPORT="out/r.html",
    )
    volume, seen = read_volume(found["OUTPUT"]), Read(found["SENSITIVITY"]).values
    assert 0.9 <= found["MISFIT"] <= 1.05
    assert np.abs(centre_of(volume, volume.values) - CENTRE).max() < 25
    assert np.nanmin(volume.values) >= 0
    moment = np.nansum(volume.values * -np.diff(volume.mesh.z)[:, None, None]) * 40**2
    assert moment == pytest.approx(0.05 * SIDE**3, rel=0.3)
    assert (np.diff(np.median(seen, (1, 2))) < 0).all()
    assert "reached its target" in Path(found["REPORT"]).read_text("utf-8")
    assert capfd.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_a_guide_brings_the_block_nearer_the_truth(run, surveys, tmp_path):
    write_volume(tmp_path / "guide.tif", block(-7, 3))
    errors = []
    for guide in (None, tmp_path / "guide.tif"):
        found = run("invertmagnetics", OBSERVATIONS=surveys.obs, **COARSE, GUIDE=guide, OUTPUT=tmp_path / "s.tif")
        volume = read_volume(found["OUTPUT"])
        errors.append(np.nanmean(np.square(volume.values - block(0.05, 0).onto(volume.mesh).values)))
        assert found["TARGET_REACHED"]
    assert errors[1] < 0.8 * errors[0]


@pytest.mark.parametrize("kind", ["points", "table", "grid"])
def test_other_sources_with_a_regional_trend_find_the_same_block(run, surveys, tmp_path, kind):
    (x, y, z), log = surveys.magnetic.places.T, Log()
    total = surveys.magnetic.values + FIELD.strength + 0.2 * (x - 1000)
    source = tmp_path / "a.csv"
    np.savetxt(
        source, np.column_stack([x, y, z, total]), delimiter=";", header="Line data\nX;Y;Elevation;TMI", comments=""
    )
    if kind == "points":
        shapes = [f"POINT Z({a} {b} {c})" for a, b, c in surveys.magnetic.places]
        source = layer("PointZ", shapes, fields="tmi:double", rows=total[:, None].tolist())
    elif kind == "grid":
        source = raster(tmp_path / "a.tif", total.reshape(len(set(y)), -1)[::-1], 35, x.min() - 17.5, y.max() + 17.5)
    found = run("invertmagnetics", log, OBSERVATIONS=source, **COARSE, **INDUCING, TREND=2, OUTPUT=tmp_path / "s.tif")
    volume = read_volume(found["OUTPUT"])
    assert np.abs(centre_of(volume, volume.values) - CENTRE + (0, 0, 100 * (kind == "grid"))).max() < 30
    assert "given an error of 2 % plus" in log


def test_a_mesh_with_no_padding_is_given_some_so_that_a_source_beyond_it_is_fitted(run, surveys, tmp_path):
    survey = surveys.magnetic.of(np.flatnonzero(surveys.magnetic.places[:, 0] < 1260))
    (tmp_path / "core.msh").write_text("7 13 6\n960 1960 100\n7*40\n13*40\n6*30")
    found = run(
        "invertmagnetics",
        OBSERVATIONS=write_magnetic(tmp_path / "a.mag", survey),
        MESH=tmp_path / "core.msh",
        OUTPUT=tmp_path / "s.tif",
    )
    volume = read_volume(found["OUTPUT"])
    assert found["TARGET_REACHED"]
    assert (volume.mesh.shape, volume.mesh.x[0], volume.mesh.z[-1]) == ((6, 13, 7), 960, -80)


def test_thinning_keeps_every_flight_line():
    along, lines = np.meshgrid(np.arange(0.0, 5000, 5), np.arange(0.0, 2000, 200))
    kept = thinned(np.column_stack([along.ravel(), lines.ravel(), 0 * along.ravel()]), 100)
    assert np.unique(lines.ravel()[kept], return_counts=True)[1].tolist() == [51] * 10


def test_a_conductive_chargeable_block_is_found_in_silence(run, surveys, tmp_path, capfd):
    outputs = {"RESISTIVITY": tmp_path / "r.tif", "CHARGEABILITY": tmp_path / "c.tif", "REPORT": tmp_path / "r.html"}
    found = run("invertdcip", DC=surveys.dc, IP=surveys.ip, **outputs)
    resistivity, charge = read_volume(found["RESISTIVITY"]), read_volume(found["CHARGEABILITY"])
    assert max(found["MISFIT"], found["IP_MISFIT"]) <= 1.05
    assert np.abs(centre_of(resistivity, np.log(200 / resistivity.values)) - CENTRE).max() < 35
    assert np.abs(centre_of(charge, charge.values) - CENTRE).max() < 35
    assert np.nanmedian(resistivity.values) == pytest.approx(200, rel=0.15)
    assert 20 < np.nanmin(resistivity.values) < 100
    assert 30 < np.nanmax(charge.values) < 150
    assert capfd.readouterr() == ("", "")


def test_an_inversion_that_stops_short_says_so_and_one_that_is_cancelled_writes_nothing(run, surveys, tmp_path):
    given, log = {"OBSERVATIONS": surveys.obs, **COARSE, "OUTPUT": tmp_path / "s.tif"}, Log()
    log.progressChanged.connect(lambda done: done > 55 and log.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("invertmagnetics", log, **given)
    assert not list(tmp_path.iterdir())
    assert not run("invertmagnetics", **given, MAX_ITERATIONS=1, REPORT=tmp_path / "r.html")["TARGET_REACHED"]
    assert "did not reach its target" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("cell", [0.001, 2])
def test_a_job_that_cannot_fit_names_a_cell_size_that_can(run, surveys, tmp_path, cell):
    given = {"OBSERVATIONS": surveys.obs, "HEIGHT": 20, "MAX_MEMORY": 0.43, "OUTPUT": tmp_path / "s.tif"}
    with pytest.raises(QgsProcessingException, match=r"A CELL_SIZE of \S+ would fit") as refusal:
        run("invertmagnetics", **given, CELL_SIZE=cell)
    assert run("invertmagnetics", **given, CELL_SIZE=float(str(refusal.value).split()[-3]))["MEMORY_GB"] <= 0.43


def test_bad_readings_get_a_sentence(run, surveys, tmp_path):
    def fails(message, algorithm, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        output = {"OUTPUT" if algorithm == "invertmagnetics" else "RESISTIVITY": tmp_path / "out.tif"}
        with pytest.raises(QgsProcessingException, match=message):
            run(algorithm, **{name: tmp_path / name for name in files}, **output)
        assert not (tmp_path / "out.tif").exists()

    magnetic, dc, ip = (path.read_text().splitlines(keepends=True) for path in (surveys.obs, surveys.dc, surveys.ip))
    fails("gives no inducing field", "invertmagnetics", OBSERVATIONS="".join(magnetic[2:]))
    fails("not the Earth's inducing field", "invertmagnetics", OBSERVATIONS="".join(["70 10 55\n", *magnetic[1:]]))
    fails(r"declares \d+ readings, and has", "invertmagnetics", OBSERVATIONS="".join(magnetic[:-1]))
    fails("line 1: a source's count of receivers disagrees", "invertdcip", DC="".join(dc[:2] + dc[3:]))
    fails("count of receivers disagrees", "invertdcip", DC="".join(dc[:2] + dc[1:]))
    fails(
        "electrodes lie outside the mesh",
        "invertdcip",
        DC="".join(dc),
        MESH="4 4 4\n1000 2000 100\n4*50\n4*50\n4*50",
    )
    fails("not of the same survey", "invertdcip", DC="".join(dc), IP="".join(ip).replace(" 2", " 3"))


def test_the_surface_layout_with_poles_and_no_errors(tmp_path):
    rows = "".join(f"{x} 5 {x} 5 {1 / x:.4E}\n".replace("E", "D") for x in range(10, 70, 10))
    (tmp_path / "a.dat").write_text(f"! surface\nIPTYPE=2\n\n0 5 0 5 6\n{rows}")
    survey, secondary = read_ubc_electrical(tmp_path / "a.dat")
    assert secondary.all()
    assert survey.places[1, :, :2].tolist() == [[0, 5], [0, 5], [20, 5], [20, 5]]
    assert survey.values[1] == 0.05
    assert np.isnan(survey.errors).all()


def test_the_public_surveys_are_read_as_they_are(shared):
    survey, field = read_ubc_anomalies(shared / "mt_milligan/obs.mag")
    assert (len(survey.values), field) == (2009, InducingField(75, 25.73, 58193))
    assert [len(read_ubc_electrical(shared / f"century/{kind}3d.dat")[0].values) for kind in ("dc", "ip")] == [942, 937]
