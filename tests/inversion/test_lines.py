"""DC and IP along lines: the 2.5D physics, and sections and volumes on the map."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsVectorLayer
from support import Log, Read, layer

from geoselect_qgis import workflows
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.files.vectors import line_z, read_features
from geoselect_qgis.hosting.interpreter import engine_in
from geoselect_qgis.inversion.dcip import invert_voltages
from geoselect_qgis.inversion.domains import section_under
from geoselect_qgis.inversion.surveys import Survey, half_space, pseudo_depths
from geoselect_qgis.volumes.geotiff import read_volume
from geoselect_qgis.volumes.line_ends import ends_by_name, trace_of
from geoselect_qgis.volumes.lines import Trace, lines_among

STATIONS = 1000 + 25.0 * np.arange(21)
ARRAYS = np.array([(a + 1, a, a + 1 + n, a + 2 + n) for n in range(1, 7) for a in range(19 - n)])
BODY = np.array([1300, -45])  # station and elevation
UTM = "EPSG:32610"


def domain(arrays=ARRAYS, heights=0 * STATIONS):
    electrodes = np.column_stack([STATIONS, 0 * STATIONS, heights])
    made = section_under(Trace(), electrodes, arrays, len(arrays), electrodes, workflows.Meshing(), SILENT)
    made.forward.set_readings(arrays, made.correction)
    return made


def with_a_body(made):
    return (np.abs(made.centres[:, ::2] - BODY) < (37.5, 25)).all(1)


@pytest.fixture(scope="module")
def line():
    """DC and IP over a conductive, chargeable body. The IP is from two DC models."""
    made, random = domain(), np.random.default_rng(0)
    model = -np.log(np.where(with_a_body(made), 20, 200))
    plain = made.forward.predicted(model)
    ratios = 1000 * (1 - plain / made.forward.predicted(model + np.log(1 - np.where(with_a_body(made), 0.08, 0.004))))
    pairs = ((plain, 0.03 * np.abs(plain), "V/A"), (ratios, 0.3 + 0 * ratios, "mV/V"))
    return [Survey("line", made.electrodes[ARRAYS], random.normal(v, e), e, unit) for v, e, unit in pairs]


def written(path, survey):
    np.savetxt(path, np.column_stack([survey.places[..., 0], survey.values, survey.errors]), "%.9g")
    return path


def lowest(volume):
    return volume.mesh.centres(np.array([np.nanargmin(volume.values)]))[0]


def test_two_layers_give_their_series_of_images_for_dipoles_and_poles():
    arrays = np.vstack([ARRAYS, [(0, 0, n, n) for n in range(1, 21)], [(0, 3 * n, n, 2 * n) for n in range(1, 7)]])
    made = domain(arrays)
    thickness = -made.mesh.z[8]
    places, images = made.electrodes[arrays], np.arange(1, 400)

    def potential(first, second):
        apart = np.abs(places[:, first, 0] - places[:, second, 0])
        series = 0.6**images / np.hypot(apart[:, None], 2 * images * thickness)
        return 50 / (2 * np.pi) * (1 / apart + 2 * series.sum(1))

    is_dipole = arrays[:, 0] != arrays[:, 1]
    expected = potential(0, 2) + is_dipole * (potential(1, 3) - potential(0, 3) - potential(1, 2))
    found = made.forward.predicted(-np.log(np.where(made.centres[:, 2] > -thickness, 50, 200)))
    assert found == pytest.approx(expected, rel=0.015)


@pytest.mark.filterwarnings("ignore")  # of its own solver
def test_a_bodys_voltages_are_simpegs():
    import discretize
    from simpeg.electromagnetics.static import resistivity

    made = domain()
    conductivity = np.where(with_a_body(made), 1 / 20, 1 / 200)
    mesh = discretize.TensorMesh([np.diff(made.mesh.x), -np.diff(made.mesh.z)[::-1]], [made.mesh.x[0], made.mesh.z[-1]])
    rows = made.electrodes[ARRAYS[::5]][..., ::2]
    sources = [resistivity.sources.Dipole([resistivity.receivers.Dipole(m, n)], a, b) for a, b, m, n in rows]

    def simpeg(sigma):
        return resistivity.Simulation2DNodal(mesh, survey=resistivity.Survey(sources), sigma=sigma).dpred()

    expected = simpeg(conductivity) / simpeg(np.ones(mesh.n_cells)) * half_space(made.electrodes[ARRAYS[::5]])
    assert made.forward.predicted(np.log(conductivity))[::5] == pytest.approx(expected, rel=0.03)


def test_a_steep_slope_is_a_tilted_half_space_and_the_jacobian_matches_a_nudge():
    made = domain(heights=0.6 * STATIONS)
    middle = ((ARRAYS >= 5) & (ARRAYS <= 15)).all(1)  # the slope ends where the line does
    model = np.zeros(len(made.centres))
    assert made.forward.predicted(model)[middle] == pytest.approx(half_space(made.electrodes[ARRAYS])[middle], rel=0.03)
    random = np.random.default_rng(0)
    model, nudge = random.normal(0, 0.5, len(model)), random.normal(0, 1e-4, len(model))
    change = made.forward.predicted(model + nudge) - made.forward.predicted(model - nudge)
    assert change == pytest.approx(2 * made.forward.jacobian(model) @ nudge, rel=1e-3, abs=1e-11)


def test_a_jacobian_is_kept_until_the_model_or_the_readings_change():
    forward = (made := domain()).forward
    model = np.random.default_rng(0).normal(0, 0.5, len(made.centres))
    first = forward.jacobian(model)
    assert forward.jacobian(model.copy()) is first
    forward.set_readings(ARRAYS[:5], 2 * made.correction[:5])
    assert np.allclose(forward.jacobian(model), 2 * first[:5], rtol=1e-4, atol=1e-12)
    uniform = forward.jacobian(0 * model)
    assert np.allclose(forward.jacobian(0 * model + np.log(4)), uniform / 4, rtol=1e-4, atol=1e-12)


def test_depths_of_investigation_are_edwards():
    stations = np.array([(0, 3, 1, 2), (1, 0, 2, 3), (1, 0, 7, 8), (0, 0, 1, 1)])
    assert pseudo_depths(stations[..., None] * np.array([1.0, 0, 0])) == pytest.approx(
        [0.519, 0.416, 1.730, 0.866], abs=2e-3
    )


@pytest.mark.parametrize("azimuth", [0, 37, 90, 200, 315])
def test_a_placed_line_has_its_body_at_the_right_place_on_the_map(run, line, tmp_path, azimuth):
    heading, start = np.array([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))]), np.array([5e5, 6e6])
    ends = [*start.tolist(), *(start + 500 * heading).tolist()]
    placing = {"ENDS": ends, "CRS": UTM}
    if azimuth == 37:
        placing = {"LINES": layer("LineString", ["LINESTRING ({} {}, {} {})".format(*ends)], UTM)}
    found = run("invertdcip", DC=written(tmp_path / "a.obs", line[0]), **placing, RESISTIVITY=tmp_path / "r.tif")
    volume = read_volume(found["RESISTIVITY"])
    assert "UTM zone 10N" in volume.crs
    assert np.linalg.norm(lowest(volume) - [*(start + 300 * heading), BODY[1]]) < 35
    rock = ~np.isnan(volume.values).all(0).ravel()
    assert Trace(tuple(start), tuple(heading)).offsets(volume.mesh.columns()[rock]).max() <= 25


def test_a_line_gives_a_section_a_report_and_readings_that_can_be_inverted_again(run, line, tmp_path):
    dc = replace(line[0], values=line[0].values * np.where(np.arange(len(ARRAYS)) == 40, 6, 1))
    given = {"DC": written(tmp_path / "dc.obs", dc), "IP": written(tmp_path / "ip.obs", line[1].of(np.arange(3, 93)))}
    names = {"RESISTIVITY": "r.tif", "SECTION": "s.tif", "PREDICTED": "p.gpkg", "REPORT": "r.html"}
    found = run("invertdcip", **given, **{key: tmp_path / name for key, name in names.items()})
    section = Read(found["SECTION"])
    level, column = np.unravel_index(np.nanargmax(section.values[1]), section.values[1].shape)
    west, width, _, top, _, height = section.transform
    assert section.names == ["Resistivity", "Chargeability", "Sensitivity"]
    assert np.abs((west + width * column, top + height * level) - BODY).max() < 25
    assert np.abs(lowest(read_volume(found["RESISTIVITY"]))[::2] - BODY).max() < 25
    assert (found["TARGET_REACHED"], found["WILD_READINGS"]) == (True, 1)
    assert Path(found["REPORT"]).read_text("utf-8").count("Pseudosections of the line from 1000, 0 to 1500, 0") >= 2
    points = read_features(found["PREDICTED"]).columns
    assert (points["wild"].index(1), points["ip"][:4]) == (40, [None, None, None, pytest.approx(line[1].values[3])])
    loaded = QgsVectorLayer(found["PREDICTED"])
    loaded.setSubsetString('abs("misfit") < 5')
    again = run("invertdcip", LAYER=loaded, RESISTIVITY=tmp_path / "again.tif", CHARGEABILITY=tmp_path / "c.tif")
    assert again["WILD_READINGS"] == 0
    for name in ("RESISTIVITY", "CHARGEABILITY"):
        assert np.nanmax(np.abs(np.log((Read(again[name]).values + 5) / (Read(found[name]).values + 5)))) < 0.2


def test_spoiled_voltages_give_the_honest_model_and_a_compact_one_is_nearer_the_truth(line):
    def inverted(survey, **control):
        settings = workflows.ElectricalSettings(dc_control=workflows.Control(**control))
        result = invert_voltages(survey, None, None, settings, SILENT, trace=Trace())[0]
        return result, -np.log(result.section.model.values).ravel()

    _, honest = inverted(line[0])
    wild = np.where(np.isin(np.arange(len(ARRAYS)), (7, 60)), 4, 1)
    result, model = inverted(replace(line[0], values=line[0].values * wild, errors=line[0].errors / 5))
    known = ~np.isnan(honest)
    assert np.corrcoef(honest[known], model[known])[0, 1] > 0.9
    assert 2.5 < result.error_factor < 7
    made = domain()
    truth = made.gridded(-np.log(np.where(with_a_body(made), 20, 200))).values.ravel()
    assert np.nanstd(inverted(line[0], compact=True)[1] - truth) < 0.9 * np.nanstd(honest - truth)
    assert np.exp(-np.nanmax(inverted(line[0], lower=60)[1])) == pytest.approx(60, rel=0.01)


def test_a_line_is_inverted_alike_in_another_interpreter(line):
    def section():
        settings = workflows.ElectricalSettings(iterations=1)
        return invert_voltages(line[0], None, None, settings, SILENT, trace=Trace())[0].section.model.values

    with engine_in(sys.executable):
        hosted = section()
    assert hosted == pytest.approx(section(), rel=1e-3, nan_ok=True)


def test_a_profile_lifts_the_section_and_feet_do_not_change_the_ohm_metres(run, line, tmp_path):
    (tmp_path / "topo.dat").write_text("3 350\n900 350\n1250 350\n1600 350\n")
    given = {"DC": written(tmp_path / "a.obs", line[0]), "TOPOGRAPHY": tmp_path / "topo.dat", "REFERENCE": 200}
    metric = read_volume(run("invertdcip", **given, RESISTIVITY=tmp_path / "m.tif")["RESISTIVITY"])
    placing = {"ENDS": [6e6, 2e6, 6e6 + 500 / 0.3048006, 2e6], "CRS": "EPSG:2227"}
    in_feet = read_volume(run("invertdcip", **given, **placing, RESISTIVITY=tmp_path / "f.tif")["RESISTIVITY"])
    assert (metric.mesh.z[0], in_feet.mesh.z[0]) == pytest.approx((350, 350 / 0.3048006))
    assert np.nanmin(in_feet.values) == pytest.approx(np.nanmin(metric.values), rel=0.02)


def test_several_lines_are_inverted_together_in_3d(run, line, tmp_path):
    files = [written(tmp_path / f"L{north}_pot.obs", line[0]) for north in (100, 150, 200)]
    ends = [cell for north in (200, 100, 150) for cell in (f"{north}N", 0, north, 500, north)]
    given = {"DC": files[0], "OTHER_DC": files[1:], "CELL_SIZE": 25, "RESISTIVITY": tmp_path / "r.tif"}
    found = run("invertdcip", log := Log(), **given, ENDS=ends, SECTION=tmp_path / "s.tif", MAX_ITERATIONS=3)
    volume = read_volume(found["RESISTIVITY"])
    assert "inverted in 3D" in log
    assert "SECTION" not in found
    assert not np.isnan(volume.values).any()
    assert np.abs(lowest(volume)[::2] - (300, BODY[1])).max() < 30
    with pytest.raises(QgsProcessingException, match="Give the ends of the line 'L150_pot"):
        run("invertdcip", **given, ENDS=ends[:10])
    with pytest.raises(QgsProcessingException, match="1,640 apart, and the line is 500 long"):
        run("invertdcip", DC=files[0], ENDS=[0, 0, 1640, 0], RESISTIVITY=tmp_path / "r.tif")


def test_drawn_lines_go_by_their_names_and_not_by_their_row_numbers():
    shapes = [line_z(np.array([(0, north, 0), (500, north, 0)])) for north in (200, 100)]
    drawn = workflows.Features("lines", shapes, UTM, {"fid": [1, 2], "name": ["L2", "L1"], "number": [2, 1]})
    ends, _ = ends_by_name(drawn, "", SILENT)
    assert trace_of("line1.dat", STATIONS, ends, False, SILENT).at(STATIONS[:1]).tolist() == [[0, 100]]


def test_a_crooked_line_is_one_line_and_two_close_ones_are_not():
    crooked = np.column_stack([STATIONS, np.random.default_rng(0).uniform(-3, 3, len(STATIONS))])
    pair = np.vstack([Trace((0, north)).at(STATIONS) for north in (0, 10)])
    assert [Trace.through(each).holds(each) for each in (crooked, pair)] == [True, False]


def test_crossing_lines_are_told_apart():
    traces = [Trace(), Trace((0, 60)), Trace((1250, -1250), (0, 1)), Trace((500, -900), (0.6, 0.8))]
    plan = np.vstack([trace.at(STATIONS[ARRAYS]) for trace in traces])
    found = lines_among(np.pad(plan, [(0, 0), (0, 0), (0, 1)]), 25)
    assert [rows.tolist() for _, rows in found] == np.arange(len(plan)).reshape(4, -1).tolist()


def test_a_ubc_2d_model_is_imported_along_its_line_under_its_topography(run, tmp_path):
    (tmp_path / "mesh.dat").write_text("3\n-100 0 1\n 40 4\n 140 1\n\n2\n0 20 2\n 60 1\n")
    (tmp_path / "a.con").write_text("6 3\n1e-10 1e-10 3 4\n5 6\n7 8 9 10 11 12\n13 14 15 16 17 18\n")
    (tmp_path / "topo.dat").write_text("3 500\n0 490\n12 500\n40 500\n")
    given = {"MODEL": tmp_path / "a.con", "MESH": tmp_path / "mesh.dat", "TOPOGRAPHY": tmp_path / "topo.dat"}
    found = run("importvolume", **given, ENDS=[5e5, 6e6, 5e5, 6e6 - 40], CRS=UTM, OUTPUT=tmp_path / "v.tif")
    volume = read_volume(found["OUTPUT"])
    assert volume.mesh.z.tolist() == [500, 490, 480, 440]
    assert np.nan_to_num(volume.values[:, :, 1]).tolist() == [[0, 3, 4, 5], [8, 9, 10, 11], [14, 15, 16, 17]]


@pytest.mark.parametrize("with_its_mesh", [False, True])
def test_centurys_line_is_like_its_publishers_section(shared, tmp_path, with_its_mesh):
    folder = shared / "century_2d"
    workflows.import_volume(folder / "DCMODA.CON", tmp_path / "published.tif", mesh=folder / "468MESH.DAT")
    setting = workflows.Setting(folder / "468MESH.DAT" if with_its_mesh else None)
    ip = {"ip": folder / "46800IP.OBS", "chargeability": tmp_path / "c.tif"}
    dc, ip = workflows.invert_dc_ip(folder / "46800POT.OBS", tmp_path / "r.tif", setting, **ip)
    published = read_volume(tmp_path / "published.tif")
    pair = np.log([1 / dc.volume.onto(published.mesh).values.ravel(), published.values.ravel()])
    assert (dc.reached, ip.reached) == (True, True)
    assert np.corrcoef(pair[:, ~np.isnan(pair).any(0)])[0, 1] > 0.7
