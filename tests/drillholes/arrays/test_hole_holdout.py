from dataclasses import replace

import numpy as np
import pytest

from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.drillholes.composites import composite
from geoselect_qgis.drillholes.spectral.features import fit_features
from geoselect_qgis.drillholes.spectral.formats import read_volume_model, write_volume_model
from geoselect_qgis.drillholes.spectral.holdout import search_features
from geoselect_qgis.drillholes.spectral.learners import LEARNERS, VolumeLearner
from geoselect_qgis.drillholes.spectral.prediction import predict_cells
from geoselect_qgis.drillholes.spectral.procedure import RECIPES, SpectralSettings
from geoselect_qgis.drillholes.spectral.wavelets import Wavelets
from geoselect_qgis.drillholes.validation import Splitter
from geoselect_qgis.search.learner import check_shape
from geoselect_qgis.synthetic.deposits import DepositPlan, synthetic_deposit

SEED = 1


@pytest.fixture(scope="module")
def drilling():
    deposit = synthetic_deposit(DepositPlan((12, 32, 36), holes=12), 0)
    values = np.stack(list(deposit.properties.values()), 1).astype(np.float32)
    source = fit_features(deposit.mesh, "", list(deposit.properties), values, Wavelets(directions=12), 6, 0, SILENT)
    lengths = np.ones(len(deposit.holes))
    return source, composite(deposit.mesh, deposit.places, deposit.holes, deposit.assays[:, None], lengths, {})


class Recording:
    def __init__(self, recipe):
        self.recipe = recipe
        self.learnt = {}

    def learn(self, procedure, progress):
        self.learnt[procedure.fold] = self.recipe.learn(procedure, progress)
        return self.learnt[procedure.fold]


@pytest.mark.parametrize("recipe", list(RECIPES))
def test_a_fold_is_predicted_blind_to_its_own_grades(drilling, recipe, monkeypatch):
    source, known = drilling
    hidden = Splitter(known, True, SEED).outer()[0].test
    recording = Recording(RECIPES[recipe])
    monkeypatch.setitem(RECIPES, recipe, recording)

    def searched(targets):
        settings = SpectralSettings(recipe, population=4, generations=3)
        result = search_features(source, replace(known, targets=targets), "grade", settings, SEED, "", None, SILENT)
        return recording.learnt[0], result.predicted, np.isin(result.tested, hidden)

    changed = known.targets.copy()
    changed[hidden] = np.random.default_rng(0).exponential(5 * changed.mean(), (len(hidden), 1))
    before, predicted_before, in_fold = searched(known.targets)
    after, predicted_after, _ = searched(changed)

    assert [choice for choice, _ in after.trials.order] == [choice for choice, _ in before.trials.order]
    assert (after.choice, after.shares) == (before.choice, before.shares)
    assert np.array_equal(predicted_after[in_fold], predicted_before[in_fold])
    # The other folds do learn from those grades.
    assert not np.allclose(predicted_after[~in_fold], predicted_before[~in_fold])


class Plane(VolumeLearner):
    name = "plane"

    @classmethod
    def fit(cls, examples, rng):
        return cls({"slopes": np.linalg.lstsq(examples.inputs, examples.targets, rcond=None)[0]})

    def predict(self, inputs):
        return (inputs @ self.arrays["slopes"])[None]

    def check(self, inputs, targets):
        check_shape(self.arrays, "slopes", inputs, targets)


def test_a_new_learner_joins_the_blend_and_the_model_file_once_listed(drilling, monkeypatch, tmp_path):
    source, known = drilling
    monkeypatch.setitem(LEARNERS, Plane.name, Plane)
    linear = replace(known, targets=source.at(known.cells, SILENT)[:, :3].sum(1, keepdims=True).astype(float))
    settings = SpectralSettings(split="random", population=4, generations=1)
    result = search_features(source, linear, "grade", settings, SEED, "", None, SILENT)
    assert result.findings.shares["plane on the properties"] > 0.9
    write_volume_model(tmp_path / "m.gsmodel", result.model)
    models = result.model, read_volume_model(tmp_path / "m.gsmodel")
    assert np.array_equal(*(predict_cells(model, source, False, SILENT) for model in models), equal_nan=True)
