"""Weights of evidence against a sum done by hand, the fuzzy operators, and the first look."""

from math import log
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException
from scipy import ndimage
from support import Log, Read, centres_of, points, raster

from geoselect_qgis.classical.fuzzy import Membership, fuzzy_gamma, fuzzy_or
from geoselect_qgis.classical.inspection import response_to
from geoselect_qgis.prospectivity.labels import Sites

ROWS, COLUMNS = np.indices((100, 100))
# Of 10,000 cells, 2,000 are granite and 2,500 are near a fault. Of 20 deposits, 12 are on granite and 15 near a fault.
GRANITE, FAULT_DISTANCE = (COLUMNS < 20).astype("f4"), np.where(ROWS < 25, 100, 900).astype("f4")
DEPOSITS = [(2 + 2 * n, 2 * n) for n in range(9)] + [(3 + 3 * n, 30 + 11 * n) for n in range(6)]
DEPOSITS += [(40, 5), (60, 10), (90, 15), (50, 50), (80, 90)]
BY_HAND = {
    "granite": (log((12 / 20) / (1988 / 9980)), 1 / 12 + 1 / 1988, log((8 / 20) / (7992 / 9980)), 1 / 8 + 1 / 7992),
    "faults": (log((15 / 20) / (2485 / 9980)), 1 / 15 + 1 / 2485, log((5 / 20) / (7495 / 9980)), 1 / 5 + 1 / 7495),
}


@pytest.fixture
def weighed(run, tmp_path):
    def weighed(layers, deposits=DEPOSITS, log=None, **more):
        given = {"INPUTS": [raster(tmp_path / f"{name}.tif", values) for name, values in layers.items()]}
        given |= {name: tmp_path / f"out_{name}.tif" for name in ("PROSPECTIVITY", "UNCERTAINTY")}
        found = run(
            "weightsofevidence",
            log,
            **given,
            OCCURRENCES=points(centres_of(np.array(deposits))),
            WEIGHTS="memory:",
            **more,
        )
        return found, {row["layer"]: row for row in found["WEIGHTS"].getFeatures()}

    return weighed


def test_weights_variances_and_the_posterior_equal_the_worked_example(weighed):
    found, table = weighed({"granite": GRANITE, "faults": FAULT_DISTANCE}, [*DEPOSITS, DEPOSITS[0]])
    for name, (plus, plus_variance, minus, minus_variance) in BY_HAND.items():
        deviation = (plus_variance + minus_variance) ** 0.5
        fields = ("w_plus", "var_plus", "w_minus", "var_minus", "contrast", "contrast_sd", "studentised")
        expected = (*BY_HAND[name], plus - minus, deviation, (plus - minus) / deviation)
        assert [table[name][field] for field in fields] == pytest.approx(expected, abs=1e-6)
    assert (table["granite"]["pattern"], table["faults"]["pattern"]) == ("over 0", "up to 100")
    odds = 20 / 9980 * np.exp(BY_HAND["granite"][0] + BY_HAND["faults"][2])
    posterior = odds / (1 + odds)
    deviation = posterior * (1 - posterior) * (1 / 20 + BY_HAND["granite"][1] + BY_HAND["faults"][3]) ** 0.5
    maps = [Read(found[name]).values[0, 70, 3] for name in ("PROSPECTIVITY", "UNCERTAINTY")]
    assert maps == pytest.approx([posterior, deviation], rel=1e-5)
    assert found["EXPECTED_DEPOSITS"] == pytest.approx(20, abs=0.1)
    assert found["INDEPENDENT"]


def test_a_layer_that_is_given_thrice_fails_the_test_of_independence(weighed):
    found, _ = weighed({"a": GRANITE, "b": 2 * GRANITE, "c": 1 - GRANITE}, log=(log := Log()))
    assert not found["INDEPENDENT"]
    assert "not conditionally independent" in log


