"""The Python API: every name in its manual works, and so does every example in the manual and the docstrings."""

import builtins
import doctest
import inspect
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsCoordinateTransformContext, QgsVectorFileWriter
from support import NORTH, WEST, box, layer

from geoselect_qgis import workflows
from geoselect_qgis.synthetic.deposits import DepositPlan, synthetic_deposit
from geoselect_qgis.synthetic.writing import write_deposit, write_surveys

EXPORTED = {name: each for name, each in vars(workflows).items() if callable(each)}
WITH_EXAMPLES = [name for name, each in EXPORTED.items() if ">>>" in (each.__doc__ or "")]
MANUAL = Path(__file__).parents[1] / "docs" / "python.md"


def write_raw_evidence(folder):
    """Geology and assays over the `region` fixture."""
    halves = [box(WEST + left, NORTH - 30_000, WEST + left + 15_000, NORTH) for left in (0, 15_000)]
    geology = layer("Polygon", halves, fields="rock:string,age:double", rows=[("granite", 200), ("basalt", 50)])
    options = QgsVectorFileWriter.SaveVectorOptions()
    QgsVectorFileWriter.writeAsVectorFormatV3(
        geology, str(folder / "geology.gpkg"), QgsCoordinateTransformContext(), options
    )
    faults = layer("LineString", [f"LINESTRING({WEST} {NORTH}, {WEST + 20_000} {NORTH - 25_000})"])
    QgsVectorFileWriter.writeAsVectorFormatV3(
        faults, str(folder / "faults.gpkg"), QgsCoordinateTransformContext(), options
    )
    rows = np.random.default_rng(0).uniform((WEST, NORTH - 30_000, 5), (WEST + 30_000, NORTH, 500), (200, 3))
    np.savetxt(folder / "assays.csv", rows, "%.1f", ",", header="Easting,Northing,Cu_ppm", comments="")


def write_volumes(folder):
    deposit = synthetic_deposit(DepositPlan((8, 20, 22), holes=15), seed=0)
    files = write_deposit(folder, deposit)
    write_surveys(folder, deposit, seed=0)
    for name in deposit.properties:
        workflows.import_volume(files[name], folder / f"{name}.tif")
    features = folder / "f.gsfeatures"
    workflows.spectral_features([folder / f"{name}.tif" for name in deposit.properties], features, components=6)
    samples = workflows.desurvey_drillholes(files["collars"], files["surveys"], files["intervals"])
    quick = workflows.SpectralSettings(population=4, generations=1)
    workflows.search_spectral(features, samples, "Au_gpt", "HoleID", folder / "grade.gsmodel", settings=quick)


@pytest.fixture(scope="module")
def example_files(region, chain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for path in (*region.rasters, region.deposits, chain.stack, chain.labels, chain.found["SELECTION"], chain.model):
        shutil.copy(path, folder)
    shutil.copy(chain.maps["PROSPECTIVITY"], folder / "prospectivity.tif")
    write_raw_evidence(folder)
    write_volumes(folder)
    return folder


@pytest.fixture
def working_folder(example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))


def run_examples(text, name):
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, name, None, None))
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_runs(name, working_folder):
    run_examples(inspect.getdoc(EXPORTED[name]), name)


def test_the_example_in_the_manual_runs(working_folder):
    run_examples(MANUAL.read_text("utf-8").replace("```", ""), MANUAL.name)


def test_the_manuals_workflows_and_algorithms_exist(provider):
    rows = re.findall(r"^\| `([a-z_]+)` \| (.*?) \|", MANUAL.read_text("utf-8"), re.MULTILINE)
    assert len(rows) > 30
    for workflow, algorithms in rows:
        assert inspect.isfunction(getattr(workflows, workflow))
        assert all(provider.algorithm(name) for name in algorithms.split(", "))


def test_the_manuals_classes_exist_and_take_the_arguments_that_it_gives():
    classes = re.findall(r"`([A-Z][a-z]\w+)(?:\((.*?)\))?`", MANUAL.read_text("utf-8"))
    assert len(classes) > 25
    for name, listed in classes:
        kind = getattr(builtins, name, None) or getattr(workflows, name)
        if listed:
            parameters, arguments = list(inspect.signature(kind).parameters), listed.split(", ")
            by_position = [each for each in arguments if not each.endswith("=")]
            assert parameters[: len(by_position)] == by_position
            assert {each.removesuffix("=") for each in arguments} <= set(parameters)


def test_the_manuals_imports_work():
    names = {}
    for statement in re.findall(r"from geoselect_qgis[\w.]* import \w+", MANUAL.read_text("utf-8")):
        exec(statement, names)
    assert names["predict"] is workflows.predict
    assert names["engine_in"].__module__ == "geoselect_qgis.hosting.interpreter"


def test_a_callback_cancels_and_bad_input_is_named(working_folder):
    with pytest.raises(workflows.CancelledError):
        workflows.assemble_stack(["gravity.tif"], "never.tif", progress=workflows.Progress(lambda event: False))
    with pytest.raises(workflows.InputError, match="absent"):
        workflows.assemble_stack(["absent.tif"], "never.tif")
    assert not Path("never.tif").exists()
