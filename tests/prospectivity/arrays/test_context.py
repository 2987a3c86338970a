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
from geoselect_qgis.prospectivity.tiles import Tile
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

UNRANKED = np.array([[-1e3, 1e3]])  # as knots and as scores, these leave a layer as it is


def whole(values):
    return Tile.cut(values, range(len(values)), tuple(slice(0, size) for size in values.shape[1:]), CONTEXT_REACH)


def features(layer):
    table, cover = context.context_features(whole(layer[None]), UNRANKED, UNRANKED, np.ones(layer.shape, bool))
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
    assert np.nanmin(found["slope"]) == pytest.approx(0.05 * context.SLOPE_CELLS, rel=1e-3)
    assert np.nanmax(found["slope"]) == pytest.approx(0.05 * context.SLOPE_CELLS, rel=1e-3)
    assert np.nanmax([found["rough"], found["rough around"]]) < 0.01


def test_ranks_tame_a_long_tail_and_leave_a_class_as_it_is():
    normal = np.random.default_rng(0).normal(size=20_000)
    assays = np.exp(3 * normal)
    ordinary = np.abs(normal) < 2.5
    np.testing.assert_allclose(np.interp(assays, *context.rank_knots(assays))[ordinary], normal[ordinary], atol=0.1)
    assert np.interp([0, 0.5, 1], *context.rank_knots(1.0 * (normal > 2))) == pytest.approx([0, 0.5, 1])


def test_roughness_is_highest_along_a_contact():
    evidence, labels = synthetic_region(Plan({"geology": 1}, shape=(120, 130)), 0).labelled()
    values = (np.indices((120, 130))[1:] >= 65).astype(np.float32)
    arrays = Roughness.fit(Trainer(Evidence(values, evidence.layers), labels, 0, 0), ("geology",), (), 2, SILENT)
    across = Roughness(arrays, evidence.layers).predict(whole(values), np.ones((120, 130), bool)).mean((0, 1))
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


def test_a_few_cells_have_the_features_that_they_have_among_all():
    random = np.random.default_rng(0)
    layers = np.where(random.random((1, 50, 60)) < 0.3, np.nan, random.normal(size=(1, 50, 60))).astype(np.float32)
    few = random.random((50, 60)) < 0.05
    sparse, dense = (context.context_features(whole(layers), UNRANKED, UNRANKED, each) for each in (few, few | True))
    for own, all_cells in zip(sparse, dense, strict=True):
        np.testing.assert_allclose(own, all_cells[..., few.ravel()], atol=1e-5)
