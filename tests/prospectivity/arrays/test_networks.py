"""These run on the CPU, and on CUDA too where it is present."""

import numpy as np
import pytest
import torch

from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.prospectivity.blend import Blend
from geoselect_qgis.prospectivity.fits import Draw
from geoselect_qgis.prospectivity.learners.convolutional import RingNetworks
from geoselect_qgis.prospectivity.learners.learner import TILE
from geoselect_qgis.prospectivity.learners.registry import LEARNERS
from geoselect_qgis.prospectivity.model import Predictor, fit_model
from geoselect_qgis.prospectivity.networks.device import exact
from geoselect_qgis.prospectivity.networks.paper import PaperArchitecture
from geoselect_qgis.prospectivity.networks.patches import Cube
from geoselect_qgis.prospectivity.networks.rings import RingArchitecture
from geoselect_qgis.prospectivity.scoring import auc
from geoselect_qgis.prospectivity.tiles import Tile
from geoselect_qgis.prospectivity.trainer import Trainer
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

SMALL = Plan({"a": 3, "b": 1, "c": 2}, {"a": "blob"}, (120, 130), deposits=20)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return request.param


def trainer_on(device, region=None, epochs=1):
    trainer = Trainer(*(region or synthetic_region(SMALL, 0)).labelled(), epochs, 0)
    trainer.device = device
    return trainer


def mapped(trainer, name, evidence):
    model = fit_model(trainer, evidence.groups, (), 2, Blend({name: 1}, {name: 1}, 0), SILENT)
    whole = tuple(slice(0, size) for size in evidence.values.shape[1:])
    return Predictor(model, trainer.device)(Tile.cut(evidence.values, range(len(evidence.layers)), whole, model.reach))


@pytest.mark.parametrize(("name", "architecture"), [("networks", RingArchitecture()), ("paper", PaperArchitecture())])
def test_dense_prediction_equals_patch_by_patch_across_tile_edges(name, architecture, device, monkeypatch):
    monkeypatch.setitem(TILE, device, (37, 37))
    trainer = trainer_on(device)
    evidence = trainer.evidence
    edges = np.array([0, 1, 7, 8, 36, 37, 38, 73, 74, 100, 111, 118, 119])
    cells = np.stack(np.meshgrid(edges, np.r_[edges, 129]), -1).reshape(-1, 2)
    dense = mapped(trainer, name, evidence)[:2, cells[:, 0], cells[:, 1]]
    cube = Cube.of(evidence, evidence.groups, trainer.scaling(()), torch.device(device), SILENT)
    patches = cube.patches(cube.corners(cells))
    networks = LEARNERS[name].networks_of(evidence.groups)
    members = [[trainer.fits[Draw((), member), groups].weights for groups in networks] for member in range(2)]
    scores = torch.stack([architecture.load([each], patches.device).on_patches(patches).mean(0) for each in members])
    scores = scores.sigmoid().cpu().numpy()
    assert scores.std() > 0.005
    np.testing.assert_allclose(dense, [scores.mean(0), scores.std(0)], atol=1e-5)


@pytest.mark.parametrize("signal", ["ring", "dipole"])
def test_the_networks_learn_shapes_whose_centres_tell_nothing(signal, device):
    train, test = (synthetic_region(Plan({"survey": 4}, {"survey": signal}), seed) for seed in (1, 2))
    centre = test.evidence.values[0]
    assert auc(centre[tuple(test.deposits.T)], centre.ravel()) == pytest.approx(0.5, abs=0.12)
    scores = mapped(trainer_on(device, train, epochs=4), "networks", test.evidence)[0]
    assert auc(scores[tuple(test.deposits.T)], scores.ravel()) > 0.85


@pytest.mark.parametrize("name", ["networks", "paper"])
def test_training_leaves_torchs_generator_alone_and_repeats_on_the_device(name, device):
    before = torch.get_rng_state()
    first, second = (LEARNERS[name].fit(trainer_on(device), ("a",), (), 1, SILENT) for _ in range(2))
    np.testing.assert_equal(first, second)
    assert torch.equal(before, torch.get_rng_state())


def test_a_batch_of_folds_and_seeds_trains_as_each_would_alone(device):
    draws = [Draw((1,), 0), Draw((1,), 1), Draw((1, 2), 0)]
    logits = []
    for at_once in (1, 3):
        trainer = trainer_on(device)
        trainer.jobs_at_once = at_once
        RingNetworks.train(trainer, ("a", "b", "c"), draws, SILENT)
        logits.append([trainer.fits[draw, (group,)].logits[1] for draw in draws for group in "abc"])
    assert np.std(logits[0][0] - logits[0][3]) > 0.05
    np.testing.assert_allclose(*logits, atol=0.02)


def test_the_mixed_precision_branches_learn_the_same_on_the_cpu(monkeypatch):
    def logits():
        trainer = trainer_on("cpu")
        trainer.jobs_at_once = 2
        RingNetworks.train(trainer, ("a", "b"), [Draw((1,), 0), Draw((2,), 0)], SILENT)
        return trainer.fits[Draw((2,), 0), ("a",)].logits[2]

    single = logits()
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: True))
    monkeypatch.setattr(RingArchitecture, "patch_dtype", lambda self, device: torch.bfloat16)
    assert 0 < np.abs(logits() - single).mean() < 0.05 * single.std()


def test_batches_shrink_when_memory_runs_out(monkeypatch):
    sizes = []
    roomy = RingArchitecture.train

    def cramped(self, jobs, epochs, progress):
        sizes.append(len(jobs))
        if len(jobs) > 2:
            raise torch.cuda.OutOfMemoryError
        return roomy(self, jobs, epochs, progress)

    monkeypatch.setattr(RingArchitecture, "train", cramped)
    trainer = trainer_on("cpu")
    trainer.jobs_at_once = 8
    RingNetworks.train(trainer, ("a",), [Draw((1,), repeat) for repeat in range(5)], SILENT)
    assert (sizes, trainer.count) == ([5, 2, 2, 1], 5)


def test_overlapping_runs_leave_cudnn_as_it_was():
    cudnn = torch.backends.cudnn
    before = (cudnn.deterministic, cudnn.allow_tf32)
    first, second = exact(torch.device("cuda")), exact(torch.device("cuda"))
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert (cudnn.deterministic, cudnn.allow_tf32) == (True, False) != before
    second.__exit__(None, None, None)
    assert (cudnn.deterministic, cudnn.allow_tf32) == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_card_with_little_memory_still_finishes():
    trainer = trainer_on("cuda")
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 150e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        RingNetworks.train(trainer, ("a", "b", "c"), [Draw((1,), repeat) for repeat in range(64)], SILENT)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer.count == 3 * 64
    assert trainer.jobs_at_once < 64
