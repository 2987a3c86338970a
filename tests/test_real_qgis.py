"""The plugin as installed, in QGIS's own programs."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import QUICK

HERE = Path(__file__).parent
# pytest-qgis points this process at a throw-away profile, so dev.py also names the one that has the plugin.
ENVIRONMENT = os.environ | {"QGIS_CUSTOM_CONFIG_PATH": os.environ["GEOSELECT_PROFILE"], "QT_QPA_PLATFORM": "offscreen"}
STYLED_MAPS = [["Prospectivity", "singlebandpseudocolor"], ["Uncertainty", "singlebandpseudocolor"]]


@pytest.fixture(scope="module")
def inputs(region):
    return {"INPUTS": [str(path) for path in region.rasters], "OCCURRENCES": str(region.deposits), **QUICK}


@pytest.fixture(scope="module")
def desktop(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desktop")
    job = {
        "folder": str(folder),
        "parameters": inputs,
        "seconds": 240,
        "model": str(HERE.parent / "resources/models/prospectivity.model3"),
    }
    command = ["qgis", "--nologo", "--noversioncheck", "--code", str(HERE / "desktop_driver.py")]
    subprocess.run(command, env=ENVIRONMENT | {"GEOSELECT_DESKTOP_JOB": json.dumps(job)}, check=True)
    report = json.loads((folder / "report.json").read_text())
    assert "error" not in report, report["error"]
    return report


def test_the_dialog_runs_a_background_task_and_loads_both_maps_styled(desktop):
    assert desktop["main"]["succeeded"]
    assert desktop["main"]["task_steps"] > 20  # each was seen from the main thread, so that stayed alive
    assert desktop["main"]["layers"] == STYLED_MAPS


def test_the_cancel_button_stops_the_task_and_loads_nothing(desktop):
    assert not desktop["cancelled"]["succeeded"]
    assert desktop["cancelled"]["layers"] == []


def test_the_ready_model_loads_its_maps_and_no_intermediate_layer(desktop):
    assert desktop["model"]["succeeded"]
    assert desktop["model"]["layers"] == STYLED_MAPS


def qgis_process(inputs):
    command = ["qgis_process", "--json", "run", "geoselect:mapprospectivity", "-"]
    request = json.dumps({"inputs": inputs})
    return subprocess.run(command, input=request, env=ENVIRONMENT, text=True, capture_output=True, check=False)


def test_qgis_process_prints_clean_json_and_agrees_with_python(inputs, chain, tmp_path):
    answer = qgis_process(inputs | {"PROSPECTIVITY": str(tmp_path / "p.tif"), "UNCERTAINTY": str(tmp_path / "u.tif")})
    results = json.loads(answer.stdout)["results"]
    assert results["SELECTED_GROUPS"] == "magnetics"
    assert results["HOLDOUT_AUC"] == pytest.approx(chain.found["HOLDOUT_AUC"], abs=0.01)


def test_qgis_process_fails_with_a_sentence(inputs, tmp_path):
    outputs = {"PROSPECTIVITY": str(tmp_path / "p.tif"), "UNCERTAINTY": str(tmp_path / "u.tif")}
    answer = qgis_process(inputs | outputs | {"INPUTS": [*inputs["INPUTS"], "gone.tif"]})
    assert answer.returncode == 1
    assert "'gone.tif' cannot be opened" in answer.stdout + answer.stderr
    assert "Traceback" not in answer.stdout + answer.stderr
    assert not list(tmp_path.iterdir())
