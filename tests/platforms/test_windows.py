"""Windows' own CPython, with the Windows wheels, under Wine."""

import json
import subprocess
import zipfile
from pathlib import PureWindowsPath

import pytest

from geoselect_qgis.hosting.building import LONGEST_PACKAGE_PATH, environment_folders

pytestmark = pytest.mark.platforms


def drive(wine, action, *more):
    """With the variables that OSGeo4W gives QGIS."""
    qgis, plugin = wine.path(wine.qgis.parent), wine.path(wine.folder / "plugin")
    variables = {"PYTHONEXECUTABLE": wine.path(wine.qgis), "PYTHONHOME": qgis, "OSGEO4W_ROOT": qgis, "WINEPATH": qgis}
    script = rf"{plugin}\tests\platforms\windows_driver.py"
    said = wine.run(wine.path(wine.qgis), script, action, wine.path(wine.folder), *more, PYTHONPATH=plugin, **variables)
    return json.loads(said.rpartition("ANSWER")[2].splitlines()[0])


@pytest.fixture(scope="module")
def built(wine, windows_wheels):
    pythons = [python.parent / "Lib" / "site-packages" for python in (wine.qgis, wine.base)]
    before = [sorted(folder.iterdir()) for folder in pythons]
    answer = drive(wine, "build", wine.path(wine.base), wine.path(windows_wheels))
    assert [sorted(folder.iterdir()) for folder in pythons] == before
    return answer


def test_an_environment_is_built_apart_from_qgiss_python_and_runs_torch(wine, built):
    assert built["python"] == rf"{built['prefix']}\Scripts\python.exe"
    assert built["prefix"].startswith(wine.path(wine.folder / "GeoSelect"))
    assert built["versions"]["Python"].startswith("3.12")
    assert "simpeg" in built["versions"]
    assert built["device"].startswith("the CPU")
    assert "too long for torch's files" in built["refusal"]


def test_the_engines_tests_pass(wine, built, tmp_path):
    windows = ["--platform", "win_amd64", "--python-version", "3.12", "--only-binary=:all:"]
    tools = ["pytest", "hypothesis", "colorama"]
    subprocess.run(["python", "-m", "pip", "install", "-q", *windows, "--target", tmp_path, *tools], check=True)
    # As hosting/interpreter.py does, for the C++ runtime.
    start = "import os, sys, pytest; os.add_dll_directory(sys.prefix); sys.exit(pytest.main(sys.argv[1:]))"
    folders = [
        path.relative_to(wine.folder / "plugin").as_posix() for path in wine.folder.glob("plugin/tests/*/arrays")
    ]
    command = [built["python"], "-c", start, "-q", *folders, "--durations=15"]
    said = wine.run(*command, cwd=wine.folder / "plugin", PYTHONPATH=wine.path(tmp_path))
    print(said)
    assert " passed" in said


@pytest.mark.parametrize(
    ("ending", "outcome"), [("done", "'networks'"), ("cancel", "CancelledError"), ("crash", "stopped with status")]
)
def test_a_hosted_job_ends_and_leaves_no_process(wine, built, ending, outcome):
    answer = drive(wine, "job", ending)
    assert outcome in str(answer["outcome"])
    assert answer["started"] > 0 == answer["left"]


def test_an_output_that_is_held_open_is_replaced_or_refused_before_the_work(wine):
    answer = drive(wine, "replace_what_is_held")
    assert "is open in another program" in answer["refusal"]
    assert (answer["started"], answer["seen"], answer["left"]) == (["first", "second"], ["second", "second"], [])


def test_the_longest_path_fits_for_a_user_name_of_thirty(windows_wheels):
    names = [name for wheel in windows_wheels.glob("*.whl") for name in zipfile.ZipFile(wheel).namelist()]
    compiled = len("__pycache__/.cpython-312c")
    longest = max(len(f"/Lib/site-packages/{name}") + compiled * name.endswith(".py") for name in names)
    user = PureWindowsPath("C:/Users", "n" * 30)
    folder, _ = environment_folders(
        user / "AppData/Roaming/QGIS/QGIS3/profiles/default", user / "AppData/Local/GeoSelect"
    )
    assert longest == LONGEST_PACKAGE_PATH
    assert len(str(folder)) + longest < 260
