"""The context features, against answers that are known beforehand."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from scipy import ndimage

from geoselect_qgis.core.layers import Evidence
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity import features as context
from geoselect_qgis.prospectivity.features import TRUNCATION
from geoselect_qgis.prospectivity.labels import CONTEXT_REACH
from geoselect_qgis.prospectivity.learners.context import Roughness
from geoselect_qgis.prospectivity.table import tabulate
from geoselect_qgis.prospectivity.tiles import Tile
from geoselect_qgis.synthetic.regions import Plan, synthetic_region


def padded(layers):
    return np.pad(layers, ((0, 0), *[(CONTEXT_REACH, CONTEXT_REACH)] * 2), constant_values=np.nan)


def whole(shape):
    return slice(0, shape[0]), slice(0, shape[1])


def features(layer):
    table, cover = context.context_features(padded(layer[None]), whole(layer.shape))
    return dict(zip([*context.FEATURES, "cover"], np.r_[table[0], cover].reshape(-1, *layer.shape), strict=True))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    shape=strategies.tuples(strategies.integers(2, 70), strategies.integers(2, 70)),
    missing=strategies.floats(0, 0.8),
    seed=strategies.integers(0, 1000),
)
def test_each_blur_is_scipys_gaussian_mean_of_the_known_cells(shape, missing, seed):
    random = np.random.default_rng(seed)
    layer = np.where(random.random(shape) < missing, np.nan, random.normal(size=shape)).astype(np.float32)
    known = ~np.isnan(layer)
    found = features(layer)
    for name, width in {"near": context.NEAR, "middle": context.MIDDLE, "far": context.FAR}.items():
        total, weight = (
            ndimage.gaussian_filter(each, width, mode="constant", truncate=TRUNCATION)
            for each in (np.nan_to_num(layer), known.astype(float))
        )
        np.testing.assert_allclose(found[name][known], total[known] / weight[known], atol=1e-4)
    np.testing.assert_array_equal(found["cover"] == 1, known)


def test_a_layer_fades_out_beyond_its_edge():
    found = features(np.where(np.indices((60, 60))[1] < 30, 2, np.nan).astype(np.float32))
    cover = found["cover"][30]
    assert 0 <= -np.diff(cover).max() <= -np.diff(cover).min() < 0.2
    assert not cover[38:].any()
    np.testing.assert_allclose(found["level"][30, :38], 2, rtol=1e-4)


def test_a_plane_has_its_slope_and_no_roughness_right_up_to_a_gap_and_the_edge():
    rows, columns = np.indices((50, 60), np.float32)
    layer = 0.03 * rows + 0.04 * columns
    layer[20:30, 25:40] = np.nan
    found = features(layer)
    assert np.nanmin(found["slope"]) == pytest.approx(0.05 * context.SLOPE_LAG, rel=1e-3)
    assert np.nanmax(found["slope"]) == pytest.approx(0.05 * context.SLOPE_LAG, rel=1e-3)
    assert np.nanmax([found["rough"], found["rough around"]]) < 0.01


def test_ranks_tame_a_long_tail_and_leave_a_class_as_it_is():
    normal = np.random.default_rng(0).normal(size=20_000)
    assays = np.exp(3 * normal)
    ordinary = np.abs(normal) < 2.5
    np.testing.assert_allclose(
        np.interp(assays, *context.normal_score_knots(assays))[ordinary], normal[ordinary], atol=0.1
    )
    assert np.interp([0, 0.5, 1], *context.normal_score_knots(1.0 * (normal > 2))) == pytest.approx([0, 0.5, 1])


def test_roughness_is_highest_along_a_contact():
    evidence, labels = synthetic_region(Plan({"geology": 1}, shape=(120, 130)), 0).labelled()
    values = (np.indices((120, 130))[1:] >= 65).astype(np.float32)
    table = tabulate(Evidence(values, evidence.layers), labels, 0, SILENT)
    scaling = table.feature_scaling
    scores = context.normal_scores(
        Tile.cut(values, [0], whole((120, 130)), CONTEXT_REACH), scaling.knots, scaling.scores
    )
    cells = context.Cells(
        values.reshape(1, -1), *context.context_features(scores, whole((120, 130)), table.feature_scaling)
    )
    across = Roughness.fit_subset(table, ("geology",), (), 2).predict(cells).reshape(-1, 130).mean(0)
    assert set(np.argsort(across)[-2:]) == {64, 65}
    assert np.ptp(np.r_[across[:50], across[80:]]) < 1e-4


@settings(derandomize=True, deadline=None, max_examples=200)
@given(strategies.lists(strategies.integers(0, 30), min_size=6, max_size=6), strategies.integers(0, 16))
def test_a_tile_is_a_window_of_the_mirrored_grid(numbers, halo):
    (top, bottom, height), (left, right, width) = sorted(numbers[:3]), sorted(numbers[3:])
    values = np.random.default_rng(0).random((2, height + 1, width + 1))
    tile = Tile.cut(values, [1], (slice(top, bottom + 1), slice(left, right + 1)), halo)
    mirrored = np.pad(values[1], halo, "reflect")
    np.testing.assert_array_equal(tile.values[0], mirrored[top : bottom + 1 + 2 * halo, left : right + 1 + 2 * halo])


def test_a_window_of_many_layers_has_the_features_that_each_has_alone_on_the_whole_grid():
    random = np.random.default_rng(0)
    layers = random.normal(size=(4, 50, 60)).astype(np.float32)
    layers[:2, random.random((50, 60)) < 0.3] = np.nan
    layers[2, 10:40, 25:] = np.nan
    window = (slice(7, 42), slice(19, 60))
    table, cover = context.context_features(padded(layers), window)
    for index, layer in enumerate(layers):
        alone = np.array(list(features(layer).values()))[:, *window].reshape(len(context.FEATURES) + 1, -1)
        np.testing.assert_allclose(np.vstack([table[index], cover[index]]), alone, atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    strategies.sampled_from([1e-12, 1e-3, 1, 1e9]),
    strategies.sampled_from([0, 3, 57_000]),
    strategies.floats(0, 0.9),
    strategies.integers(0, 1000),
)
def test_normal_scores_are_numpys_interpolation_in_any_unit_and_with_ties(unit, datum, censored, seed):
    random = np.random.default_rng(seed)
    assays = np.exp(2 * random.normal(size=(2, 40, 50)))
    values = (unit * (datum + assays.clip(min=np.quantile(assays, censored)))).astype(np.float32)
    values[1, 0, :3] = np.nan, np.inf, -np.inf
    knots, scores = np.float32(context.normal_score_knots(values[0].ravel()))
    found = context.normal_scores(
        Tile.cut(values, [0, 1], whole((40, 50)), 0), np.array([knots] * 2), np.array([scores] * 2)
    )
    np.testing.assert_allclose(found, np.interp(values, knots, scores), atol=1e-5)
