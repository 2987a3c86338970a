"""From one deposit up there is a map. It has a score only where camps could be hidden."""

import json

import numpy as np
import pytest
from support import QUICK, Log, Read, centres_of, points, raster

from geoselect_qgis.prospectivity.scoring import auc
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

INSTANT = 2
CAMP = np.argwhere(np.ones((4, 4))) - 2


@pytest.fixture
def job(run, region, tmp_path):
    def job(cells, rasters=region.rasters, **more):
        names = {"PROSPECTIVITY": "p.tif", "UNCERTAINTY": "u.tif", "REPORT": "r.html", "SELECTION": "s.json"}
        given = {name: tmp_path / file for name, file in names.items()} | QUICK | more
        log = Log()
        found = run("mapprospectivity", log, INPUTS=rasters, OCCURRENCES=points(centres_of(cells)), **given)
        return found | {
            "log": log,
            "page": given["REPORT"].read_text("utf-8"),
            "saved": json.loads(given["SELECTION"].read_text("utf-8")),
            "scores": Read(found["PROSPECTIVITY"]).values[0],
        }

    return job


@pytest.mark.parametrize(
    ("offsets", "recipe"),
    [([(0, 0)], 0), ([(0, 0)], 1), ([(0, 0)], INSTANT), ([(0, 0)] * 30, INSTANT), (CAMP, 0), (CAMP, INSTANT)],
)
def test_one_deposit_or_camp_gives_a_map_of_like_ground_which_is_called_untested(job, region, offsets, recipe):
    found = job(region.cells[0] + np.array(offsets), RECIPE=recipe)
    assert found["VERDICT"] == "untested"
    assert not [name for name in found if name.startswith("HOLDOUT")]
    assert "This map is untested" in found["log"]
    assert "This map is untested" in found["page"]
    assert found["saved"]["auc"] is None
    assert Read(found["UNCERTAINTY"]).values.mean() > 0.001
    if recipe != 1:
        assert auc(found["scores"][tuple(region.cells[1:].T)], found["scores"].ravel()) > 0.7


@pytest.mark.parametrize("recipe", [0, INSTANT])
def test_a_few_camps_are_left_out_one_at_a_time_and_claim_little(job, region, recipe):
    corners = np.array([(0, 0), (0, 150), (130, 0), (130, 150)])
    apart = region.cells[np.linalg.norm(region.cells[:, None] - corners, axis=2).argmin(0)]
    found = job(apart, RECIPE=recipe)
    assert [holdout["occurrences"] for holdout in found["saved"]["holdouts"]] == [1] * 4
    assert found["HOLDOUT_AUC"] > 0.8
    assert found["HOLDOUT_AUC_LOW"] < 0.75
    assert "untested" not in found["log"]


@pytest.mark.parametrize(("shape", "deposits"), [((22, 56), 12), ((30, 30), 16), ((60, 60), 300)])
def test_a_small_or_crowded_grid_gets_a_smaller_patch_and_a_score(job, tmp_path, shape, deposits):
    region = synthetic_region(Plan({"a": 1}, shape=shape, deposits=deposits), 0)
    region.evidence.values[0][tuple(region.deposits.T)] += 4
    found = job(region.deposits, [raster(tmp_path / "a.tif", region.evidence.values)], RECIPE=INSTANT)
    assert "Patches are 1,000 × 1,000 m" in found["log"]
    assert found["HOLDOUT_AUC"] > 0.75
