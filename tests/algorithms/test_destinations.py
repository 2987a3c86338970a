"""GeoPackages with other layers, inputs under other names, styles, loaded layers, and what a killed run leaves."""

import gc
import os
import signal
import stat
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis.core import QgsProcessingContext, QgsProcessingException, QgsProject, QgsRasterLayer, QgsVectorLayer
from support import NORTH, UTM, WEST, Log, Read, disk_full_beyond, raster

from geoselect_qgis import workflows
from geoselect_qgis.core.errors import InputError
from geoselect_qgis.files.staging import scratch_in, staged


@pytest.fixture
def project():
    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture
def peaks(tmp_path):
    rows, columns = np.indices((40, 60))
    return raster(tmp_path / "base.tif", (np.sin(rows / 3) * np.sin(columns / 3)).astype("f4"))


@pytest.fixture
def sites(tmp_path):
    path = tmp_path / "sites.csv"
    path.write_text(f"x,y,name\n{WEST + 1100},{NORTH - 1100},Alpha\n{WEST + 6000},{NORTH - 6000},Beta\n")
    return path


@pytest.fixture
def book(tmp_path, sites):
    path = tmp_path / "project.gpkg"
    points = ["-oo", "X_POSSIBLE_NAMES=x", "-oo", "Y_POSSIBLE_NAMES=y", "-a_srs", UTM]
    for name, mode in (("deposits", []), ("camps", ["-update"])):
        subprocess.run(["ogr2ogr", path, sites, "-nln", name, *points, *mode], check=True)
    return path


def counts(path):
    with gdal.ExceptionMgr(), ogr.Open(str(path)) as dataset:
        return {each.GetName(): each.GetFeatureCount() for each in dataset}


@pytest.mark.parametrize(
    ("spelling", "table"),
    [("{}", "project"), ("ogr:dbname='{}' table=\"targets\" (geom)", "targets"), ("{}|layername=Targets", "Targets")],
)
def test_a_geopackage_keeps_its_other_layers(run, peaks, book, project, spelling, table):
    other = project.addMapLayer(QgsVectorLayer(f"{book}|layername=camps"))
    other.startEditing()
    for most in (3, 2):
        output = run("extracttargets", PROSPECTIVITY=peaks, MAX_TARGETS=most, OUTPUT=spelling.format(book))["OUTPUT"]
        assert counts(book) == {"deposits": 2, "camps": 2, table: most}
        project.addMapLayer(QgsVectorLayer(output, "targets"))
        assert {each.featureCount() for each in project.mapLayersByName("targets")} == {most}
    assert other.isEditable()
    other.rollBack()


def test_a_table_is_refused_only_if_it_is_read(run, peaks, book):
    given = {"PROSPECTIVITY": peaks, "OCCURRENCES": f"{book}|layername=deposits", "MAX_TARGETS": 1}
    for output in (book, book.with_suffix(""), f"ogr:dbname='{book}' table=\"Deposits\" (geom)"):
        with pytest.raises(QgsProcessingException, match="already an input"):
            run("extracttargets", **given, OUTPUT=output)
    run("extracttargets", **given, OUTPUT=f"ogr:dbname='{book}' table=\"targets\" (geom)")
    assert counts(book) == {"deposits": 2, "camps": 2, "targets": 1}


def test_a_disk_that_fills_while_a_layer_joins_a_geopackage_leaves_it_whole(run, peaks, book):
    run("extracttargets", PROSPECTIVITY=peaks, MAX_TARGETS=1, OUTPUT=book)
    subprocess.run(
        ["ogr2ogr", "-update", book, book, "-sql", "SELECT zeroblob(500000) AS b", "-nln", "bulk"], check=True
    )
    before = counts(book)
    with pytest.raises(QgsProcessingException, match="cannot be written"), disk_full_beyond(book.stat().st_size):
        run("extracttargets", PROSPECTIVITY=peaks, TOP_PERCENT=45, OUTPUT=book)
    assert counts(book) == before


