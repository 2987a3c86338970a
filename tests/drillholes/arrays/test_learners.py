"""What every learner between drillholes must do."""

import numpy as np
import pytest

from geoselect_qgis.drillholes.spectral.learners import LEARNERS, Training, TrainingSet
from geoselect_qgis.hosting.serialization import as_bytes, from_bytes

pytestmark = [
    pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS),
    pytest.mark.parametrize("targets", [1, 2]),
]
INPUTS = np.random.default_rng(0).uniform(100, 200, (300, 3)).astype(np.float32)
TRUTH = np.column_stack([np.sin(INPUTS[:, 0] / 20), INPUTS[:, 1] / 40])
KNOWN = slice(200)
UNSEEN = slice(200, None)


def fitted(learner, targets):
    return learner.fit(
        TrainingSet(INPUTS[KNOWN], TRUTH[KNOWN, :targets], Training(draft=True)), np.random.default_rng(0)
    )


def restored(learner, arrays, inputs, targets):
    model = learner(arrays)
    model.check(inputs, targets)
    return model


def test_it_learns_a_curve_in_the_targets_own_units(learner, targets):
    members = fitted(learner, targets).predict(INPUTS[UNSEEN])
    assert members.shape[1:] == (100, targets)
    assert np.square(members.mean(0) - TRUTH[UNSEEN, :targets]).mean() < 0.1 * TRUTH[:, :targets].var(0).mean()


def test_the_same_seed_gives_the_same_model(learner, targets):
    assert np.array_equal(fitted(learner, targets).predict(INPUTS), fitted(learner, targets).predict(INPUTS))


def test_it_stays_within_the_range_that_was_drilled(learner, targets):
    members = fitted(learner, targets).predict(np.vstack([INPUTS * 100, INPUTS * -100]))
    assert (members >= TRUTH[KNOWN, :targets].min(0) - 1e-5).all()
    assert (members <= TRUTH[KNOWN, :targets].max(0) + 1e-5).all()


def test_its_plain_arrays_give_it_back(learner, targets):
    model = fitted(learner, targets)
    assert np.array_equal(restored(learner, model.arrays, 3, targets).predict(INPUTS), model.predict(INPUTS))


def test_it_can_be_sent_to_another_interpreter(learner, targets):
    model = fitted(learner, targets)
    assert np.array_equal(from_bytes(as_bytes(model)).predict(INPUTS), model.predict(INPUTS))


def test_arrays_that_do_not_fit_are_refused(learner, targets):
    arrays = fitted(learner, targets).arrays
    cases = [(arrays, 1, targets), (arrays, 3, targets + 1)]
    cases += [(arrays | {name: array[..., :-1]}, 3, targets) for name, array in arrays.items()]
    for case in cases:
        with pytest.raises(ValueError, match=r"\w"):
            restored(learner, *case)
