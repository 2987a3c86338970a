import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from geoselect_qgis.search.trees import SAMPLES_AT_ONCE, Forest

# Two trees: one splits its second input at 0.5, and the other is a lone leaf.
NODES = np.array([[1, 2, 1, 0.5, 0], [-1, -1, -2, -2, 10], [-1, -1, -2, -2, 20], [-1, -1, -2, -2, 2]], np.float32)
SMALL = Forest(NODES, np.array([3, 1], np.float32), 2)


@pytest.mark.parametrize("samples", [1, 7, SAMPLES_AT_ONCE + 1])
@pytest.mark.parametrize("inputs", [1, 12])
def test_it_predicts_what_scikit_learn_does(inputs, samples):
    random = np.random.default_rng(0)
    known = random.normal(size=(400, inputs))
    targets = known[:, :1] + random.normal(size=(400, 3))
    table = random.normal(size=(samples, inputs))

    regressor = RandomForestRegressor(19, random_state=0).fit(known, targets)
    forest = Forest.of(regressor.estimators_, lambda values: values[:, :, 0])
    assert forest(table) == pytest.approx(regressor.predict(table), abs=1e-5)

    classifier = RandomForestClassifier(19, random_state=0).fit(known, targets[:, 0] > 0)
    forest = Forest.of(classifier.estimators_, lambda votes: votes[:, 0] / votes[:, 0].sum(1, keepdims=True))
    assert forest(table) == pytest.approx(classifier.predict_proba(table), abs=1e-5)


def test_an_input_on_the_threshold_in_single_precision_goes_left():
    inputs = [-np.inf, 0.5, 0.5 + 1e-12, 0.500001, np.inf, np.nan]
    assert SMALL(np.column_stack([np.zeros(6), inputs]))[:, 0].tolist() == [6, 6, 6, 11, 11, 11]


def test_no_samples_give_no_predictions():
    assert SMALL(np.empty((0, 2))).shape == (0, 1)


@pytest.mark.parametrize(("column", "value"), [(0, 0), (1, 3), (1, -1), (2, 2), (2, -1)])
def test_a_tree_that_loops_or_leads_outside_is_refused(column, value):
    SMALL.check(1)
    nodes = NODES.copy()
    nodes[0, column] = value
    with pytest.raises(ValueError, match="nodes"):
        replace(SMALL, nodes=nodes).check(1)


def test_walking_needs_no_scikit_learn():
    code = (
        "import sys; sys.modules['sklearn'] = None; import numpy as np;"
        "import geoselect_qgis.drillholes.spectral.prediction; from geoselect_qgis.search.trees import Forest;"
        "print(Forest(np.array([[-1, -1, -2, -2, 3.0]]), np.ones(1), 1)(np.zeros((1, 1))).item())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "3.0"
