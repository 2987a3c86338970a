import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsRasterLayer
from scipy import ndimage
from scipy.spatial import KDTree
from sklearn.metrics import balanced_accuracy_score, r2_score
from support import Log, Read, layer, raster

from geoselect_qgis.core.progress import Progress
from geoselect_qgis.drillholes.spectral.formats import read_feature_set, read_volume_model
from geoselect_qgis.drillholes.spectral.prediction import predict_cells
from geoselect_qgis.synthetic.deposits import ROCKS
from geoselect_qgis.volumes.geotiff import write_volume
from geoselect_qgis.volumes.mesh import Mesh, Volume, middles


def samples(places, holes, values, kind="double"):
    shapes = [f"POINT Z({x} {y} {z})" for x, y, z in places]
    rows = list(zip(map(str, holes), np.asarray(values).tolist(), strict=True))
    return layer("PointZ", shapes, name="samples", fields=f"HoleID:string,value:{kind}", rows=rows)


def predicted(run, drilled, model, folder, **more):
    outputs = {"PREDICTION": folder / "p.tif", "UNCERTAINTY": folder / "u.tif"}
    run("predictvolume", FEATURES=drilled.features, MODEL=model, **outputs, **more)
    return [Read(path).values for path in outputs.values()]


@pytest.fixture(scope="module")
def gold(run, drilled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gold")
    outputs = {"MODEL": folder / "m.gsmodel", "SELECTION": folder / "s.json", "REPORT": folder / "r.html"}
    return run("searchspectral", **drilled.given, FIELD="Au_gpt", **outputs)


def test_grades_hold_between_the_holes_and_their_uncertainty_is_their_error(run, drilled, gold, tmp_path):
    (grade, spread), truth = predicted(run, drilled, gold["MODEL"], tmp_path), drilled.deposit.grade
    rock = ~np.isnan(truth)
    assert (np.isnan(grade) == ~rock).all()
    assert r2_score(truth[rock], grade[rock]) == pytest.approx(gold["HOLDOUT_SCORE"], abs=0.15)
    assert gold["HOLDOUT_SCORE"] > max(0.6, gold["HOLDOUT_SCORE_KRIGING"], gold["HOLDOUT_SCORE_FOREST"] - 0.02)
    assert 0.85 < np.mean(np.abs(grade - truth)[rock] < 2 * spread[rock]) < 0.995
    assert json.loads(Path(gold["SELECTION"]).read_text("utf-8"))["holdout_score"] == gold["HOLDOUT_SCORE"]
    assert "geoselect:searchspectral" in Path(gold["REPORT"]).read_text("utf-8")


def test_a_grade_that_the_volumes_half_explain_honours_the_holes(run, drilled, tmp_path):
    deposit = drilled.deposit
    unseen = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=deposit.mesh.shape), 3).ravel()
    truth = deposit.grade.ravel() + np.nanstd(deposit.grade) * (4 + unseen / unseen.std())
    cells = deposit.mesh.cells_at(deposit.places)
    given = drilled.given | {"SAMPLES": samples(deposit.places, deposit.holes, truth[cells]), "FIELD": "value"}
    model = run("searchspectral", **given, MODEL=tmp_path / "m.gsmodel")["MODEL"]
    grade, spread = (each.ravel() for each in predicted(run, drilled, model, tmp_path))
    assert r2_score(truth[cells], grade[cells]) > 0.95
    far = KDTree(deposit.places).query(deposit.mesh.centres(np.arange(len(grade))))[0] > 80
    assert np.nanmean(spread[far]) > 2 * spread[cells].mean()


def test_holes_are_not_applied_to_other_ground_with_the_same_coordinates(drilled, gold):
    model, source, events = read_volume_model(gold["MODEL"]), read_feature_set(drilled.features), []
    elsewhere = replace(source, values=source.values[..., ::-1, ::-1])
    spread = predict_cells(model, elsewhere, False, Progress(lambda event: not events.append(event)))[1].ravel()
    assert any("holes are not used" in str(event) for event in events)
    assert np.nanmean(spread[source.mesh.cells_at(drilled.deposit.places)]) > 0.8 * np.nanmean(spread)


