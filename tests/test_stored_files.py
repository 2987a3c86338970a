"""Files that each released format wrote, from a synthetic region. Never regenerate these: add a folder instead."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException
from support import QUICK, Read

from geoselect_qgis.engine.synthetic_deposit import ROCKS
from geoselect_qgis.files.volumes import read_volume

STORED = Path(__file__).parent / "stored"
FORMATS = sorted(STORED.glob("[0-9]*"))


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_stored_files_still_give_their_map(run, folder, tmp_path):
    def mapped(model):
        maps = {"PROSPECTIVITY": tmp_path / "p.tif", "UNCERTAINTY": tmp_path / "u.tif"}
        return Read(run("predict", STACK=tmp_path / "stack.tif", MODEL=model, **maps)["PROSPECTIVITY"]).values.ravel()

    for path in folder.iterdir():  # QGIS writes statistics beside what it opens
        (tmp_path / path.name).write_bytes(path.read_bytes())
    stored = Read(folder / "prospectivity.tif").values.ravel()
    np.testing.assert_allclose(mapped(tmp_path / "model.gsmodel"), stored, atol=1e-4)
    given = {"STACK": tmp_path / "stack.tif", "LABELS": tmp_path / "labels.tif", "SELECTION": folder / "selection.json"}
    retrained = run("trainmodel", MODEL=tmp_path / "new.gsmodel", **given, **QUICK)["MODEL"]
    assert np.corrcoef(mapped(retrained), stored)[0, 1] > 0.8


def test_a_model_without_a_sample_of_its_training_ground_says_so(run, tmp_path):
    for name in ("stack.tif", "model.gsmodel"):
        shutil.copy(STORED / "1" / name, tmp_path)
    maps = {name: tmp_path / f"{name}.tif" for name in ("PROSPECTIVITY", "UNCERTAINTY", "APPLICABILITY")}
    with pytest.raises(QgsProcessingException, match="train it again to map applicability"):
        run("predict", STACK=tmp_path / "stack.tif", MODEL=tmp_path / "model.gsmodel", **maps)


@pytest.mark.parametrize("folder", sorted(STORED.glob("volumes-*")), ids=lambda folder: folder.name)
@pytest.mark.parametrize("field", ["grade", "rock"])
def test_stored_features_and_models_still_give_their_volume(run, folder, field, tmp_path):
    outputs = {"PREDICTION": tmp_path / "p.tif", "UNCERTAINTY": tmp_path / "u.tif"}
    run("predictvolume", FEATURES=folder / "features.gsfeatures", MODEL=folder / f"{field}.gsmodel", **outputs)
    now, then = read_volume(outputs["PREDICTION"]), read_volume(folder / f"{field}.tif")
    np.testing.assert_allclose(now.values, then.values, atol=1e-3)
    assert now.mesh.matches(then.mesh)
    assert now.classes == then.classes == ({} if field == "grade" else ROCKS)
