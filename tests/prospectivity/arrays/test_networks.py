"""These run on the CPU, and on CUDA too where it is present."""

import numpy as np
import pytest
import torch

from geoselect_qgis.core.arrays import generator
from geoselect_qgis.core.errors import CancelledError
from geoselect_qgis.core.progress import SILENT, Progress
from geoselect_qgis.prospectivity.blend import Blend, Split
from geoselect_qgis.prospectivity.labels import Sampler
from geoselect_qgis.prospectivity.learners.convolutional import TILE, PaperNetwork, RingNetworks
from geoselect_qgis.prospectivity.learners.registry import LEARNERS
from geoselect_qgis.prospectivity.model import Model, Predictor, fit_networks
from geoselect_qgis.prospectivity.networks import paper
from geoselect_qgis.prospectivity.networks.fits import NetworkFits
from geoselect_qgis.prospectivity.networks.operations import depthwise_convolution, exact
from geoselect_qgis.prospectivity.networks.paper import PaperArchitecture
from geoselect_qgis.prospectivity.networks.patches import Cube
from geoselect_qgis.prospectivity.networks.rings import RingArchitecture
from geoselect_qgis.prospectivity.networks.shapes import paper_shapes
from geoselect_qgis.prospectivity.networks.tasks import Task
from geoselect_qgis.prospectivity.scoring import auc
from geoselect_qgis.prospectivity.table import tabulate
from geoselect_qgis.prospectivity.tiles import Tile
from geoselect_qgis.synthetic.regions import Plan, synthetic_region

SMALL = Plan({"a": 3, "b": 1, "c": 2}, {"a": "blob"}, (120, 130), deposits=20)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return request.param


def fits_on(device, name="networks", region=None, epochs=1, at_once=None):
    evidence, labels = (region or synthetic_region(SMALL, 0)).labelled()
    fits = NetworkFits(LEARNERS[name].training_data(evidence, tabulate(evidence, labels, 0, SILENT), epochs))
    fits.device = device
    fits.jobs_at_once = at_once
    return fits


def mapped(fits, evidence):
    name = fits.data.architecture
    networks = fit_networks(fits, Split(None, np.zeros(len(evidence.layers), bool)), evidence.groups, 2, SILENT)
    model = Model(evidence.layers, {name: networks.arrays}, Blend.prior([name]), (16, 16))
    whole = tuple(slice(0, size) for size in evidence.values.shape[1:])
    return Predictor(model, fits.device)(Tile.cut(evidence.values, range(len(evidence.layers)), whole, model.reach))


@pytest.mark.parametrize(("name", "architecture"), [("networks", RingArchitecture()), ("paper", PaperArchitecture())])
def test_dense_prediction_equals_patch_by_patch_across_tile_edges(name, architecture, device, monkeypatch):
    monkeypatch.setitem(TILE, device, (37, 37))
    fits = fits_on(device, name)
    evidence = fits.data.evidence
    edges = np.array([0, 1, 7, 8, 36, 37, 38, 73, 74, 100, 111, 118, 119])
    cells = np.stack(np.meshgrid(edges, np.r_[edges, 129]), -1).reshape(-1, 2)
    dense = mapped(fits, evidence)[:2, cells[:, 0], cells[:, 1]]
    logits = []
    for groups in LEARNERS[name].networks_of(evidence.groups):
        cube = Cube.of(evidence, groups, fits.data.scaling, torch.device(device), SILENT)
        members = architecture.load([fits[Task(groups, (), member)].weights for member in range(2)], cube.values.device)
        logits.append(members.on_patches(cube.patches(cube.corners(cells))))
    scores = torch.stack(logits).mean(0)
    scores = scores.sigmoid().cpu().numpy()
    assert scores.std() > 0.005
    np.testing.assert_allclose(dense, [scores.mean(0), scores.std(0)], atol=1e-5)


@pytest.mark.parametrize("signal", ["ring", "dipole"])
def test_the_networks_learn_shapes_whose_centres_tell_nothing(signal, device):
    train, test = (synthetic_region(Plan({"survey": 4}, {"survey": signal}), seed) for seed in (1, 2))
    centre = test.evidence.values[0]
    assert auc(centre[tuple(test.deposits.T)], centre.ravel()) == pytest.approx(0.5, abs=0.12)
    scores = mapped(fits_on(device, "networks", train, epochs=4), test.evidence)[0]
    assert auc(scores[tuple(test.deposits.T)], scores.ravel()) > 0.85


