"""One set of checks, over every learner."""

import numpy as np
import pytest
from scipy import ndimage

from geoselect_qgis.core.layers import Evidence
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.learners.context import ContextLearner
from geoselect_qgis.prospectivity.learners.registry import LEARNERS
from geoselect_qgis.prospectivity.scoring import auc
from geoselect_qgis.prospectivity.tiles import Tile
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

PLAN = Plan({"planted": 2, "decoy": 1}, {"planted": "blob"}, (120, 130), deposits=30, strength=1.5)
EVIDENCE, LABELS = synthetic_region(PLAN, 0).labelled()
UNSEEN = synthetic_region(PLAN, 1)


def fit(learner, values=EVIDENCE.values, seed=0):
    trainer = Trainer(Evidence(values, EVIDENCE.layers), LABELS, 1, seed)
    return learner.fit(trainer, EVIDENCE.groups, (1,), 2, SILENT)


def applied(fitted, values, method="predict", window=None):
    window = window or tuple(slice(0, size) for size in values.shape[1:])
    tile = Tile.cut(values, range(len(values)), window, fitted.reach)
    return getattr(fitted, method)(tile, np.ones(values[0][window].shape, bool))


@pytest.fixture(scope="module", params=LEARNERS)
def fitted(request):
    learner = LEARNERS[request.param]
    return learner(fit(learner), EVIDENCE.layers)


def test_it_finds_a_planted_signal_on_new_ground_and_credits_the_right_group(fitted):
    if fitted.name == "roughness":
        pytest.skip("it learns nothing from the deposits, and test_context.py has its own answer")
    logits = applied(fitted, UNSEEN.evidence.values)
    assert logits.shape == (2, *PLAN.shape)
    assert auc(logits.mean(0)[tuple(UNSEEN.deposits.T)], logits.mean(0).ravel()) > 0.8
    planted, decoy = applied(fitted, UNSEEN.evidence.values, "attribute")[:, *UNSEEN.deposits.T].mean(1)
    assert planted > 2 * abs(decoy)


def test_it_stores_plain_finite_arrays(fitted):
    assert all(type(each) is np.ndarray and each.dtype == np.float32 for each in fitted.arrays.values())
    assert all(np.isfinite(each).all() for each in fitted.arrays.values())


def test_no_layers_unit_or_datum_changes_its_map(fitted):
    def converted(values):
        return (values * np.float32([[[1e4]], [[1e-3]], [[3.28]]]) + np.float32([[[5e4]], [[0]], [[-7]]])).astype("f4")

    other = type(fitted)(fit(type(fitted), converted(EVIDENCE.values)), EVIDENCE.layers)
    maps = applied(fitted, UNSEEN.evidence.values), applied(other, converted(UNSEEN.evidence.values))
    assert np.corrcoef(*(each.mean(0).ravel() for each in maps))[0, 1] > 0.999


def test_a_seed_fixes_it_and_its_members_differ(fitted):
    np.testing.assert_equal(fit(type(fitted)), fitted.arrays)
    other = fit(type(fitted), seed=1)
    assert any(not np.array_equal(other.get(name), each) for name, each in fitted.arrays.items())


def test_it_is_blind_to_a_withheld_fold_and_all_that_the_folds_patches_read(fitted):
    spoilt = EVIDENCE.values.copy()
    spoilt[:, ndimage.maximum_filter(LABELS.folds == 1, 2 * min(8, 16 - fitted.reach) + 1)] *= -50
    np.testing.assert_equal(fit(type(fitted), spoilt), fitted.arrays)


def test_tiles_and_single_cells_give_what_the_whole_grid_does_beside_gaps_too(fitted):
    values = UNSEEN.evidence.values.copy()
    values[0, 30:50, 35:60] = values[:, 44:47, 70:] = np.nan
    whole = applied(fitted, values)
    assert np.isfinite(whole).all()
    window = (slice(37, 60), slice(41, 130))
    np.testing.assert_allclose(applied(fitted, values, window=window), whole[:, *window], atol=1e-3)
    cells = np.array([(0, 0), (119, 129), (31, 36), (29, 60), (77, 3)])
    np.testing.assert_allclose(fitted.predict_at(values, range(3), cells), whole[:, *cells.T], atol=1e-3)


def test_validation_logits_are_those_of_its_map(fitted):
    trainer = Trainer(EVIDENCE, LABELS, 1, 0)
    logits = type(fitted).validate(trainer, EVIDENCE.groups, trainer.validation(None), 2, SILENT)[1]
    mapped = applied(fitted, EVIDENCE.values).mean(0)[tuple(trainer.cells[1].cells.T)]
    # Context learners validate with one scaling for all the folds, and a map has its own.
    assert np.corrcoef(logits.mean(0), mapped)[0, 1] > (0.9 if isinstance(fitted, ContextLearner) else 0.9999)


def test_arrays_that_are_missing_or_misshapen_are_refused(fitted):
    for name, array in fitted.arrays.items():
        with pytest.raises((ValueError, KeyError)):
            type(fitted)(fitted.arrays | {name: np.stack([array, array])}, EVIDENCE.layers)
    with pytest.raises((ValueError, KeyError)):
        type(fitted)({}, EVIDENCE.layers)


@pytest.mark.parametrize("name", [name for name, learner in LEARNERS.items() if learner.share is not None])
def test_a_surveys_outline_is_no_evidence_to_a_blended_learner(name):
    """Noise that was flown only around the known deposits must not score as if it had found them."""
    train, test = (synthetic_region(Plan({"flown": 2, "regional": 1}, deposits=120), seed) for seed in (3, 4))
    for region in (train, test):
        region.deposits[:, 1] //= 4
        region.evidence.values[:2, :, 70:] = np.nan
    arrays = LEARNERS[name].fit(Trainer(*train.labelled(), 4, 0), train.evidence.groups, (), 2, SILENT)
    scores = applied(LEARNERS[name](arrays, train.evidence.layers), test.evidence.values).mean(0)
    assert auc(scores[tuple(test.deposits.T)], scores.ravel()) < 0.62  # the outline alone scores 0.86


@pytest.mark.parametrize(("column", "value"), [(0, 0), (1, 10**6), (2, 3), (2, -5)])
def test_a_tree_that_would_loop_or_read_elsewhere_is_refused(column, value):
    arrays = fit(LEARNERS["forest"])
    arrays["0.nodes"][0, column] = value
    with pytest.raises(ValueError, match="nodes"):
        LEARNERS["forest"](arrays, EVIDENCE.layers)