def test_a_full_disk_is_named_though_sqlite_frees_what_it_wrote(run, tmp_path):
    (collars := tmp_path / "collars.csv").write_text("HoleID,X,Y,Z\nA,1,2,3")
    (long := tmp_path / "long.csv").write_text("HoleID,From,To\n" + "".join(f"A,{n},{n + 1}\n" for n in range(20_000)))
    with pytest.raises(QgsProcessingException, match="disk is full"), disk_full_beyond(400_000):
        run("desurveydrillholes", COLLARS=collars, INTERVALS=long, OUTPUT=tmp_path / "full.gpkg")
    assert sorted(tmp_path.iterdir()) == [collars, long]


def test_an_input_is_known_by_the_files_that_it_reads(run, peaks, sites, project, tmp_path):
    inner, outer = tmp_path / "inner.vrt", tmp_path / "outer.vrt"
    with gdal.ExceptionMgr():
        gdal.BuildVRT(str(inner), [str(peaks)]).Close()
        gdal.BuildVRT(str(outer), [str(inner)]).Close()
    text = project.addMapLayer(QgsVectorLayer(f"{sites.as_uri()}?xField=x&yField=y&crs={UTM}", "s", "delimitedtext"))
    before = peaks.read_bytes(), sites.read_bytes()
    for name, given in (
        ("assemblestack", {"INPUTS": [outer], "OUTPUT": peaks}),
        ("extracttargets", {"PROSPECTIVITY": peaks, "OCCURRENCES": text, "OUTPUT": sites}),
        ("extracttargets", {"PROSPECTIVITY": peaks, "OCCURRENCES": text.id(), "OUTPUT": sites}),
        ("evaluatemap", {"PROSPECTIVITY": peaks, "OCCURRENCES": text, "REPORT": sites}),
    ):
        with pytest.raises(QgsProcessingException, match="already an input"):
            run(name, **given)
    with pytest.raises(InputError, match="already an input"):
        workflows.evaluate_map(peaks, sites, report=sites)
    assert (peaks.read_bytes(), sites.read_bytes()) == before


def test_another_layers_style_is_left_alone(run, peaks, tmp_path):
    style = peaks.with_suffix(".qml")
    QgsRasterLayer(str(peaks)).saveNamedStyle(str(style))
    before = style.read_bytes()
    run("extracttargets", PROSPECTIVITY=peaks, OUTPUT=peaks.with_suffix(".gpkg"))
    run("assemblestack", INPUTS=[peaks], OUTPUT=peaks.with_suffix(".tiff"))
    assert style.read_bytes() == before


def test_a_loaded_layer_shows_the_new_file_in_its_own_style(run, peaks, project, tmp_path):
    output = run("assemblestack", INPUTS=[peaks], OUTPUT=tmp_path / "out.tif")["OUTPUT"]
    shown = project.addMapLayer(QgsRasterLayer(output, "mine"))
    shown.renderer().setOpacity(0.4)
    run("assemblestack", INPUTS=[raster(tmp_path / "b.tif", np.full((5, 7), 9, "f4"))], OUTPUT=output)
    assert (shown.name(), shown.width(), shown.renderer().opacity()) == ("mine", 7, 0.4)
    assert shown.dataProvider().sample(shown.extent().center(), 1) == (9, True)


@pytest.mark.parametrize("suffix", [".shp", ".gpkg"])
def test_a_layer_that_is_being_edited_is_refused_before_the_work(run, peaks, project, tmp_path, suffix):
    output = run("extracttargets", PROSPECTIVITY=peaks, OUTPUT=tmp_path / f"t{suffix}")["OUTPUT"]
    shown, log = project.addMapLayer(QgsVectorLayer(output, "mine")), Log()
    shown.startEditing()
    with pytest.raises(QgsProcessingException, match="'mine' is being edited"):
        run("extracttargets", log, PROSPECTIVITY=peaks, OUTPUT=output)
    assert not log.steps
    shown.rollBack()


