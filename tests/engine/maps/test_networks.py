"""These run on the CPU, and on CUDA too where it is present."""

import numpy as np
import pytest
import torch

from geoselect_qgis.engine.evidence.layers import Evidence
from geoselect_qgis.engine.maps import model as model_module
from geoselect_qgis.engine.maps.blend import UNTESTED
from geoselect_qgis.engine.maps.learners.networks.cube import Cube
from geoselect_qgis.engine.maps.learners.networks.ring_training import FastRecipe
from geoselect_qgis.engine.maps.model import Predictor
from geoselect_qgis.engine.maps.recipes.registry import recipe_named
from geoselect_qgis.engine.maps.scoring.metrics import auc
from geoselect_qgis.engine.maps.training.fits import Draw
from geoselect_qgis.engine.maps.training.trainer import Trainer
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.synthetic.regions import Plan, synthetic_region

SMALL = Plan({"a": 3, "b": 1, "c": 2}, {"a": "blob"}, (120, 130), deposits=20)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return torch.device(request.param)


def mapped(predictor, evidence):
    whole = tuple(slice(0, size) for size in evidence.values.shape[1:])
    return predictor(evidence.with_halo(range(len(evidence.layers)), whole))


def unseen_auc(train, test, device, blend=model_module.NETWORKS_ONLY):
    trainer = Trainer(*train.labelled(), recipe_named("fast"), 0, device)
    scores = mapped(Predictor(trainer.model(train.evidence.groups, (), 2, SILENT, blend), device), test.evidence)[0]
    return auc(scores[tuple(test.deposits.T)], scores.ravel())


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_dense_prediction_equals_patch_by_patch_across_tile_edges(recipe, device, monkeypatch):
    monkeypatch.setitem(model_module.TILE, device.type, (37, 37))
    evidence, labels = synthetic_region(SMALL, 0).labelled()
    model = Trainer(evidence, labels, recipe_named(recipe, 1), 0, device).model(evidence.groups, (), 2, SILENT)
    cube = Cube.of(evidence, evidence.groups, model.scaling, device, SILENT)
    edges = np.array([0, 1, 7, 8, 36, 37, 38, 73, 74, 100, 111, 118, 119])
    cells = np.stack(np.meshgrid(edges, np.r_[edges, 129]), -1).reshape(-1, 2)
    patches = cube.patches(cube.corners(cells))
    scores = torch.stack([model.recipe.load([each], device).on_patches(patches).mean(0) for each in model.members])
    scores = scores.sigmoid().cpu().numpy()
    dense = mapped(Predictor(model, device), evidence)[:, cells[:, 0], cells[:, 1]]
    assert scores.std() > 0.005
    np.testing.assert_allclose(dense, [scores.mean(0), scores.std(0)], atol=1e-5)


@pytest.mark.parametrize("signal", ["ring", "dipole"])
def test_the_fast_recipe_learns_shapes_whose_centres_tell_nothing(signal, device):
    plan = Plan({"survey": 4}, {"survey": signal})
    train, test = synthetic_region(plan, 1), synthetic_region(plan, 2)
    centre = test.evidence.values[0]
    assert auc(centre[tuple(test.deposits.T)], centre.ravel()) == pytest.approx(0.5, abs=0.12)
    assert unseen_auc(train, test, device) > 0.85


def test_a_surveys_outline_is_no_evidence(device):
    """Noise that was flown only around the known deposits must not score as if it had found them."""
    regions = [synthetic_region(Plan({"flown": 2, "regional": 1}, deposits=120), seed) for seed in (3, 4)]
    for region in regions:
        region.deposits[:, 1] //= 4
        region.evidence.values[:2, :, 70:] = np.nan
    assert unseen_auc(*regions, device, UNTESTED) < 0.62
    assert unseen_auc(*regions, device) < 0.62  # the outline alone scores 0.86


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_a_seed_fixes_the_weights_and_leaves_global_generators_alone(recipe, device):
    evidence, labels = synthetic_region(SMALL, 0).labelled()
    before = torch.get_rng_state()

    def weights(seed):
        model = Trainer(evidence, labels, recipe_named(recipe, 1), seed, device).model(("a",), (), 1, SILENT)
        return np.concatenate([array.ravel() for array in model.members[0][0].values()])

    first = weights(5)
    assert np.array_equal(first, weights(5))
    assert not np.allclose(first, weights(6))
    assert torch.equal(before, torch.get_rng_state())


