"""The exported workflows and settings: each explains its parameters, and has an example that runs."""

import doctest
import inspect
import re
import shutil
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsCoordinateTransformContext, QgsVectorFileWriter
from support import NORTH, WEST, box, layer

from geoselect_qgis import workflows
from geoselect_qgis.synthetic.deposits import DepositPlan, synthetic_deposit
from geoselect_qgis.synthetic.writing import write_deposit, write_surveys

EXPORTED = {name: each for name, each in vars(workflows).items() if callable(each)}
FUNCTIONS = [name for name, each in EXPORTED.items() if inspect.isfunction(each)]
DEFINED_HERE = [name for name, each in EXPORTED.items() if each.__module__.startswith(workflows.__name__)]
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
    assert attempted > 1, f"{name} has no example"
    assert not failed


@pytest.mark.parametrize("name", DEFINED_HERE)
def test_the_example_runs(name, working_folder):
    text = inspect.getdoc(EXPORTED[name]) or ""
    assert f"workflows.{name}(" in text
    run_examples(text, name)


@pytest.mark.parametrize("name", DEFINED_HERE)
def test_the_docstring_gives_every_parameter(name):
    text = inspect.getdoc(EXPORTED[name]) or ""
    section = re.search(r"^Parameters\n-+\n(.*?)^\w+\n-+$", text, re.MULTILINE | re.DOTALL)
    assert section
    headings = re.findall(r"^\w+(?:, \w+)*", section[1], re.MULTILINE)
    assert set(", ".join(headings).split(", ")) == set(inspect.signature(EXPORTED[name]).parameters)
    assert name not in FUNCTIONS or "\nReturns\n" in text


def test_the_manual_pairs_every_algorithm_with_a_workflow(provider):
    rows = re.findall(r"^\| `([a-z_]+)` \| (.*?) \|", MANUAL.read_text("utf-8"), re.MULTILINE)
    assert {name for name, _ in rows} == set(FUNCTIONS)
    listed = {name for _, algorithms in rows for name in re.findall(r"\w+", algorithms)}
    assert listed == {algorithm.name() for algorithm in provider.algorithms() if algorithm.groupId() != "setup"}


def test_the_manual_names_every_exported_record():
    text = MANUAL.read_text("utf-8")
    assert not [name for name, each in EXPORTED.items() if is_dataclass(each) and not re.search(rf"`{name}\b", text)]


def test_the_example_in_the_manual_runs(working_folder):
    run_examples(MANUAL.read_text("utf-8").replace("```", ""), MANUAL.name)


def test_a_function_that_shadows_its_module_can_be_imported_from_either():
    from geoselect_qgis.drillholes.spectral.extract_features import spectral_features
    from geoselect_qgis.prospectivity.prediction import predict
    from geoselect_qgis.prospectivity.training import search

    assert (workflows.predict, workflows.search, workflows.spectral_features) == (predict, search, spectral_features)


def test_a_callback_cancels_and_bad_input_is_named(working_folder):
    with pytest.raises(workflows.CancelledError):
        workflows.assemble_stack(["gravity.tif"], "never.tif", progress=workflows.Progress(lambda event: False))
    with pytest.raises(workflows.InputError, match="absent"):
        workflows.assemble_stack(["absent.tif"], "never.tif")
    assert not Path("never.tif").exists()