@pytest.mark.parametrize("name", ["networks", "paper"])
def test_training_leaves_torchs_settings_alone_and_repeats_on_the_device(name, device):
    before = (torch.get_rng_state().tolist(), torch.get_num_threads())
    task = Task(("a",), (), 0)
    first, second = (fits_on(device, name) for _ in range(2))
    for fits in (first, second):
        fits.train([task], SILENT)
    np.testing.assert_equal(first[task].weights, second[task].weights)
    assert (torch.get_rng_state().tolist(), torch.get_num_threads()) == before


def test_a_batch_of_folds_and_seeds_trains_as_each_would_alone(device):
    tasks = [Task((group,), *draw) for group in "ab" for draw in [((1,), 0), ((1,), 1), ((1, 2), 0)]]
    logits = []
    for at_once in (1, 3):
        fits = fits_on(device, at_once=at_once)
        fits.train(tasks, SILENT)
        logits.append([fits[task].logits[1] for task in tasks])
    assert np.std(logits[0][0] - logits[0][1]) > 0.05
    np.testing.assert_allclose(*logits, atol=0.02)


def test_the_mixed_precision_branches_learn_the_same_on_the_cpu(monkeypatch):
    def logits():
        fits = fits_on("cpu", at_once=2)
        fits.train([Task(("a",), (fold,), 0) for fold in (1, 2)], SILENT)
        return fits[Task(("a",), (2,), 0)].logits[2]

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
    fits = fits_on("cpu", at_once=8)
    fits.train(RingNetworks.tasks(("a",), (1,), 5), SILENT)
    assert (sizes, fits.trained) == ([5, 2, 2, 1], 5)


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
    fits = fits_on("cuda")
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 60e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        fits.train(RingNetworks.tasks(("a", "b", "c"), (1,), 64), SILENT)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert fits.trained == 3 * 64
    assert fits.jobs_at_once < 64


MIXED_WORK = [Task(("a",), (1,), 0), Task(("a",), (1,), 1), Task(("b", "c"), (1,), 0), Task(("a", "c"), (1,), 2)]


def paper_fits(device, at_once, work=MIXED_WORK):
    """On a region in which one group has a gap, where only the networks that read nothing else must abstain."""
    region = synthetic_region(SMALL, 0)
    region.evidence.values[region.evidence.members["a"], ::2] = np.nan
    fits = fits_on(device, "paper", region, 2, at_once)
    fits.train(work, SILENT)
    assert fits.device == device
    return fits


def assert_same_fits(fits, expected, tolerance):
    """The tolerance is a share of the spread of each fit's logits."""
    assert fits.keys() == expected.keys()
    for key, fit in expected.items():
        assert np.abs(fits[key].logits[1] - fit.logits[1]).mean() < tolerance * fit.logits[1].std()
        np.testing.assert_array_equal(fits[key].logits[1] == 0, fit.logits[1] == 0)
        assert {name: array.shape for name, array in fits[key].weights.items()} == paper_shapes(
            fit.weights["first"].shape[1]
        )


def test_a_batch_of_the_papers_networks_trains_as_each_would_alone(device):
    alone = paper_fits(device, None if device == "cpu" else 1)
    assert_same_fits(paper_fits(device, 4), alone, 0.01 if device == "cpu" else 0.05)
    first, second = (alone[Task(("a",), (1,), repeat)].logits[1] for repeat in range(2))
    assert np.abs(first - second).mean() > 0.1 * first.std()


