import numpy as np
import pytest

from geoselect_qgis.engine.maps.blend import learn_blend
from geoselect_qgis.engine.maps.learners.networks.device import choose_device
from geoselect_qgis.engine.maps.learners.networks.ring_training import FastRecipe
from geoselect_qgis.engine.maps.learners.per_cell import CellModels, check_cell_models, fit_cell_models
from geoselect_qgis.engine.maps.training.trainer import Trainer
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.synthetic.regions import Plan, SyntheticRegion, synthetic_region


@pytest.fixture(scope="module")
def arrays():
    """Positive where the first two layers have the same sign, and a little higher in the third."""
    random = np.random.default_rng(0)
    samples = random.normal(size=(3, 1950)).astype(np.float32)
    samples[1] = np.abs(samples[1]) * np.sign(samples[0]) * np.repeat([1, -1], 975)
    samples[2, :975] += 0.5
    return fit_cell_models(np.tile(samples, 2), random)


def test_models_rebuilt_from_arrays_know_what_they_were_taught(arrays):
    models, cells = CellModels([arrays]), np.array([[1, -1, 1, -1], [1, -1, -1, 1], [0, 0, 0, 0]], np.float32)
    assert np.sign(models.forest(cells)[0]).tolist() == [1, 1, -1, -1]
    assert np.diff(models.linear(np.array([[0, 0], [0, 0], [0, 1]], np.float32))[0]) == pytest.approx(0.45, abs=0.12)


@pytest.mark.parametrize(("column", "value"), [(0, 0), (1, 10**6), (2, 3), (2, -5)])
def test_a_tree_that_would_loop_or_read_elsewhere_is_refused(arrays, column, value):
    check_cell_models(arrays, 3)
    nodes = arrays["nodes"].copy()
    nodes[0, column] = value
    with pytest.raises(ValueError, match="nodes"):
        check_cell_models(arrays | {"nodes": nodes}, 3)


def shares(region):
    trainer = Trainer(*region.labelled(), FastRecipe(2), 0, choose_device())
    return learn_blend(trainer, region.evidence.groups, None, SILENT).shares


def test_the_networks_take_over_where_shape_matters():
    assert shares(synthetic_region(Plan({"a": 1}, {"a": "ring"}), 0))[0] > 0.75


def test_the_forest_gains_where_groups_matter_only_together():
    evidence = synthetic_region(Plan({"a": 1, "b": 1}), 0).evidence
    together = np.argwhere(evidence.values.prod(0) > 1)
    networks, forest, _ = shares(SyntheticRegion(evidence, np.random.default_rng(0).choice(together, 100)))
    assert forest > 0.35
    assert networks >= 0.4
