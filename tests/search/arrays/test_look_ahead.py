"""Fits that are made ahead must change nothing but the time that a search takes."""

import numpy as np
import pytest

from geoselect_qgis.core.arrays import generator
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.search import budget as budgets
from geoselect_qgis.search.budget import Budget
from geoselect_qgis.search.strategies import Adaptive, Bandit, Exhaustive, Genetic
from geoselect_qgis.search.strategy import LookAhead, Space, run_search

STRATEGIES = [Bandit(300), Exhaustive(2), Genetic(8, 4), Adaptive(40)]


def search(strategy, batch_size, most_fits=None, forced=(), decimals=9):
    """The trials in order, and the batches that were fitted. Without a batch size, there is no look-ahead."""
    scores = {}
    batches = []

    def fit(trials, progress):
        batches.append(trials)
        for choice, repeat in trials:
            assert (choice, repeat) not in scores
            noise = generator(0, choice, repeat).normal(0, 0.02)
            scores[choice, repeat] = round(0.8 - 0.02 * len(set(choice) ^ {1, 4}) + noise, decimals)

    def objective(choice, repeat, progress):
        if not batch_size:
            fit([(choice, repeat)], progress)
        return scores[choice, repeat]

    budget = Budget(most_fits)

    def spent():
        return not budget.allows(len(scores), len(scores), 1)

    def affordable():
        return budget.largest_batch(len(scores), len(scores), batch_size, 0)

    ahead = LookAhead(scores.__contains__, fit, affordable, most_fits) if batch_size else None
    trials = run_search(
        strategy, Space(7, forced=forced), objective, np.random.default_rng(0), SILENT, spent, None, ahead
    )
    return trials.order, batches


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda strategy: strategy.name)
@pytest.mark.parametrize("forced", [(), (2,)])
def test_a_search_makes_the_same_choices_from_fewer_batches(strategy, forced):
    expected, singles = search(strategy, None, forced=forced)
    trials, batches = search(strategy, 32, forced=forced)
    assert trials == expected
    assert len(batches) < len(singles)
    assert max(map(len, batches)) <= 32


def test_the_bandit_breaks_ties_in_the_same_way():
    assert search(Bandit(300), 32, decimals=1)[0] == search(Bandit(300), None, decimals=1)[0]


def test_the_bandits_greedy_steps_are_fitted_ahead_too_and_few_in_vain():
    trials, batches = search(Bandit(1000), 128)
    assert len(batches) < len(trials) / 20
    assert sum(map(len, batches)) < 1.3 * len(trials)


def test_batches_of_one_make_no_fit_in_vain():
    trials, batches = search(Bandit(300), 1)
    assert [choice for ((choice, _),) in batches] == [choice for choice, _ in trials]


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda strategy: strategy.name)
def test_a_budget_of_fits_is_kept_and_ends_the_search_at_the_same_trial(strategy):
    expected, _ = search(strategy, None, most_fits=12)
    trials, batches = search(strategy, 32, most_fits=12)
    assert trials == expected
    assert len(batches) < sum(map(len, batches)) == 12


def test_batches_start_small_and_fit_into_a_budget_of_minutes(monkeypatch):
    monkeypatch.setattr(budgets.time, "monotonic", lambda: 20.0)
    budget = Budget(minutes=1, start=0)
    assert budget.largest_batch(0, 0, most=100, reserved=4) == 1
    assert budget.largest_batch(10, 10, most=100, reserved=4) == 10
    assert budget.largest_batch(10, 10, most=100, reserved=15) == 5  # 2 s a fit, and 40 s left
