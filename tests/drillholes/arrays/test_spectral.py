import numpy as np
import pytest
from scipy import ndimage

from geoselect_qgis.drillholes.composites import composite, twin_numbers
from geoselect_qgis.drillholes.spectral.learners import Networks, Training, TrainingSet
from geoselect_qgis.drillholes.spectral.marquardt import LevenbergMarquardt, NumpyBackend, TorchBackend, fit_network
from geoselect_qgis.drillholes.spectral.wavelets import FAMILIES, Wavelets
from geoselect_qgis.drillholes.validation import Splitter
from geoselect_qgis.volumes.mesh import Mesh, spans_decades


def arithmetic(name):
    if name == "numpy":
        return NumpyBackend()
    if name == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    return TorchBackend(name)


@pytest.mark.parametrize("where", ["numpy", "cpu", "cuda"])
@pytest.mark.parametrize(("in_sample_space", "targets"), [(True, 1), (False, 1), (False, 3)])
@pytest.mark.parametrize("decay", [0, 0.7])
def test_the_fast_step_equals_the_textbook_one(where, in_sample_space, targets, decay):
    random, on = np.random.default_rng(0), arithmetic(where)
    inputs, wanted = random.normal(size=(30, 4)), random.normal(size=(30, targets))
    hidden, output = random.normal(size=(5, 6)), random.normal(size=(7, targets))
    weights = np.r_[hidden.ravel(), output.ravel()]

    def network(weights):
        first, second = weights[:30].reshape(5, 6), weights[30:].reshape(7, targets)
        return (np.tanh(inputs @ first[:-1] + first[-1]) @ second[:-1] + second[-1]).ravel()

    # A complex step gives the Jacobian to the last digit, with no formula shared with the code.
    jacobian = np.array([network(weights + 1e-20j * unit).imag / 1e-20 for unit in np.eye(len(weights))]).T
    normal = jacobian.T @ jacobian + (2.5 + decay) * np.eye(len(weights))
    textbook = np.linalg.solve(normal, jacobian.T @ (wanted.ravel() - network(weights)) - decay * weights)
    trainer = LevenbergMarquardt(inputs, wanted, decay, on, in_sample_space)
    trainer.move_to(on.send(hidden), on.send(output))
    step = np.concatenate([on.fetch(layer).ravel() for layer in trainer.linearised()(2.5)])
    assert step == pytest.approx(textbook, abs=1e-10)


@pytest.mark.parametrize(("width", "targets"), [(2, 1), (2, 2), (60, 1), (60, 2)])
def test_a_network_learns_a_curve(width, targets):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(900, width)).astype(np.float32) * np.r_[1, 1, [0.1] * (width - 2)].astype(np.float32)
    wanted = np.column_stack([np.sin(inputs[:, 0]) * inputs[:, 1], np.tanh(inputs[:, 1])])[:, :targets]
    network = fit_network(inputs[:500], wanted[:500], 0.1, 20, random)
    assert np.square(network.predict(inputs[500:]) - wanted[500:]).mean() < 0.1 * wanted.var()


def test_members_of_different_widths_make_one_ensemble():
    """With two targets and 1,062 weights, 500 samples get a network for each target, and 600 get one for both."""
    inputs = np.random.default_rng(0).normal(size=(600, 50)).astype(np.float32)

    def predictions(*members):
        examples = TrainingSet(inputs, inputs[:, :2], Training(steps=1, members=members))
        model = Networks.fit(examples, np.random.default_rng(0))
        model.check(50, 2)
        return model.arrays["hidden"].shape[2], model.predict(inputs)[0]

    narrow, alone = predictions(slice(600))
    wide, padded = predictions(slice(600), slice(500))
    assert wide == 2 * narrow
    assert padded == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("cell", [(10, 10), (20, 10)])
@pytest.mark.parametrize("azimuth", [0, 30, 90, 125])
def test_an_edge_answers_most_in_its_own_direction_and_not_at_all_along_it(azimuth, cell):
    rows, columns = np.indices((61, 61)) - 30
    across = columns * cell[1] * np.sin(np.radians(azimuth)) - rows * cell[0] * np.cos(np.radians(azimuth))
    wavelets = Wavelets()
    magnitudes = np.abs(wavelets.responses(np.tanh(across / 30)[None], cell)[0, :, :, 30, 30] @ wavelets.steering().T)
    expected = np.abs(np.cos(np.radians(wavelets.azimuths() - azimuth)))
    assert magnitudes / magnitudes.max(1, keepdims=True) == pytest.approx(np.tile(expected, (3, 1)), abs=0.01)


