"""The ZIP, in an empty profile of another QGIS, which has no torch."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from osgeo import ogr
from support import QUICK, Read

import dev
from geoselect_qgis.hosting.packages import PACKAGES
from geoselect_qgis.provider import ALGORITHMS

pytestmark = pytest.mark.platforms
DUMP = "import json, os; print(json.dumps(dict(os.environ)))"


class OtherQgis:
    def __init__(self, name, outside, archive, folder):
        self.folder = folder / "Géologie du Québec"
        shutil.unpack_archive(archive, self.folder / "profiles/default/python/plugins")
        command = [sys.executable, dev.ROOT / "dev.py", "run", "python", "-c", DUMP]
        self.variables = json.loads(subprocess.check_output(command, env=outside | {"GEOSELECT_DEV_QGIS": name}))
        paths = [path for path in self.variables["PYTHONPATH"].split(":") if Path(path) != dev.ROOT]
        self.variables["PYTHONPATH"] = ":".join(paths)
        self.variables["QGIS_CUSTOM_CONFIG_PATH"] = self.variables["XDG_DATA_HOME"] = str(self.folder)
        self.call("plugins", "enable", "geoselect")

    def call(self, *words, given=""):
        command = ["qgis_process", *words]
        answer = subprocess.run(
            command, input=given, env=self.variables, cwd=self.folder, text=True, capture_output=True, check=False
        )
        assert answer.returncode == 0, answer.stdout + answer.stderr
        return answer.stdout

    def run(self, name, **inputs):
        given = json.dumps({"inputs": inputs}, default=str)
        answer = json.loads(self.call("--json", "run", f"geoselect:{name}", "-", given=given))
        return answer["results"] | {"log": str(answer.get("log"))}

    def main_job(self, region, **more):
        outputs = {"PROSPECTIVITY": "p.tif", "UNCERTAINTY": "u.tif", "REPORT": "r.html"}
        outputs = {name: self.folder / file for name, file in outputs.items()}
        found = self.run("mapprospectivity", INPUTS=region.rasters, OCCURRENCES=region.deposits, **outputs, **more)
        assert (found["SELECTED_GROUPS"], found["HOLDOUT_AUC"] > 0.9) == ("magnetics", True)
        assert (self.folder / "p.qml").is_file()
        return found


def test_the_oldest_qgis_runs_the_main_job_and_writes_targets(outside, archive, region, tmp_path):
    qgis = OtherQgis("oldest", outside, archive, tmp_path)
    assert "QGIS 3.40." in qgis.run("checkenvironment")["VERSIONS"]
    assert qgis.call("list").count("geoselect:") == len(ALGORITHMS)
    mapped = qgis.main_job(region)["PROSPECTIVITY"]
    for most in (4, 3):
        targets = qgis.run("extracttargets", PROSPECTIVITY=mapped, MAX_TARGETS=most, OUTPUT=tmp_path / "t.gpkg")
        with ogr.Open(targets["OUTPUT"]) as written:
            assert written.GetLayer(0).GetFeatureCount() == most


def test_qgis_on_python_3_12_maps_as_it_is_and_does_the_rest_once_set_up(
    outside, archive, region, ringed, drilled, tmp_path
):
    qgis = OtherQgis("newest", outside, archive, tmp_path)
    before = qgis.run("checkenvironment")
    assert ("Python 3.12." in before["VERSIONS"], before["READY"]) == (True, False)
    stock = qgis.main_job(region)
    assert (stock["FITS"], stock["HOLDOUT_AUC_FOREST"] > 0.8) == (0, True)

    after = qgis.run("setupenvironment", DEVICE=1, BASE_PYTHON=sys.executable, KEEP_WHEELS=tmp_path / "the wheels")
    assert (after["READY"], after["MISSING"]) == (True, "")
    assert after["INTERPRETER"].startswith(str(qgis.folder / "GeoSelect"))
    listed = subprocess.check_output([after["INTERPRETER"], "-I", "-m", "pip", "freeze"], text=True).lower()
    assert all(package.pinned in listed for package in PACKAGES)
    assert list((tmp_path / "the wheels").glob("simpeg-*.whl"))

    assert qgis.main_job(region, **QUICK)["HOLDOUT_AUC_NETWORK"] > 0.8
    assert qgis.run("searchadaptive", **ringed.given, SELECTION=tmp_path / "s.json")["FITS"] > 0
    features = qgis.run("spectralfeatures", INPUTS=drilled.volumes, COMPONENTS=20, OUTPUT=tmp_path / "f.gsfeatures")
    given = drilled.given | {"FEATURES": features["OUTPUT"], "FIELD": "Au_gpt", "GENERATIONS": 1}
    found = qgis.run("searchspectral", **given, MODEL=tmp_path / "au.gsmodel")
    assert found["HOLDOUT_SCORE"] > 0.6
    volumes = {"PREDICTION": tmp_path / "au.tif", "UNCERTAINTY": tmp_path / "spread.tif"}
    qgis.run("predictvolume", FEATURES=features["OUTPUT"], MODEL=found["MODEL"], **volumes)
    assert np.nanstd(Read(volumes["PREDICTION"]).values) > 0
    shutil.rmtree(qgis.folder / "GeoSelect")
