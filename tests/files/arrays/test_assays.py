import numpy as np
import pytest

from geoselect_qgis.files.assays import levelled, resolve_limits, transformed
from geoselect_qgis.files.numbers import UnreadableError, parse_readings


def assay(name, cells):
    return resolve_limits(name, parse_readings(cells), name in ("Cu", "Pb", "Zn") or None)


@pytest.mark.parametrize(
    ("cell", "problem"), [("1,250", "could be 1250 or 1.250"), ("12..5", "not a number"), ("1O", "not a")]
)
def test_doubtful_numbers_are_not_guessed(cell, problem):
    with pytest.raises(UnreadableError, match=problem) as caught:
        parse_readings(["7", cell])
    assert caught.value.index == 1


@pytest.mark.parametrize("seed", range(5))
def test_every_spelling_gives_the_same_numbers(seed):
    random = np.random.default_rng(seed)
    values = (random.normal(size=40) * 10.0 ** random.integers(-1, 7, 40)).round(2)
    for swap in ({}, {",": ""}, {",": " "}, {",": ".", ".": ","}, {",": "", ".": ","}, {",": "'"}):
        cells = [f" {value:,.2f} ".translate(str.maketrans(swap)) for value in values]
        np.testing.assert_array_equal(parse_readings(cells).values, values)


def test_automatic_logs_concentrations_and_long_tails_only():
    columns = {"Cu": [1, 10, 100, 0], "pH": [6, 7, 7.5, 8], "mag": [-5, 1, 2, 900], "signal": [1, 2, 3, 900]}
    table, kinds = transformed([assay(*column) for column in columns.items()], "automatic")
    assert kinds == ["log", "none", "none", "log"]
    np.testing.assert_allclose(table[:, 0], np.log10([1, 10, 100, 0.5]))


def test_centred_log_ratios_ignore_dilution():
    table, _ = transformed([assay("Cu", [1, 5]), assay("Pb", [10, 50]), assay("Zn", [100, 500])], "clr")
    np.testing.assert_allclose(table, np.log([[0.1, 1, 10]] * 2), atol=1e-12)


def test_levelling_removes_a_campaigns_bias_and_keeps_its_anomaly():
    table = np.array([[1, 2, 30, 10, 20, 300], [1, 2, 30, 11, 12, 40]], float).T
    result = levelled(table, list("aaabbb"), [True, False])
    np.testing.assert_allclose(result[:3], result[3:])
    assert (result[2, 0] / result[1, 0], result[2, 1] - result[1, 1]) == pytest.approx((15, 28))