@pytest.mark.parametrize("stage", ["prepareAlgorithm", "processAlgorithm"])
def test_a_run_that_fails_does_not_keep_its_callers_layers_alive(provider, peaks, stage):
    """A layer that is still alive after exitQgis() crashes Python as it exits."""

    def script():
        layer = QgsRasterLayer(str(peaks))
        inputs = [layer, "gone.tif"] if stage == "prepareAlgorithm" else [layer]
        given, log = {"INPUTS": inputs, "OUTPUT": str(peaks)}, Log()
        assert not provider.algorithm("assemblestack").run(given, QgsProcessingContext(), log)[1]
        assert ("cannot be opened" if stage == "prepareAlgorithm" else "already an input") in log
        return weakref.ref(layer)

    layer = script()
    gc.collect()
    assert layer() is None


def test_a_run_that_fails_closes_its_files_without_waiting_for_the_garbage_collector(run, peaks, tmp_path):
    def open_datasets():
        return sum(type(each) is gdal.Dataset for each in gc.get_objects())

    gc.collect()
    before = open_datasets()
    gc.disable()
    try:
        with pytest.raises(QgsProcessingException, match="disk is full"), disk_full_beyond(3000):
            run("assemblestack", INPUTS=[peaks], OUTPUT=tmp_path / "out.tif")
        assert open_datasets() == before
    finally:
        gc.enable()


def test_a_read_only_file_is_refused_before_the_work(run, peaks, tmp_path):
    (output := tmp_path / "out.tif").touch(0o444)
    log = Log()
    with pytest.raises(QgsProcessingException, match="read-only"):
        run("assemblestack", log, INPUTS=[peaks], OUTPUT=output)
    assert not log.steps


def test_outputs_get_the_folders_ordinary_permissions(tmp_path):
    """Windows hands a folder's permissions down as Linux does its group."""
    (ordinary := tmp_path / "ordinary").mkdir()
    with staged(tmp_path / "a.txt") as (path,):
        path.write_text("new")
        assert {stat.S_IMODE(each.stat().st_mode) for each in path.parents[:2]} == {
            stat.S_IMODE(ordinary.stat().st_mode)
        }


def test_if_one_output_cannot_be_put_in_place_none_is_and_the_work_is_kept(tmp_path, monkeypatch):
    outputs, replace = [tmp_path / "a.txt", tmp_path / "b.txt"], Path.replace

    def fail_once(source, target):
        if target == outputs[1] and source.parent.name == "new":
            raise OSError(5, "Input/output error")
        return replace(source, target)

    def write(text):
        with staged(*outputs) as paths:
            for path in paths:
                path.write_text(text)

    write("old")
    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(InputError, match="the new ones are in"):
        write("new")
    assert [path.read_text() for path in outputs] == ["old", "old"]
    assert [path.read_text() for path in tmp_path.glob("GeoSelect */*")] == ["new", "new"]


def test_the_next_run_clears_what_a_killed_one_left_and_not_what_a_living_one_has(run, peaks, tmp_path):
    script = "import os, sys\nfrom geoselect_qgis.files.staging import staged\nwith staged(sys.argv[1]): "
    killed = subprocess.run([sys.executable, "-c", f"{script}os.kill(os.getpid(), 9)", tmp_path / "a"], check=False)
    assert killed.returncode == -signal.SIGKILL
    (left,) = tmp_path.glob(".geoselect-*")
    with scratch_in(tmp_path) as living:
        output = run("assemblestack", INPUTS=[peaks], OUTPUT=tmp_path / "out.tif")["OUTPUT"]
        assert (left.exists(), living.exists()) == (False, True)
    assert Read(output).values.shape == (1, 40, 60)
    assert not [name for name in os.listdir(tmp_path) if name.startswith(".")]  # noqa: PTH208


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".csv", ".geojson", ".fgb", ".tab", ".kml", ".xlsx", ".gdb"])
def test_every_common_format_is_written_and_written_again(run, peaks, tmp_path, suffix):
    for most in (3, 2):
        output = run("extracttargets", PROSPECTIVITY=peaks, MAX_TARGETS=most, OUTPUT=tmp_path / f"t{suffix}")["OUTPUT"]
        assert list(counts(output.partition("|")[0]).values()) == [most]