def test_the_papers_network_trains_as_a_plain_loop_of_torchs_own_layers(device, monkeypatch):
    """In single precision, as on a GPU without bfloat16, and from the same random numbers."""
    monkeypatch.setattr(paper, "patch_dtype", lambda device: torch.float32)
    fits = fits_on(device, "paper", epochs=2, at_once=4)
    fits.train(MIXED_WORK, SILENT)
    assert fits.device == device

    subset = ("a", "c")
    rng = generator(0, subset, (1,), 2)
    nn = torch.nn
    layers = {"first": nn.Conv2d(5, 64, 3), "second": nn.Conv2d(64, 64, 3), "third": nn.Conv2d(64, 64, 3)}
    layers |= {"dense": nn.Conv2d(64, 16, 3), "output": nn.Conv2d(16, 1, 1)}
    for part in ("weight", "bias"):
        for layer in layers.values():
            values = rng.uniform(-1, 1, getattr(layer, part).shape) / layer.weight[0].numel() ** 0.5
            getattr(layer, part).data = torch.tensor(values, dtype=torch.float32)
    first, second, third, dense, output = layers.values()
    relu = nn.LeakyReLU(0.1)
    body = nn.Sequential(first, relu, nn.MaxPool2d(2), second, relu, third, relu, dense, relu)
    cube = Cube.of(fits.data.evidence, subset, fits.data.scaling, torch.device("cpu"), SILENT)

    def images(cells):
        return cube.patches(cube.corners(cells))[:16, :16].permute(2, 3, 0, 1)

    sampler = Sampler(fits.data.labels, fits.data.labels.training_ground((1,)))
    patches = images(np.concatenate([sampler.positives(975, rng), sampler.negatives(975, rng)]))
    optimiser = torch.optim.Adam([*body.parameters(), *output.parameters()], 1e-4)
    for _ in range(2):
        order = torch.from_numpy(rng.permutation(1950))
        dropout = torch.from_numpy(rng.random((1950, 16, 1, 1)) > 0.1) / 0.9
        for batch in order.split(32):
            logits = output(body(patches[batch]) * dropout[batch]).flatten()
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, (batch < 975).float()).backward()
            optimiser.step()
    expected = output(body(images(fits.data.validation_places[1]))).detach().flatten().numpy()
    assert np.abs(fits[Task(subset, (1,), 2)].logits[1] - expected).mean() < 0.01 * expected.std()


def test_the_papers_mixed_precision_branches_learn_the_same_on_the_cpu(monkeypatch):
    work = MIXED_WORK[2:]
    single = paper_fits("cpu", 2, work)
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: True))
    monkeypatch.setattr(paper, "patch_dtype", lambda device: torch.bfloat16)
    mixed = paper_fits("cpu", 2, work)
    assert_same_fits(mixed, single, 0.05)
    assert not any(np.allclose(mixed[key].logits[1], single[key].logits[1], atol=1e-5) for key in single)


def test_the_cpu_takes_over_from_a_gpu_that_fails(monkeypatch):
    def lost(*arguments):
        raise RuntimeError("CUDA error: unspecified launch failure")

    on_the_cpu = Cube.of
    monkeypatch.setattr(torch.cuda, "mem_get_info", lost)
    monkeypatch.setattr(paper, "patch_dtype", lambda device: torch.float32)
    monkeypatch.setattr(Cube, "of", lambda *given: lost() if torch.device("cuda") in given else on_the_cpu(*given))
    fits = fits_on("cuda", "paper")
    events = []
    fits.train(MIXED_WORK[2:], Progress(lambda event: events.append(event) or True))
    assert (fits.device, fits.trained) == ("cpu", 2)
    assert [kind for kind, _ in events].count("warning") == 1


def test_a_batch_of_the_papers_networks_can_be_cancelled_within_an_epoch(device):
    fits = fits_on(device, "paper", at_once=4)
    shown = []

    def cancel_once_the_bar_moves(event):
        shown.append(event[1])
        return event[1] == 0

    with pytest.raises(CancelledError):
        fits.train(MIXED_WORK, Progress(cancel_once_the_bar_moves))
    assert shown[-1] < 0.05
    assert not fits


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_the_papers_networks_finish_on_a_card_with_little_memory():
    fits = fits_on("cuda", "paper")
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 300e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        fits.train(PaperNetwork.tasks(("a", "b", "c"), (1,), 64), SILENT)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (fits.trained, fits.device) == (64, "cuda")
    assert fits.jobs_at_once < 64


def test_the_ring_networks_learn_and_map_the_same_without_onednn(monkeypatch):
    def maps():
        fits = fits_on("cpu")
        return mapped(fits, fits.data.evidence)

    expected = maps()
    groups = []
    convolve = torch.nn.functional.conv2d

    def counting(*arguments, **options):
        groups.append(options.get("groups", 1))
        return convolve(*arguments, **options)

    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.setattr(torch.nn.functional, "conv2d", counting)
    np.testing.assert_allclose(maps(), expected, atol=2e-3)
    assert max(groups) == 2  # torch would take the groups in turn, so only the members may be groups


def test_the_depthwise_convolution_has_the_right_gradients_without_onednn(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    rng = np.random.default_rng(0)
    inputs = [torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in [(5, 4, 2), (2, 3, 3), (2,)]]
    assert torch.autograd.gradcheck(depthwise_convolution, inputs)
