from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies
from scipy.spatial import KDTree

from geoselect_qgis.prospectivity.folds import assign_folds
from geoselect_qgis.prospectivity.labels import INTERIM, NEGATIVE, POSITIVE, LabelRule, Labels, Sites
from geoselect_qgis.synthetic.regions import Plan, synthetic_region, unit_labels

EVERYWHERE = np.ones((160, 200), bool)


def cells_between(first, second):
    return KDTree(np.argwhere(first)).query(np.argwhere(second), p=np.inf)[0].min()


def test_the_papers_rule():
    rule = LabelRule((12_000, 7_000), buffer=10_000)
    distances = np.array([0, 2999, 3000, 3000 + 1e-7, 3001, 13_000, 13_001, np.inf])
    assert rule.classify(distances).tolist() == [POSITIVE] * 4 + [INTERIM] * 2 + [NEGATIVE] * 2


def test_the_gap_grows_with_a_buffer_that_would_reach_across_it():
    assert LabelRule((16, 16), 4).gap == 16
    assert LabelRule((16, 16), 30).gap == 34


@pytest.mark.parametrize(("seed", "deposits", "camps"), [(0, 60, None), (1, 60, 7), (2, 12, None), (3, 30, 5)])
def test_no_patch_crosses_a_gap_and_every_fold_has_enough(seed, deposits, camps):
    cells = synthetic_region(Plan({"a": 1}, {}, EVERYWHERE.shape, deposits, camps), seed).deposits
    labels = unit_labels(cells, EVERYWHERE, seed)
    counts = [labels.sites.count(labels.scored_ground(fold)) for fold in labels.fold_numbers]
    assert min(counts) >= 3
    assert sum(counts) == len(np.unique(cells, axis=0))
    for fold in labels.fold_numbers:
        # Two patches of 17 cells first come apart when their centres are 17 apart.
        assert cells_between(labels.scored_ground(fold), labels.training_ground(labels.withheld(fold))) == 17
    for holdout, fold in combinations(labels.fold_numbers, 2):
        if fold in labels.search_folds(holdout):
            assert cells_between(labels.scored_ground(holdout), labels.scored_ground(fold, holdout)) >= 17


def test_cuts_pass_between_camps():
    centres = np.array([[25, 30], [30, 160], [80, 100], [135, 35], [130, 170]])
    cells = (centres[:, None] + np.random.default_rng(0).integers(-6, 7, (5, 8, 2))).reshape(-1, 2)
    folds = unit_labels(cells, EVERYWHERE).folds[tuple(cells.T)].reshape(5, 8)
    assert (folds == folds[:, :1]).all()
    assert sorted(folds[:, 0]) == [1, 2, 3, 4, 5]


def test_two_camps_give_two_folds_and_one_gives_none():
    camp = np.argwhere(np.ones((3, 3))) * 2
    labels = unit_labels(np.concatenate([camp + 20, camp + 120]), EVERYWHERE)
    assert (labels.fold_numbers, labels.can_nest) == ((1, 2), False)
    with pytest.raises(ValueError, match="no folds"):
        unit_labels(camp + 20, EVERYWHERE)


def test_a_validation_area_is_never_trained_on():
    north = np.indices(EVERYWHERE.shape)[0] < 60
    labels = unit_labels(synthetic_region(Plan({"a": 1}, {}, north.shape), 0).deposits, EVERYWHERE, 0, north)
    assert np.array_equal(labels.folds > 0, north)
    for withheld in (labels.withheld(), labels.withheld(1)):
        assert cells_between(north, labels.training_ground(withheld)) == 17


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    shape=strategies.tuples(strategies.integers(70, 150), strategies.integers(70, 150)),
    deposits=strategies.integers(8, 80),
    camps=strategies.none() | strategies.integers(3, 9),
    buffer=strategies.floats(0, 26),
    scale=strategies.sampled_from([1, 0.5, 1.5]),
    seed=strategies.integers(0, 1000),
)
def test_no_trained_or_searched_cell_lies_within_the_gap_of_a_hidden_fold(shape, deposits, camps, buffer, scale, seed):
    cells = synthetic_region(Plan({"a": 1}, {}, shape, deposits, camps), seed).deposits
    rule = LabelRule((16 * scale, 16 * scale), buffer * scale)
    classes = rule.classify(KDTree(cells).query(np.argwhere(np.ones(shape)))[0]).reshape(shape)
    sites = Sites(cells + 0.5, np.ones(deposits), np.ones(deposits))
    folds = assign_folds(classes, None, sites, rule, (scale, scale), seed)
    assume(folds is not None)
    labels = Labels.from_stack_cells(classes, folds, sites, rule, (scale, scale))
    assume(labels.fold_numbers)
    # Further than a patch, and than an occurrence sets labels.
    least = max(16, (rule.radius + rule.buffer) / scale)
    for holdout in labels.fold_numbers:
        hidden = labels.scored_ground(holdout)
        assert cells_between(hidden, labels.training_ground(labels.withheld(holdout))) > least
        for fold in labels.search_folds(holdout):
            assert cells_between(hidden, labels.scored_ground(fold, holdout)) > least
            assert (
                cells_between(hidden | (labels.folds == fold), labels.training_ground(labels.withheld(fold, holdout)))
                > least
            )