def test_a_gap_has_no_weight_and_more_uncertainty(weighed):
    found, _ = weighed({"granite": np.where(ROWS > 94, np.nan, GRANITE), "faults": FAULT_DISTANCE})
    posterior, deviation = (Read(found[name]).values[0] for name in ("PROSPECTIVITY", "UNCERTAINTY"))
    assert posterior[70, 50] < posterior[97, 50] == posterior[97, 3] < posterior[70, 3]
    assert deviation[97, 50] / posterior[97, 50] > 1.5 * deviation[70, 50] / posterior[70, 50]


def noise(random, count):
    return ndimage.gaussian_filter(random.normal(size=(count, 100, 100)), (0, 3, 3)).astype("f4")


def test_weights_of_noise_score_a_half_on_hidden_folds_and_far_more_in_sample(weighed, run):
    hidden, seen = [], []
    for random in map(np.random.default_rng, range(6)):
        cells = random.integers(0, 100, (40, 2))
        found, _ = weighed({f"n{index}": each for index, each in enumerate(noise(random, 15))}, cells)
        hidden.append(found["HOLDOUT_AUC"])
        seen.append(
            run("evaluatemap", PROSPECTIVITY=found["PROSPECTIVITY"], OCCURRENCES=points(centres_of(cells)))["AUC"]
        )
    assert np.mean(hidden) == pytest.approx(0.5, abs=0.05)
    assert np.mean(seen) > 0.65


def test_both_classical_maps_feed_the_comparison_and_the_targets(run, region, chain, tmp_path):
    given = {"INPUTS": region.rasters, "OCCURRENCES": region.deposits}
    outputs = {name: tmp_path / f"{name}.tif" for name in ("PROSPECTIVITY", "UNCERTAINTY", "HELD_OUT")}
    weights = run("weightsofevidence", **given, **outputs, REPORT=tmp_path / "r.html")
    rules = ["magnetics*", "high", "trap"]
    fuzzy = run("fuzzyoverlay", INPUTS=region.rasters, RULES=rules, PROSPECTIVITY=tmp_path / "fuzzy.tif")
    labelled = {"STACK": chain.stack, "LABELS": chain.labels, "RECIPE": 2, "SELECTION": tmp_path / "s.json"}
    found = [
        run("searchadaptive", **labelled, COMPARE=[path]) for path in (weights["HELD_OUT"], fuzzy["PROSPECTIVITY"])
    ]
    scores = [each["HOLDOUT_AUC_COMPARE"] for each in found]
    assert found[0]["HOLDOUT_AUC_WEIGHTS"] == pytest.approx(scores[0], abs=0.02)  # the same method, on a sample
    assert scores[0] == pytest.approx(weights["HOLDOUT_AUC"], abs=0.02)
    assert min(scores) > 0.8
    targets = run("extracttargets", PROSPECTIVITY=weights["PROSPECTIVITY"], OUTPUT="memory:")["OUTPUT"]
    assert next(targets.getFeatures())["drivers"].startswith("magnetics")


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("high", [0, 2.5, 9], [0, 0.5, 1]),
        ("Low", [0, 2, 9], [1, 0.625, 0]),
        ("linear 5000 0", [-1, 1000, 6000], [1, 0.8, 0]),
        ("linear(0,5; 1,5)", [1], [0.5]),
        ("large 30", [-4, 30, 60], [0, 0.5, 32 / 33]),
        ("small 2000 2", [0, 2000, 4000], [1, 0.5, 0.2]),
        ("near 7 0.5", [7, 6.5, 8], [1, 0.5, 1 / 16]),
        ("0.8", [0, 1, np.nan], [0, 0.8, np.nan]),
    ],
)
def test_memberships(text, values, expected):
    np.testing.assert_allclose(Membership.of(text)(np.array(values, float), np.arange(1.0, 5)), expected)


