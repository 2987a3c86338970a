"""The rule that recommends a subset, on made-up maps whose worth is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

from geoselect_qgis.prospectivity.folds import Roles, Validation
from geoselect_qgis.prospectivity.labels import Sites
from geoselect_qgis.prospectivity.selection import all_that_may_help, cheapest_as_good
from geoselect_qgis.search.strategies import all_choices
from geoselect_qgis.search.strategy import Space


def searched(lifts, camps=60, seed=0, **space):
    """Each group is unit noise, which stands `lift` higher at the deposits. A subset's map is the sum of its groups."""
    noise = np.random.default_rng(seed).normal(size=(len(lifts), camps))
    at_deposits = noise - noise.mean(1, keepdims=True) + np.array(lifts)[:, None]

    def site_ranks(choice):
        return special.ndtr(at_deposits[list(choice)].sum(0) / np.sqrt(len(choice)))

    sites = Sites(np.arange(camps)[:, None] * [100.0, 0], np.ones(camps), np.ones(camps))
    everywhere = np.arange(camps)
    roles = Roles(everywhere, sites.positions, sites.shares, everywhere, everywhere, everywhere)
    objective = SimpleNamespace(site_ranks=site_ranks, metric="auc", folds=Validation({1: roles}, {1: (1,)}))
    values = {choice: site_ranks(choice).mean() for choice in all_choices(len(lifts))}
    return values, objective, Space(len(lifts), **space)


def recommended(values, objective, space):
    return all_that_may_help(values, objective, space, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("lifts", "camps", "expected"),
    [
        pytest.param([2, 0, 0, 1.5], 60, (0, 3), id="noise goes"),
        pytest.param([3, 0.8, 0], 100, (0, 1), id="a weak group stays if its skill is clear"),
        pytest.param([0.6, 0.3], 6, (0, 1), id="a doubtful group stays where camps are few"),
    ],
)
def test_only_what_is_shown_not_to_help_is_dropped(lifts, camps, expected, seed):
    assert recommended(*searched(lifts, camps, seed)) == expected


def test_a_forced_group_stays_though_it_is_noise():
    assert recommended(*searched([2, 0, 0], forced=(2,))) == (0, 2)


@pytest.mark.parametrize("seed", range(5))
def test_something_is_recommended_when_nothing_helps(seed):
    assert recommended(*searched([-0.3, -0.2, -0.5], seed=seed))


def test_a_dearer_subset_must_lead_by_a_standard_error():
    def cost(choice):
        return sum([1, 100][index] for index in choice)

    assert cheapest_as_good(*searched([1, 1], camps=300, cost=cost)) == (0, 1)
    values, objective, space = searched([1, 0.55], camps=12, cost=cost)
    assert values[0, 1] > values[0,]
    assert cheapest_as_good(values, objective, space) == (0,)