def test_uncertainty_grows_where_the_properties_are_unlike_any_drilled(gold):
    residuals = read_volume_model(gold["MODEL"]).residuals
    drilled = residuals.drilled.properties
    properties = np.array([drilled[0], drilled.max(0) + 3 * drilled.std(0)])
    familiar, strange = residuals.predict(None, properties, np.ones((2, 1)), np.zeros((2, 1)))[1]
    assert strange > 2 * familiar


def test_rock_types_keep_their_names_and_have_probabilities(run, drilled, tmp_path):
    # A network's cost grows quickly with its inputs when it has several targets, so the search gets few features.
    few = run("spectralfeatures", INPUTS=drilled.volumes, SCALES=1, COMPONENTS=1, OUTPUT=tmp_path / "f.gsfeatures")
    given = drilled.given | {"FEATURES": few["OUTPUT"], "POPULATION": 4, "GENERATIONS": 1}
    found = run("searchspectral", **given, FIELD="Rock", MODEL=tmp_path / "m.gsmodel", REPORT=tmp_path / "r.html")
    codes, doubt = predicted(run, drilled, found["MODEL"], tmp_path, PROBABILITIES=tmp_path / "each")
    rock = ~np.isnan(drilled.deposit.rock)
    assert balanced_accuracy_score(drilled.deposit.rock[rock], codes[rock]) > found["HOLDOUT_SCORE_LOW"] > 0.55
    chances = np.array([Read(path).values[rock] for path in sorted((tmp_path / "each").glob("*.tif"))])
    assert chances.sum(0) == pytest.approx(1, abs=1e-5)
    assert chances.max(0) == pytest.approx(1 - doubt[rock], abs=1e-5)
    for suffix in ("csv", "geoh5"):
        run("exportvolume", INPUT=tmp_path / "p.tif", OUTPUT=tmp_path / f"p.{suffix}")
        back = run("importvolume", MODEL=tmp_path / f"p.{suffix}", OUTPUT=tmp_path / "back.tif")["OUTPUT"]
        assert np.array_equal(Read(back).values, codes, equal_nan=True)
        styled = QgsRasterLayer(back)
        assert {each.value: each.label for each in styled.renderer().classes()} == ROCKS


def test_grades_unrelated_to_the_volumes_show_no_skill_unless_holes_are_split(run, drilled, tmp_path):
    deposit, log = drilled.deposit, Log()
    own_level = np.random.default_rng(0).normal(size=deposit.holes.max() + 1)[deposit.holes]
    given = drilled.given | {"SAMPLES": samples(deposit.places, deposit.holes, own_level), "FIELD": "value"}
    honest = run("searchspectral", log, **given, MODEL=tmp_path / "m.gsmodel")
    assert honest["HOLDOUT_SCORE"] < 0.05
    assert "cannot be told from a guess" in log
    leaky = run("searchspectral", log, **given, SPLIT=1, RECIPE=1, MODEL=tmp_path / "m.gsmodel")
    assert leaky["HOLDOUT_SCORE_NEAREST"] > 0.8
    assert "flatters the model" in log
    assert run("searchspectral", **given, SPLIT=1, MODEL=tmp_path / "m.gsmodel")["HOLDOUT_SCORE_KRIGING"] > 0.8


