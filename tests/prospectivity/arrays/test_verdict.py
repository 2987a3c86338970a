import numpy as np
import pytest

from geoselect_qgis.core.progress import Progress
from geoselect_qgis.prospectivity.labels import Sites
from geoselect_qgis.prospectivity.scoring import AucJudge
from geoselect_qgis.search.budget import Budget, announcing_time_left

CAMPS, EACH = 20, 6


@pytest.fixture
def judge():
    centres = np.argwhere(np.ones((5, 4))) * 64 + 30
    positions = centres[:, None] + np.random.default_rng(0).uniform(-6, 6, (CAMPS, EACH, 2))
    return AucJudge([Sites(fold, np.ones(len(fold)), np.ones(len(fold))) for fold in positions.reshape(5, -1, 2)])


def test_intervals_hold_the_truth_when_whole_camps_rise_and_fall_together(judge):
    random = np.random.default_rng(1)
    runs = [
        judge.estimate(random.random(CAMPS).repeat(EACH) + random.normal(0, 0.02, CAMPS * EACH)) for _ in range(400)
    ]
    assert 0.93 <= np.mean([run.low <= 0.5 <= run.high for run in runs]) <= 0.99


def test_the_three_verdicts(judge):
    random = np.random.default_rng(2)
    good, luck = random.uniform(0.7, 0.9, CAMPS * EACH), np.tile([0.11, -0.1], CAMPS // 2).repeat(EACH)
    assert judge.compare(good, good - 0.05).verdict == "better"
    assert judge.compare(good, good + 0.05).verdict == "worse"
    assert judge.compare(good, good - luck).verdict == "not distinguishable"
    assert judge.compare(good, good).verdict == "not distinguishable"
    assert judge.compare(good - 0.3, good - 0.4).verdict == "not distinguishable"  # neither beats chance


def test_a_time_budget_goes_by_the_pace_so_far(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 30)
    budget = Budget(minutes=1, start=0)
    assert budget.allows(done=50, trained=10, more=10)
    assert not budget.allows(done=50, trained=10, more=11)


def test_the_time_left_is_announced(monkeypatch):
    events, clock = [], [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    progress = announcing_time_left(Progress(lambda event: not events.append(event)).part(0.2, 0.6))
    clock[0] = 60
    progress.update(0.1)
    assert ("info", "About 9 minutes left in the search.") in events
