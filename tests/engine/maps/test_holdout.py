import numpy as np
from scipy import ndimage

from geoselect_qgis.engine.evidence.layers import Evidence
from geoselect_qgis.engine.maps.holdout import NestedSearch
from geoselect_qgis.engine.maps.learners.networks.device import choose_device
from geoselect_qgis.engine.maps.recipes.registry import recipe_named
from geoselect_qgis.engine.maps.selection.objective import MapObjective
from geoselect_qgis.engine.maps.training.trainer import Trainer
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.search.strategies.exhaustive import Exhaustive
from geoselect_qgis.engine.search.strategy import Space
from geoselect_qgis.engine.synthetic.regions import Plan, SyntheticRegion, synthetic_region

PLAN = Plan({"decoy": 1, "planted": 1}, {"planted": "blob"}, (150, 150), deposits=18, strength=1.5)


def trainer_of(evidence, labels, recipe="fast"):
    return Trainer(evidence, labels, recipe_named(recipe, 1), 0, choose_device())


def select(trainer, strategy, metric, members, **more):
    return NestedSearch(trainer, strategy, Space(len(trainer.evidence.groups)), metric, members, **more).run(SILENT)


def test_the_search_is_blind_to_its_holdout():
    evidence, labels = synthetic_region(PLAN, 0).labelled()
    spoilt = evidence.values.copy()
    spoilt[:, ndimage.maximum_filter(labels.folds == 2, 17)] *= -50
    scores = []
    for values in (evidence.values, spoilt):
        objective = MapObjective(trainer_of(Evidence(values, evidence.layers), labels), 2, "auc", 1)
        objective.trainer.train(evidence.groups, objective.draws(), SILENT)
        scores.append([objective(choice, 0, SILENT) for choice in [(0,), (1,), (0, 1)]])
    assert scores[0] == scores[1]
    assert scores[0][1] > 0.8


def test_two_camps_are_scored_but_no_selection_is_claimed():
    camp = np.argwhere(np.ones((3, 3))) * 3
    region = SyntheticRegion(synthetic_region(PLAN, 0).evidence, np.concatenate([camp + 20, camp + 120]))
    selection = select(trainer_of(*region.labelled()), Exhaustive(1), "auc", 2)
    assert selection.groups == ("decoy", "planted")
    assert selection.holdout_auc == selection.holdout_auc_all


def test_the_papers_recipe_searches_on_one_split_and_holds_out_another():
    selection = select(trainer_of(*synthetic_region(PLAN, 0).labelled(), "paper"), Exhaustive(1), "reward", 1)
    assert "planted" in selection.groups
    assert len(selection.holdouts) == 1
    assert selection.fits == 3 + len({selection.groups, selection.candidates})
