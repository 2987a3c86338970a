"""Files that each released format wrote, from a synthetic region. Never regenerate these: add a folder instead."""

from pathlib import Path

import numpy as np
import pytest
from support import QUICK, Read

FORMATS = sorted((Path(__file__).parent / "stored").iterdir())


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
