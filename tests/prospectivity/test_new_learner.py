"""The learner that docs/development.md shows is run as it stands there, with nothing but its name registered."""

import html
import json
import re
from pathlib import Path

import numpy as np
from support import Read

from geoselect_qgis import workflows
from geoselect_qgis.prospectivity import learners
from geoselect_qgis.prospectivity.formats import read_model
from geoselect_qgis.prospectivity.learners.registry import LEARNERS

GUIDE = Path(__file__).parents[2] / "docs" / "development.md"


def test_one_file_and_one_line_put_a_learner_in_the_blend_the_rivals_and_the_model(
    chain, region, tmp_path, monkeypatch
):
    (source,) = re.findall(r"```python\n(# prospectivity/learners/.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    module = {"__name__": f"{learners.__name__}.contrast", "__package__": learners.__name__}
    exec(source, module)
    monkeypatch.setitem(LEARNERS, "contrast", module["Contrast"])
    files = {name: tmp_path / name for name in ("model", "selection", "report")}
    quick = workflows.Training(members=2, epochs=1)
    maps = [tmp_path / name for name in ("p.tif", "u.tif", "again.tif", "again-u.tif")]
    found = workflows.map_prospectivity([chain.stack], region.deposits, *maps[:2], training=quick, **files)

    assert found.shares["contrast"] > 0
    assert found.rivals["contrast"].score.value > 0.85
    assert "contrast" in json.loads(files["selection"].read_text("utf-8"))["rivals"]
    assert module["Contrast"].title.capitalize() in html.unescape(files["report"].read_text("utf-8"))
    assert "contrast" in read_model(files["model"]).learners
    workflows.predict(chain.stack, files["model"], *maps[2:])
    np.testing.assert_array_equal(Read(maps[2]).values, Read(maps[0]).values)
