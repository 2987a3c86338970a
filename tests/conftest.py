"""QGIS is imported inside fixtures, so that the tests in each `arrays` folder also run with only torch."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from geoselect_qgis.synthetic.deposits import DepositPlan, synthetic_deposit
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
DEPOSIT = DepositPlan((14, 40, 44), holes=20)
PLAN = Plan({"gravity": 1, "magnetics": 2, "soil": 1}, {"magnetics": "blob"}, (130, 150), deposits=18, strength=1.6)
RINGS = Plan(PLAN.groups, {"magnetics": "ring"}, (220, 240), deposits=30, strength=1.5)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public surveys are not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def provider(qgis_app, qgis_processing):
    from geoselect_qgis import classFactory

    plugin = classFactory(None)
    plugin.initProcessing()
    yield qgis_app.processingRegistry().providerById("geoselect")
    plugin.unload()


@pytest.fixture(scope="session")
def run(provider):
    import processing

    def run(name, feedback=None, **parameters):
        def plain(value):
            if isinstance(value, list):
                return [plain(item) for item in value]
            return str(value) if isinstance(value, Path) else value

        parameters = {key: plain(value) for key, value in parameters.items()}
        return processing.run(f"geoselect:{name}", parameters, feedback=feedback)

    return run


@pytest.fixture(scope="session")
def region(tmp_path_factory):
    from geoselect_qgis.synthetic.writing import write_region

    synthetic = synthetic_region(PLAN, seed=0)
    rasters, deposits = write_region(tmp_path_factory.mktemp("région d'essai"), synthetic)
    return SimpleNamespace(rasters=rasters, deposits=deposits, cells=synthetic.deposits, evidence=synthetic.evidence)


@pytest.fixture(scope="session")
def drilled(run, tmp_path_factory):
    """A small synthetic deposit, taken as far as its features and samples."""
    from geoselect_qgis.synthetic.writing import write_deposit

    folder, deposit = tmp_path_factory.mktemp("gîte d'essai"), synthetic_deposit(DEPOSIT, seed=0)
    files = write_deposit(folder, deposit)
    volumes = [
        run("importvolume", MODEL=files[name], CRS="EPSG:32610", OUTPUT=folder / f"{name}.tif")["OUTPUT"]
        for name in deposit.properties
    ]
    tables = {name.upper(): files[name] for name in ("collars", "surveys", "intervals")}
    samples = run("desurveydrillholes", **tables, CRS="EPSG:32610", OUTPUT=folder / "samples.gpkg")["OUTPUT"]
    features = run("spectralfeatures", INPUTS=volumes, COMPONENTS=20, OUTPUT=folder / "f.gsfeatures")["OUTPUT"]
    given = {"FEATURES": features, "SAMPLES": samples, "HOLE_FIELD": "HoleID", "POPULATION": 6, "GENERATIONS": 3}
    return SimpleNamespace(deposit=deposit, volumes=volumes, features=features, given=given)


@pytest.fixture(scope="session")
def chain(run, region, tmp_path_factory):
    """Each step's output, made from the one before."""
    from support import QUICK

    folder = tmp_path_factory.mktemp("chain")
    stack = run("assemblestack", INPUTS=region.rasters, OUTPUT=folder / "stack.tif")["OUTPUT"]
    labels = run("labeloccurrences", STACK=stack, OCCURRENCES=region.deposits, OUTPUT=folder / "labels.tif")["OUTPUT"]
    given = {"STACK": stack, "LABELS": labels, **QUICK}
    found = run("searchexhaustive", **given, REPEATS=2, JOURNAL=folder, SELECTION=folder / "selection.json")
    model = run("trainmodel", **given, SELECTION=found["SELECTION"], MODEL=folder / "model.gsmodel")["MODEL"]
    maps = run("predict", STACK=stack, MODEL=model, PROSPECTIVITY=folder / "p.tif", UNCERTAINTY=folder / "u.tif")
    return SimpleNamespace(stack=stack, labels=labels, found=found, model=model, maps=maps)


@pytest.fixture(scope="session")
def ringed(run, tmp_path_factory):
    """A region whose deposits have a ring in the magnetics, so that the default recipe trains networks on it."""
    from support import QUICK

    from geoselect_qgis.synthetic.writing import write_region

    folder = tmp_path_factory.mktemp("ringed")
    rasters, deposits = write_region(folder, synthetic_region(RINGS, seed=0))
    stack = run("assemblestack", INPUTS=rasters, OUTPUT=folder / "stack.tif")["OUTPUT"]
    labels = run("labeloccurrences", STACK=stack, OCCURRENCES=deposits, OUTPUT=folder / "labels.tif")["OUTPUT"]
    given = {"STACK": stack, "LABELS": labels, **QUICK}
    found = run("searchexhaustive", **given, REPEATS=2, JOURNAL=folder, SELECTION=folder / "selection.json")
    return SimpleNamespace(rasters=rasters, deposits=deposits, stack=stack, labels=labels, given=given, found=found)


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """The working tree as a repository of its own, so that what is tested need not be committed."""
    folder = tmp_path_factory.mktemp("source") / "geoselect"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "demo-output", "zip_build", "*.zip"))
    shutil.copy(ROOT / ".gitignore", folder)
    for words in (
        "init -q",
        "add -A",
        "-c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -qm test",
    ):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def archive(source):
    subprocess.run(["pb_tool", "zip", "-q"], cwd=source, check=True, capture_output=True)
    return source / "geoselect.zip"
