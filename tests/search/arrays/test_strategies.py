import math

import numpy as np
import pytest

from geoselect_qgis.core.errors import InputError
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.search.strategies import SCHEDULES, Adaptive, Bandit, Exhaustive, Genetic
from geoselect_qgis.search.strategy import Space, best_first, pareto_front, run_search


def search(strategy, candidates, wanted, noise=0.0, seed=0, **space):
    random = np.random.default_rng(seed)

    def objective(choice, repeat, progress):
        return 0.8 - 0.03 * len(set(choice) ^ set(wanted)) + random.normal(0, noise)

    return run_search(strategy, Space(candidates, **space), objective, random, SILENT)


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
    assert best_first(trials.means())[0] == (1, 3)
    assert 1 - len(trials.scores[1, 3]) / 4000 == pytest.approx(mean_epsilon * 14 / 15, abs=0.03)


def test_bandit_defaults_to_the_papers_run_and_sees_through_noise():
    assert (Bandit().schedule, Bandit().budget(8)) == ("exponential", 1000)
    found = [best_first(search(Bandit(), 6, (0, 4), noise=0.02, seed=seed).means())[0] for seed in range(100)]
    assert found.count((0, 4)) >= 62  # it finds the best of the 63 subsets in about 77 runs of 100, give or take 4


def test_exhaustive_scores_every_non_empty_subset_equally_often():
    trials = search(Exhaustive(repeats=3), 8, wanted=(0, 5, 7))
    assert len(trials.scores) == 255
    assert {len(scores) for scores in trials.scores.values()} == {3}
    assert best_first(trials.means())[0] == (0, 5, 7)


def test_exhaustive_refuses_what_it_cannot_finish():
    with pytest.raises(InputError, match="at most 12 groups"):
        Exhaustive().budget(30)


def test_adaptive_finds_the_best_through_noise_and_stops_early():
    runs = [search(Adaptive(), 8, (1, 4, 6), noise=0.01, seed=seed) for seed in range(10)]
    assert sum(best_first(Adaptive().values(trials, 8))[0] == (1, 4, 6) for trials in runs) >= 9
    assert max(len(trials.order) for trials in runs) < 200


def test_adaptive_spends_more_where_scores_are_noisier():
    spent = [
        np.mean([len(search(Adaptive(), 6, (0, 2), noise, seed).order) for seed in range(4)]) for noise in (0.002, 0.05)
    ]
    assert spent[1] > 1.5 * spent[0]


@pytest.mark.parametrize("strategy", [Adaptive(), Genetic()])
def test_five_among_a_hundred(strategy):
    wanted = (3, 17, 42, 77, 98)
    assert best_first(strategy.values(search(strategy, 100, wanted, noise=0.003), 100))[0] == wanted


def test_genetic_returns_the_known_pareto_front_and_leaves_numpys_generator_alone():
    before, prices = np.random.get_state()[1].copy(), [5, 1, 1, 1, 2, 1, 1, 1, 1, 9]  # noqa: NPY002

    def cost(choice):
        return sum(prices[index] for index in choice)

    trials = search(Genetic(), 10, (1, 4, 9), cost=cost)
    assert pareto_front(trials.means(), cost) == [(1,), (1, 4), (1, 4, 9)]
    assert len(trials.scores) < 512
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize("strategy", [Adaptive(), Genetic(), Bandit(), Exhaustive()])
@pytest.mark.parametrize("forced", [(2,), (0, 1, 2), (0, 1, 2, 3)])
def test_forced_candidates_are_in_every_trial_and_may_stand_alone(strategy, forced):
    trials = search(strategy, 4, forced, forced=forced)
    assert all(set(forced) <= set(choice) for choice in trials.scores)
    assert best_first(strategy.values(trials, 4))[0] == forced
