import math

import numpy as np
import pytest

from geoselect_qgis.engine.errors import InputError
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.search.bandit import SCHEDULES, Bandit
from geoselect_qgis.engine.search.exhaustive import Exhaustive
from geoselect_qgis.engine.search.strategy import run_search


def search(strategy, candidates, wanted, noise=0.0, seed=0):
    random = np.random.default_rng(seed)

    def objective(choice, repeat, progress):
        return 0.8 - 0.03 * len(set(choice) ^ set(wanted)) + random.normal(0, noise)

    return run_search(strategy, candidates, objective, random, SILENT)


@pytest.mark.parametrize(
    ("name", "halfway"),
    [("linear", 0.55), ("exponential", 1 / math.sqrt(10)), ("rational", 4 / 13), ("elliptical", 0.8794228634)],
)
def test_schedules_are_table_a2(name, halfway):
    assert [SCHEDULES[name](step / 1000) for step in (0, 500, 1000)] == pytest.approx([1, halfway, 0.1])


@pytest.mark.parametrize(
    ("name", "mean_epsilon"),
    [("linear", 0.55), ("exponential", 0.3909), ("rational", 0.4163), ("elliptical", 0.8069)],
)
def test_bandit_explores_as_often_as_its_schedule_says(name, mean_epsilon):
    trials = search(Bandit(4000, name), 4, wanted=(1, 3))
    assert trials.ranked()[0] == (1, 3)
    assert 1 - len(trials.scores[1, 3]) / 4000 == pytest.approx(mean_epsilon * 14 / 15, abs=0.03)


def test_bandit_defaults_to_the_papers_run_and_sees_through_noise():
    assert (Bandit().schedule, Bandit().budget(8)) == ("exponential", 1000)
    found = [search(Bandit(), 6, (0, 4), noise=0.02, seed=seed).ranked()[0] for seed in range(20)]
    assert found.count((0, 4)) >= 15


def test_exhaustive_scores_every_non_empty_subset_equally_often():
    trials = search(Exhaustive(repeats=3), 8, wanted=(0, 5, 7))
    assert len(trials.scores) == 255
    assert {len(scores) for scores in trials.scores.values()} == {3}
    assert trials.ranked()[0] == (0, 5, 7)


def test_exhaustive_refuses_what_it_cannot_finish():
    with pytest.raises(InputError, match="at most 12 groups"):
        Exhaustive().budget(30)
