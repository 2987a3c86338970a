from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from geoselect_qgis.core.layers import Evidence
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.labels import NEGATIVE, POSITIVE, Sites
from geoselect_qgis.prospectivity.pipeline import NestedSearch
from geoselect_qgis.prospectivity.recipes import RECIPES
from geoselect_qgis.prospectivity.settings import Searching
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.search.strategies import Exhaustive
from geoselect_qgis.search.strategy import Space
from geoselect_qgis.synthetic.regions import Plan, SyntheticRegion, paired_region, synthetic_region

PLAN = Plan({"decoy": 1, "planted": 1}, {"planted": "blob"}, (150, 150), deposits=18, strength=1.5)


def nested(evidence, labels, recipe="fast", metric="auc", members=2):
    searching = Searching(Exhaustive(1), metric)
    return NestedSearch(
        Trainer(evidence, labels, min(1, RECIPES[recipe].epochs), 0),
        RECIPES[recipe],
        Space(len(evidence.groups)),
        searching,
        members,
    )


def with_other_labels(labels, fold, evidence):
    """The fold's deposits move to where the decoy is highest, so that a leak would make the decoy look good."""
    hidden = labels.folds == fold
    inside = hidden[labels.sites.cells]
    positions = labels.sites.positions.copy()
    decoy = evidence.values[0]
    positions[inside] = np.argwhere(hidden)[np.argsort(-decoy[hidden])[: 9 * inside.sum() : 9]] + 0.5
    sites = Sites(positions, labels.sites.shares, labels.sites.weights)
    marked = np.zeros(hidden.shape, bool)
    marked[sites.where(inside).cells] = True
    classes = np.where(hidden, np.where(ndimage.maximum_filter(marked, 7), POSITIVE, NEGATIVE), labels.classes)
    return replace(labels, sites=sites, classes=classes.astype(np.uint8))


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_search_the_blend_and_the_map_of_a_fold_are_blind_to_its_labels(recipe):
    evidence, labels = synthetic_region(PLAN, 0).labelled()
    fold = labels.richest_first()[0]
    searches = [nested(evidence, each, recipe) for each in (labels, with_other_labels(labels, fold, evidence))]
    honest, spoilt = (next(each for each in search.run(SILENT).holdouts if each.fold == fold) for search in searches)
    assert honest.groups == spoilt.groups
    first, second = (search.held_out[:, labels.folds == fold] for search in searches)
    np.testing.assert_array_equal(first, second)
    assert np.isfinite(first).all()
    assert honest.auc > spoilt.auc + 0.1


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_search_is_blind_to_its_holdouts_evidence(recipe):
    evidence, labels = synthetic_region(PLAN, 0).labelled()
    spoilt = evidence.values.copy()
    spoilt[:, labels.folds == 2] *= -50
    scores = []
    for values in (evidence.values, spoilt):
        search = nested(Evidence(values, evidence.layers), labels, recipe)
        search.recipe.holdouts(search.trainer, search.searching, 2, SILENT)
        scores.append(search.choose(2, SILENT).values)
    assert scores[0] == scores[1]
    assert scores[0][1,] > 0.8


@pytest.mark.parametrize("recipe", ["fast", "instant"])
def test_two_groups_that_help_only_together_are_kept_and_valued(recipe):
    region = paired_region(Plan({"a": 1, "b": 1, "decoy": 1}, deposits=100), 0)
    selection = nested(*region.labelled(), recipe).run(SILENT)
    assert selection.groups == ("a", "b")
    assert selection.holdout_auc > 0.75
    values = {each.group: each for each in selection.value.groups}
    for group in "ab":
        assert values[group].lost.low > 0.1
        assert values[group].alone.value < 0.6
    assert values["decoy"].lost.value < 0.01


def test_two_camps_are_scored_but_no_selection_is_claimed():
    camp = np.argwhere(np.ones((3, 3))) * 3
    region = SyntheticRegion(synthetic_region(PLAN, 0).evidence, np.concatenate([camp + 20, camp + 120]))
    selection = nested(*region.labelled()).run(SILENT)
    assert selection.groups == ("decoy", "planted")
    assert selection.holdout_auc == selection.holdout_auc_all


def test_the_papers_recipe_searches_on_one_split_and_holds_out_another():
    selection = nested(*synthetic_region(PLAN, 0).labelled(), "paper", "reward", members=1).run(SILENT)
    assert "planted" in selection.groups
    assert len(selection.holdouts) == 1
    assert selection.fits == 3 + len({selection.groups, selection.candidates})
