import numpy as np
import pytest

from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.blend import Blend, context_learners
from geoselect_qgis.prospectivity.pipeline import TrainingData, train_on_everything
from geoselect_qgis.prospectivity.settings import Training
from geoselect_qgis.synthetic.regions import Plan, favoured_region, paired_region, synthetic_region


def model_of(region, recipe="fast"):
    return train_on_everything(TrainingData(*region.labelled(), Training(recipe, 2, 2), 0), SILENT)


def test_the_networks_take_over_where_shape_matters_and_only_that_group_gets_any():
    model = model_of(synthetic_region(Plan({"a": 1, "b": 2}, {"a": "ring"}), 0))
    assert model.blend.shares["networks"] > 0.5
    assert model.learners["networks"]["0.output"].all()
    assert not model.learners["networks"]["1.output"].any()


@pytest.mark.parametrize("seed", range(3))
def test_no_network_is_trained_where_deposits_only_favour_high_values(seed):
    region, _ = favoured_region(Plan({"a": 2, "b": 3}, deposits=80), seed)
    assert "networks" not in model_of(region).blend.shares


def test_the_kernel_takes_over_where_groups_matter_only_together_and_no_learner_keeps_a_share_by_right():
    shares = model_of(paired_region(Plan({"a": 1, "b": 1}, deposits=100), 0)).blend.shares
    assert shares["kernel"] > 0.6
    assert shares.get("networks", 0) < 0.1


def test_few_camps_hold_the_blend_nearer_to_its_prior_than_many():
    prior = np.array(list(Blend.prior(context_learners()).shares.values()))

    def strayed(deposits):
        regions = [synthetic_region(Plan({"a": 1, "b": 1}, deposits=deposits), seed) for seed in range(4)]
        shares = [list(model_of(each, "instant").blend.shares.values()) for each in regions]
        return np.abs(shares - prior).sum(1).mean()

    assert strayed(15) < strayed(400)
    assert prior.sum() == pytest.approx(1)
