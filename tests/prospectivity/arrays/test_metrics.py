import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from geoselect_qgis.prospectivity.scoring import auc, reward
from geoselect_qgis.search.statistics import clustered_error


@pytest.mark.parametrize(
    ("positives", "negatives", "expected"),
    [
        ([0.9, 0.6], [0.1, 0.4], 1),
        ([0.1, 0.4], [0.9, 0.6], 0),
        ([0.9, 0.1], [0.9, 0.1], 0.5),
        ([0.9], [0.9], 1 - math.sqrt(0.5)),
        ([0.9] * 6 + [0.1] * 4, [0.9] * 3 + [0.1] * 7, 1 - 0.5 / math.sqrt(2)),
        ([0.5], [0.5], 1 - math.sqrt(0.5)),
    ],
)
def test_reward_is_equation_3(positives, negatives, expected):
    assert reward(np.array(positives), np.array(negatives)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_auc_agrees_with_scikit_learn_through_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    scores, background, weights = random.integers(2, 8, 15), random.integers(0, 6, 90), random.random(15)
    expected = roc_auc_score([1] * 15 + [0] * 90, np.r_[scores, background], sample_weight=np.r_[weights, [1] * 90])
    assert auc(scores, background, weights) == pytest.approx(expected)


def test_copies_within_a_cluster_add_no_certainty():
    values = np.array([0.1, 0.5, 0.6, 0.9])
    expected = values.std(ddof=1) / 2
    assert clustered_error(values, np.ones(4), np.arange(4)) == pytest.approx(expected)
    assert clustered_error(values.repeat(7), np.ones(28), np.arange(4).repeat(7)) == pytest.approx(expected)
