"""Files that each release wrote, from synthetic data. Never regenerate these: add a folder instead.

The region of 0.3.0 has a ring around each deposit, so the ring networks carry 18 % of its fast model.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import QUICK, Read

from geoselect_qgis.synthetic.deposits import ROCKS
from geoselect_qgis.volumes.geotiff import read_volume

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
MAPS = ("prospectivity", "uncertainty", "applicability", "attribution")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    """A copy, since QGIS writes statistics beside what it opens."""
    return shutil.copytree(request.param, tmp_path / "stored")


def mapped(run, folder, model):
    outputs = {name.upper(): folder / f"new-{name}.tif" for name in MAPS}
    run("predict", STACK=folder / "stack.tif", MODEL=model, **outputs)
    return {name: Read(outputs[name.upper()]) for name in MAPS}


def test_stored_models_still_give_their_maps(run, stored):
    models = sorted((stored / "maps").glob("*.gsmodel"))
    assert len(models) >= 2
    for model in models:
        for name, now in mapped(run, stored / "maps", model).items():
            then = Read(stored / "maps" / f"{model.stem}-{name}.tif")
            assert (now.names, now.transform) == (then.names, then.transform)
            np.testing.assert_allclose(now.values, then.values, atol=1e-4, err_msg=f"{model.stem} {name}")


def test_a_stored_stack_labels_and_selection_still_train_a_model(run, stored):
    folder = stored / "maps"
    given = {"STACK": folder / "stack.tif", "LABELS": folder / "labels.tif", "SELECTION": folder / "selection.json"}
    model = run("trainmodel", MODEL=folder / "new.gsmodel", **given, **QUICK)["MODEL"]
    now = mapped(run, folder, model)["prospectivity"].values
    then = Read(folder / "fast-prospectivity.tif").values
    assert np.corrcoef(now[~np.isnan(then)], then[~np.isnan(then)])[0, 1] > 0.8


@pytest.mark.parametrize("field", ["grade", "rock"])
def test_stored_features_and_models_still_give_their_volumes(run, stored, field):
    folder = stored / "volumes"
    outputs = {"PREDICTION": folder / "p.tif", "UNCERTAINTY": folder / "u.tif"}
    run("predictvolume", FEATURES=folder / "features.gsfeatures", MODEL=folder / f"{field}.gsmodel", **outputs)
    for name, path in outputs.items():
        now = read_volume(path)
        then = read_volume(folder / f"{field}-{name.lower()}.tif")
        np.testing.assert_allclose(now.values, then.values, atol=1e-4)
        assert now.mesh.matches(then.mesh)
        assert now.classes == then.classes == (ROCKS if (field, name) == ("rock", "PREDICTION") else {})


def test_stored_volumes_still_give_features_that_their_model_takes(run, stored):
    folder = stored / "volumes"
    volumes = [folder / f"{name}.tif" for name in ("susceptibility", "resistivity", "chargeability")]
    features = run("spectralfeatures", INPUTS=volumes, COMPONENTS=2, OUTPUT=folder / "new.gsfeatures")["OUTPUT"]
    outputs = {"PREDICTION": folder / "p.tif", "UNCERTAINTY": folder / "u.tif"}
    run("predictvolume", FEATURES=features, MODEL=folder / "grade.gsmodel", **outputs)
    np.testing.assert_allclose(Read(folder / "p.tif").values, Read(folder / "grade-prediction.tif").values, atol=1e-4)