def test_a_batch_of_folds_and_seeds_trains_as_each_would_alone(device):
    evidence, labels = synthetic_region(SMALL, 0).labelled()
    draws, logits = [Draw((1,), 0), Draw((1,), 1), Draw((1, 2), 0)], []
    for at_once in (1, 3):
        trainer = Trainer(evidence, labels, recipe_named("fast", 1), 0, device)
        trainer.jobs_at_once = at_once
        trainer.train(evidence.groups, draws, SILENT)
        logits.append([trainer.fits[draw, (group,)].logits[1] for draw in draws for group in evidence.groups])
    assert np.std(logits[0][0] - logits[0][3]) > 0.05
    np.testing.assert_allclose(*logits, atol=0.02)


def test_the_mixed_precision_branches_learn_the_same_on_the_cpu(monkeypatch):
    def logits():
        trainer = Trainer(*synthetic_region(SMALL, 0).labelled(), FastRecipe(1), 0, torch.device("cpu"))
        trainer.jobs_at_once = 2
        trainer.train(("a", "b"), [Draw((1,), 0), Draw((2,), 0)], SILENT)
        return trainer.fits[Draw((2,), 0), ("a",)].logits[2]

    single = logits()
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: True))
    monkeypatch.setattr("geoselect_qgis.engine.maps.training.trainer.patch_dtype", lambda device: torch.bfloat16)
    assert 0 < np.abs(logits() - single).mean() < 0.05 * single.std()


def test_batches_shrink_when_memory_runs_out():
    sizes = []

    class Cramped(FastRecipe):
        def train(self, jobs, progress):
            sizes.append(len(jobs))
            if len(jobs) > 2:
                raise torch.cuda.OutOfMemoryError
            return super().train(jobs, progress)

    trainer = Trainer(*synthetic_region(SMALL, 0).labelled(), Cramped(1), 0, torch.device("cpu"))
    trainer.jobs_at_once = 8
    trainer.train(("a",), [Draw((1,), repeat) for repeat in range(5)], SILENT)
    assert (sizes, trainer.count) == ([5, 2, 2, 1], 5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_card_with_little_memory_still_finishes():
    device = torch.device("cuda", 0)
    trainer = Trainer(*synthetic_region(SMALL, 0).labelled(), FastRecipe(1), 0, device)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 150e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        trainer.train(("a", "b", "c"), [Draw((1,), repeat) for repeat in range(64)], SILENT)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer.count == 3 * 64
    assert trainer.jobs_at_once < 64


def test_nothing_on_the_holdout_reaches_training_or_scaling(device):
    evidence, labels = synthetic_region(SMALL, 0).labelled()
    spoilt = evidence.values.copy()
    # The holdout, and all that its own patches read.
    spoilt[:, torch.max_pool2d(torch.tensor(labels.folds == 1)[None].float(), 17, 1, 8)[0].numpy() > 0] *= -50
    fits = []
    for values in (evidence.values, spoilt):
        trainer = Trainer(Evidence(values, evidence.layers), labels, recipe_named("fast", 1), 0, device)
        trainer.train(evidence.groups, [Draw((1,), 0)], SILENT)
        fits.append(trainer.fits[Draw((1,), 0), ("a",)])
    assert all(np.array_equal(fits[0].weights[name], fits[1].weights[name]) for name in fits[0].weights)
    assert not np.allclose(fits[0].logits[1], fits[1].logits[1])
