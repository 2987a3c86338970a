import numpy as np

from geoselect_qgis.engine.maps.blend import learn_blend
from geoselect_qgis.engine.maps.recipes.fast import FastRecipe
from geoselect_qgis.engine.maps.training.trainer import Trainer
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.synthetic.regions import Plan, SyntheticRegion, synthetic_region


def shares(region):
    trainer = Trainer(*region.labelled(), 2, 0)
    return learn_blend(trainer, FastRecipe().learners(), region.evidence.groups, None, SILENT).shares


def test_the_networks_take_over_where_shape_matters():
    assert shares(synthetic_region(Plan({"a": 1}, {"a": "ring"}), 0))["networks"] > 0.75


def test_the_forest_gains_where_groups_matter_only_together():
    evidence = synthetic_region(Plan({"a": 1, "b": 1}), 0).evidence
    together = np.argwhere(evidence.values.prod(0) > 1)
    found = shares(SyntheticRegion(evidence, np.random.default_rng(0).choice(together, 100)))
    assert found["forest"] > 0.35
    assert found["networks"] >= 0.4
