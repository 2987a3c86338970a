import numpy as np
import pytest

from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.blend import learn_blend, prior_blend
from geoselect_qgis.prospectivity.recipes import RECIPES
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.synthetic.regions import Plan, paired_region, synthetic_region


def shares(region, recipe="fast"):
    trainer = Trainer(*region.labelled(), 2, 0)
    return learn_blend(trainer, RECIPES[recipe].learners(), region.evidence.groups, None, SILENT).shares


def test_the_networks_take_over_where_shape_matters():
    assert shares(synthetic_region(Plan({"a": 1}, {"a": "ring"}), 0))["networks"] > 0.5


def test_the_kernel_takes_over_where_groups_matter_only_together_and_no_learner_keeps_a_share_by_right():
    found = shares(paired_region(Plan({"a": 1, "b": 1}, deposits=100), 0))
    assert found["kernel"] > 0.6
    assert found.get("networks", 0) < 0.1


def test_few_camps_hold_the_blend_nearer_to_its_prior_than_many():
    prior = np.array(list(prior_blend(RECIPES["instant"].learners()).shares.values()))

    def strayed(deposits):
        regions = [synthetic_region(Plan({"a": 1, "b": 1}, deposits=deposits), seed) for seed in range(4)]
        return np.mean([np.abs(list(shares(each, "instant").values()) - prior).sum() for each in regions])

    assert strayed(15) < strayed(400)
    assert prior.sum() == pytest.approx(1)
