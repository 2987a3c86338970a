import numpy as np
import pytest

from geoselect_qgis.evidence.assay_transforms import level_campaigns, transform_assays
from geoselect_qgis.files.assays import resolve_limits
from geoselect_qgis.files.numbers import parse_readings


def assay(name, cells):
    return resolve_limits(name, parse_readings(cells), name in ("Cu", "Pb", "Zn") or None)


def test_automatic_logs_concentrations_and_long_tails_only():
    columns = {"Cu": [1, 10, 100, 0], "pH": [6, 7, 7.5, 8], "mag": [-5, 1, 2, 900], "signal": [1, 2, 3, 900]}
    table, kinds = transform_assays([assay(*column) for column in columns.items()], "automatic")
    assert kinds == ["log", "none", "none", "log"]
    np.testing.assert_allclose(table[:, 0], np.log10([1, 10, 100, 0.5]))


def test_centred_log_ratios_ignore_dilution():
    table, _ = transform_assays([assay("Cu", [1, 5]), assay("Pb", [10, 50]), assay("Zn", [100, 500])], "clr")
    np.testing.assert_allclose(table, np.log([[0.1, 1, 10]] * 2), atol=1e-12)


def test_levelling_removes_a_campaigns_bias_and_keeps_its_anomaly():
    table = np.array([[1, 2, 30, 10, 20, 300], [1, 2, 30, 11, 12, 40]], float).T
    result = level_campaigns(table, list("aaabbb"), [True, False])
    np.testing.assert_allclose(result[:3], result[3:])
    assert (result[2, 0] / result[1, 0], result[2, 1] - result[1, 1]) == pytest.approx((15, 28))
