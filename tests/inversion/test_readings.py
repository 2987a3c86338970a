"""Files as UBC's programs write them."""

import numpy as np
import pytest

from geoselect_qgis.core.errors import InputError
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.files.headings import GRAVITY
from geoselect_qgis.inversion import dcip, potential_fields
from geoselect_qgis.inversion.anomaly_files import read_anomalies
from geoselect_qgis.inversion.survey_lines import unify_ip
from geoselect_qgis.inversion.surveys import Survey, down_holes
from geoselect_qgis.inversion.ubc_files import read_ubc_anomalies, read_ubc_electrical

GRID = np.array([(x, y, 102.0) for x in range(0, 500, 25) for y in range(0, 500, 25)])
HOLE = np.array([210, 210, 100]) + np.arange(1, 30)[:, None] * np.array([2.5, 0, -4.3])
DISTANCES = 50.0 * np.arange(1, 7)
VOLTS = 200 / (2 * np.pi * DISTANCES)  # from a pole to a pole, over 200 ohm-m


def poles(*columns):
    rows = [f"{at} 0 {at} 0 {' '.join(map(str, cells))}" for at, *cells in zip(DISTANCES, *columns, strict=True)]
    return "\n".join(["0 0 0 0 6", *rows, ""])


def test_a_forward_files_conductivities_are_not_errors(tmp_path):
    (tmp_path / "forward.dat").write_text(poles(VOLTS, np.full(6, 1 / 200)))
    assert np.isnan(read_ubc_electrical(tmp_path / "forward.dat")[0].errors).all()
    (tmp_path / "observed.dat").write_text(poles(VOLTS, 0.05 * VOLTS))
    assert read_ubc_electrical(tmp_path / "observed.dat")[0].errors == pytest.approx(0.05 * VOLTS)


def test_each_iptype_holds_until_the_next(tmp_path):
    charges = np.arange(10.0, 16)
    (tmp_path / "dc.dat").write_text(poles(VOLTS))
    (tmp_path / "ip.dat").write_text(f"IPTYPE=2\n{poles(charges / 1000 * VOLTS)}IPTYPE=1\n{poles(charges)}")
    ip = unify_ip(*read_ubc_electrical(tmp_path / "ip.dat"), read_ubc_electrical(tmp_path / "dc.dat")[0], SILENT)
    assert ip.unit == "mV/V"
    assert ip.values == pytest.approx(np.tile(charges, 2))


@pytest.mark.parametrize("topography", [None, GRID - (0, 0, 2)])
def test_magnetic_readings_down_a_hole_are_left_out(topography):
    places = np.vstack([GRID, HOLE])
    survey = Survey("mag", places, np.arange(len(places), dtype=float), np.ones(len(places)))
    kept = potential_fields._without_boreholes(survey, topography, SILENT).places
    assert len(kept) >= len(GRID)
    assert kept[:, 2].min() > 95


def test_electrodes_down_a_slanting_hole_stay_below_the_ground():
    electrodes, ground = dcip._with_elevations(np.vstack([GRID, HOLE]), None, None, SILENT)
    assert electrodes[:, 2].min() == HOLE[-1, 2]
    assert ground[:, 2].min() > 95


def test_steep_ground_and_two_sensors_on_a_staff_are_no_holes():
    assert not down_holes(GRID + GRID[:, :1] * (0, 0, 0.9)).any()
    assert not down_holes(np.vstack([GRID, GRID + np.array([0, 0, 1])])).any()


@pytest.mark.parametrize("read", [read_ubc_anomalies, read_ubc_electrical])
def test_a_binary_file_is_called_one(tmp_path, read):
    (tmp_path / "survey.gdb").write_bytes(b"1 2 3\n" + np.random.default_rng(0).bytes(3000))
    with pytest.raises(InputError, match="is not a text file"):
        read(tmp_path / "survey.gdb")


@pytest.mark.parametrize("heading", ["Error %", "Error_pct", "std percent"])
def test_an_anomalys_errors_in_per_cent_are_shares_of_it(tmp_path, heading):
    rows = "".join(f"{50 * n},{n % 3},10,{-2 * n},5\n" for n in range(1, 7))
    (tmp_path / "a.csv").write_text(f"X,Y,RL,Bouguer,{heading}\n{rows}")
    survey = read_anomalies(tmp_path / "a.csv", GRAVITY, "", "", "", {}, SILENT).survey
    assert survey.errors == pytest.approx(0.1 * np.arange(1, 7))