@pytest.mark.parametrize(("gamma", "expected"), [(0, 0.375), (1, 0.875), (0.95, 0.875**0.95 * 0.375**0.05)])
def test_operators(gamma, expected):
    either = fuzzy_or([np.array([0.75, np.nan]), np.array([0.2, 0.75])])
    np.testing.assert_allclose(fuzzy_gamma([either, np.full(2, 0.5)], gamma), expected)


def test_the_overlay_takes_or_within_a_component_and_gamma_across(run, tmp_path):
    layers = {"granite": GRANITE, "faults": FAULT_DISTANCE, "copper": COLUMNS.astype("f4")}
    given = {"INPUTS": [raster(tmp_path / f"{name}.tif", each) for name, each in layers.items()]}
    given["PROSPECTIVITY"] = tmp_path / "p.tif"
    rules = ["granite", "0.9", "Source", "COPPER", "linear 0 100", "source", "faults", "linear 1100 100", "pathway"]
    found = Read(run("fuzzyoverlay", **given, RULES=rules, GAMMA=0.5)["PROSPECTIVITY"]).values[0]
    assert [found[0, 5], found[70, 50]] == pytest.approx([0.9**0.5, (0.6 * 0.1) ** 0.5])
    for wrong, message in ((["zinc", "high", ""], "matches no layer"), (["copper", "big", ""], "is not one of high")):
        with pytest.raises(QgsProcessingException, match=message):
            run("fuzzyoverlay", **given, RULES=wrong)


def test_the_first_look_finds_directions_repeats_gaps_and_a_leak(run, region, tmp_path):
    signal, other = region.evidence.values[1], region.evidence.values[0]
    empty = np.ones(signal.shape, bool)
    empty[tuple(region.cells.T)] = False
    layers = {"signal": signal, "<b>mirror": -np.exp(signal), "leak": ndimage.distance_transform_edt(empty)}
    layers["half"] = np.where(np.arange(signal.shape[1]) < 75, other, np.nan)
    stack = raster(tmp_path / "stack.tif", np.array(list(layers.values()), "f4"), names=list(layers))
    given = {"INPUTS": [stack], "REPORT": tmp_path / "r.html", "OUTPUT": "memory:"}
    found = run("inspectevidence", **given, OCCURRENCES=points(centres_of(region.cells)))
    rows = {row["layer"]: row for row in found["OUTPUT"].getFeatures()}
    assert [rows[name]["direction"] for name in ("signal", "<b>mirror", "half")] == ["high", "low", ""]
    assert rows["signal"]["auc"] == pytest.approx(1 - rows["<b>mirror"]["auc"], abs=2e-3)
    assert (rows["signal"]["repeats"], rows["half"]["coverage"]) == ("<b>mirror", 0.5)
    assert [name for name, row in rows.items() if row["leak"]] == ["leak"]
    page = Path(found["REPORT"]).read_text("utf-8")
    assert (page.count('<img class="small"'), page.count("<b><b>")) == (4, 0)
    assert run("inspectevidence", **given)["OUTPUT"].featureCount() == 4


def test_deposits_do_not_avoid_a_rock_that_is_too_rare_to_hold_one():
    sites = Sites(np.random.default_rng(0).uniform(5, 100, (30, 2)), np.ones(30), np.ones(30))
    assert response_to((ROWS < 2).astype("f4"), ROWS >= 0, sites).direction == ""


def test_clustered_deposits_seldom_seem_to_respond_to_noise():
    random, clear = np.random.default_rng(0), []
    for _ in range(40):
        positions = (random.uniform(10, 390, (10, 1, 2)) + random.normal(0, 2, (10, 6, 2))).reshape(-1, 2)
        sites = Sites(positions, np.ones(60), np.ones(60))
        layers = noise(random, 5).repeat(4, 1).repeat(4, 2)
        clear += [bool(response_to(each, np.ones(each.shape, bool), sites).direction) for each in layers]
    assert np.mean(clear) < 0.08