def test_in_the_open_the_response_is_a_gaussians_derivative():
    image = np.random.default_rng(0).normal(size=(50, 50))
    east = Wavelets().responses(image[None], (1, 1))[0, 1, 0]
    assert east[9:-9, 9:-9] == pytest.approx(2 * ndimage.gaussian_filter(image, 2, (0, 1))[9:-9, 9:-9], abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(3))
def test_air_and_the_border_make_no_features(family, seed):
    random, (rows, columns) = np.random.default_rng(seed), np.indices((37, 45))
    trend = 50 + random.normal() * rows + random.normal() * columns
    trend[np.hypot(rows - random.uniform(10, 27), columns - random.uniform(0, 45)) < 8] = np.nan
    responses = Wavelets(family).responses(trend[None], (1, 1))[0]
    assert (np.isnan(responses) == np.isnan(trend)).all()
    assert np.nanstd(responses, axis=(2, 3)).max() < 0.01


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_a_stationary_response_lies_on_its_edge(family):
    step = np.tile(np.arange(96.0) >= 40, (1, 64, 1)).astype(float)
    north_south, east_west, _ = Wavelets(family).responses(step, (1, 1))[0, :, :, 32].swapaxes(0, 1)
    assert np.abs(north_south).max() < 1e-6
    for scale, response in enumerate(east_west):
        assert np.average(np.arange(96), weights=response**2) == pytest.approx(39.5, abs=0.6 * 2**scale)


@pytest.mark.parametrize("seed", range(10))
def test_no_hole_twin_or_cell_is_on_both_sides_of_a_split(seed):
    random, mesh = np.random.default_rng(seed), Mesh(np.arange(20.0, -1, -1), np.arange(30.0, -1, -1), np.arange(31.0))
    tops, leans = random.uniform(8, 22, (12, 2)), random.uniform(-0.35, 0.35, (12, 2))
    tops[1], leans[1] = tops[0] + 0.3, leans[0]
    holes, depths = np.repeat(np.arange(12), 38), np.tile(np.arange(0.5, 19.5, 0.5), 12)
    places = np.column_stack([tops[holes] + depths[:, None] * leans[holes], 20 - depths])
    made = composite(mesh, places, holes, np.eye(12)[holes], np.ones(len(holes)), {})
    splitter = Splitter(made, True, seed)
    assert sorted(np.concatenate([split.test for split in splitter.outer()])) == list(range(len(made.cells)))
    for split in [*splitter.outer(), *splitter.inner(splitter.outer()[0].train, "test")]:
        trained, tested = made.targets[split.train].any(0), made.targets[split.test].any(0)
        assert not (trained & tested).any()
        assert tested[0] == tested[1]
        assert not set(made.cells[split.train]) & set(made.cells[split.test])


def test_only_a_positive_property_that_is_wide_in_its_bulk_spans_decades():
    assert spans_decades(np.geomspace(1, 100, 200))
    assert not spans_decades(np.geomspace(1, 20, 200))
    assert not spans_decades(np.r_[0, np.geomspace(1, 100, 200)])
    assert not spans_decades(np.r_[np.ones(200), 1e6])


@pytest.mark.parametrize("others", [2, 7, 30])
def test_a_cluster_of_close_holes_is_one_and_parts_no_other_twins(others):
    cluster = [(10.5 + 0.4 * n, 10.5) for n in range(5)]
    numbers = hole_numbers([*cluster, (20.4, 20.5), (21.1, 20.5), *((30.5 + 3 * n, 5.5) for n in range(others))])
    assert len(set(numbers[:5])) == len(set(numbers[5:7])) == 1
    assert len(set(numbers)) == others + 2


def test_holes_of_a_close_pattern_stand_alone_and_twins_in_it_or_beside_it_do_not():
    pattern = [(10.5 + x, 10.5 + y) for x in range(5) for y in range(5)]
    numbers = hole_numbers([*pattern, (10.6, 10.6), (20.4, 20.5), (21.1, 20.5)])
    assert len(set(numbers[:25])) == 25
    assert (numbers[25], numbers[26]) == (numbers[0], numbers[27])


def hole_numbers(collars):
    mesh = Mesh(np.arange(10.0, -1, -1), np.arange(30.0, -1, -1), np.arange(130.0))
    places = np.array([(x, y, z) for x, y in collars for z in np.arange(0.5, 10)])
    return twin_numbers(mesh, np.arange(len(places)) // 10, mesh.cells_at(places)).tolist()