def test_a_cancelled_search_resumes_to_the_same_result(run, drilled, gold, tmp_path):
    given, log = drilled.given | {"FIELD": "Au_gpt", "MODEL": tmp_path / "m.gsmodel", "JOURNAL": tmp_path / "j"}, Log()
    log.progressChanged.connect(lambda done: done > 50 and log.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("searchspectral", log, **given)
    assert not given["MODEL"].exists()
    resumed = run("searchspectral", **given)
    assert resumed["FITS"] < gold["FITS"]
    assert resumed["HOLDOUT_SCORE"] == gold["HOLDOUT_SCORE"]
    assert not list((tmp_path / "j").iterdir())


@pytest.mark.parametrize(
    ("shift", "holes", "constant", "message"),
    [(9000, 99, False, "lie outside the volume"), (0, 3, False, "from 3 separate holes"), (0, 99, True, "is constant")],
)
def test_bad_samples_get_a_sentence(run, drilled, tmp_path, shift, holes, constant, message):
    deposit = drilled.deposit
    bad = samples(deposit.places + shift, deposit.holes % holes, deposit.assays * (not constant) + 0.5)
    with pytest.raises(QgsProcessingException, match=message):
        run("searchspectral", **drilled.given | {"SAMPLES": bad}, FIELD="value", MODEL=tmp_path / "m.gsmodel")
    assert not list(tmp_path.iterdir())


def test_a_model_of_the_other_kind_or_with_a_broken_tree_is_refused(run, drilled, gold, chain, tmp_path):
    with pytest.raises(QgsProcessingException, match="takes one from 'Search spectral features'"):
        predicted(run, drilled, chain.model, tmp_path)
    arrays = dict(np.load(gold["MODEL"]))
    with (tmp_path / "bad.gsmodel").open("wb") as file:
        np.savez(file, **arrays | {"reduction": arrays["reduction"][1:]})
    with pytest.raises(QgsProcessingException, match="is damaged"):
        predicted(run, drilled, tmp_path / "bad.gsmodel", tmp_path)


def test_volumes_on_different_meshes_are_brought_onto_the_finer(run, tmp_path):
    def sloping(name, mesh, slopes):
        values = sum(slope * along for slope, along in zip(slopes, np.ix_(*map(middles, mesh.edges)), strict=True))
        write_volume(tmp_path / f"{name}.tif", Volume(name, mesh, values.astype(np.float32)))
        return tmp_path / f"{name}.tif"

    fine = Mesh(np.arange(0.0, -31, -10), np.arange(100.0, -1, -10), np.arange(0.0, 301, 10))
    coarse = Mesh(np.array([20.0, 0, -25, -70]), np.arange(150.0, -51, -50), np.arange(-25.0, 201, 25))
    inputs = [sloping("coarse", coarse, (1, 2, 3)), sloping("fine", fine, (0, 1, 0))]
    source = read_feature_set(run("spectralfeatures", INPUTS=inputs, OUTPUT=tmp_path / "f.gsfeatures")["OUTPUT"])
    assert source.mesh.shape == (3, 10, 20)
    assert source.values[2, 0, 1, 2] == pytest.approx(-25 + 2 * 85 + 3 * 25)
    with pytest.raises(QgsProcessingException, match="'flat' has the same value everywhere"):
        run("spectralfeatures", INPUTS=[sloping("flat", fine, (0, 0, 0))], OUTPUT=tmp_path / "f.gsfeatures")


def test_the_papers_share_of_features_is_kept(run, tmp_path):
    mesh = Mesh(np.array([0.0, -1]), np.arange(48.0, -1, -1), np.arange(49.0))  # ten cells for each feature
    inputs = [tmp_path / f"{name}.tif" for name in "abc"]
    for path, values in zip(inputs, np.random.default_rng(0).random((3, *mesh.shape), np.float32), strict=True):
        write_volume(path, Volume(path.stem, mesh, values))
    log = Log()
    run("spectralfeatures", log, INPUTS=inputs, OUTPUT=tmp_path / "f.gsfeatures")
    assert "648 raw features, 324 of them distinct, which were reduced to 227" in log


@pytest.mark.parametrize("wavelet", [0, 2])
def test_spectral_layers_are_a_stack_without_seams(run, tmp_path, wavelet):
    wave = np.tile(np.sin(np.arange(700) * np.pi / 16), (40, 1))
    other = np.random.default_rng(0).normal(size=wave.shape)
    other[:5] = np.nan
    inputs = [raster(tmp_path / "mag.tif", wave), raster(tmp_path / "gravity.tif", other)]
    stack = Read(run("spectrallayers", INPUTS=inputs, WAVELET=wavelet, OUTPUT=tmp_path / "s.tif")["OUTPUT"])
    assert {"mag", "mag edges", "gravity edges", "independent components"} < set(stack.groups)
    assert stack["mag"] == pytest.approx(wave, abs=1e-6)
    edges = stack["mag edges, scale 4"]
    assert edges[:, 480:544] == pytest.approx(edges[:, 160:224], abs=1e-4)
    assert (np.isnan(stack["spectral 1"]) == np.isnan(other)).all()
