"""What a table's columns are taken for, and what their cells mean."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qgis.core import QgsProcessingException, QgsVectorLayer
from support import NORTH, UTM, WEST, Log, Read, raster, transformed

from geoselect_qgis.core.errors import InputError
from geoselect_qgis.files.columns import Columns
from geoselect_qgis.files.features import Features
from geoselect_qgis.files.headings import MEASURED, Placing
from geoselect_qgis.files.vectors import point_coordinates, read_features

nan = np.nan
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(WEST, WEST + 10_000, 120).round(), RANDOM.uniform(NORTH - 10_000, NORTH, 120).round()
CU, ZN = RANDOM.lognormal(3, 1, (2, 120)).round(1)
EAST = X > WEST + 5000
CLEAN = {"X": X, "Y": Y, "Cu": CU}


def assay(name, cells, **more):
    return Columns(Features("t", [b""] * len(cells), columns={name: list(cells)}), **more).measurements(name)


def written(path, columns, under=(), encoding="utf-8"):
    rows = [list(columns), *under, *zip(*columns.values(), strict=True)]
    path.write_text("\n".join(",".join(map(str, row)) for row in rows) + "\n", encoding)
    return path


@pytest.fixture
def gridded(run, tmp_path):
    grid = raster(tmp_path / "grid.tif", np.ones((40, 40), np.uint8))

    def gridded(columns, under=(), log=None, **more):
        table = written(tmp_path / "t.csv", columns, under)
        return Read(run("gridsamples", log, INPUT=table, GRID=grid, OUTPUT=tmp_path / "o.tif", **more)["OUTPUT"])

    return gridded


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("Cu", ["<2", "< 2", "-2", ">1000", "NS", "-9999", "", None, "7"], [1, 1, 1, 1000, nan, nan, nan, nan, 7]),
        ("Au_ppb", [-2, 5, -0.5, -999, 1], [1, 5, 0.25, nan, 1]),
        ("CU_pct", ["0,79", "<0,01", "-0,02", "1,250"], [0.79, 0.005, 0.01, 1.25]),
        ("Zn", ["1,250", "12.5", "1 300", "2e3", "bdl", "#DIV/0!"], [1250, 12.5, 1300, 2000, 6.25, nan]),
        ("Zn", ["1.250", "12,5", "1.300,5"], [1250, 12.5, 1300.5]),
        ("result", [-2, 2, 14, 30], [1, 2, 14, 30]),
        ("mag_nT", [-2, 2, 14, 30], [-2, 2, 14, 30]),
        ("result", [-35, 1, 14, 30, "−2"], [-35, 1, 14, 30, -2]),
        ("K_pct", [-0.0613, 1.2, 2.4], [-0.0613, 1.2, 2.4]),
        ("log_Cu", [-0.3, 1.2], [-0.3, 1.2]),
        ("Cu_clr", [-0.3, 1.2], [-0.3, 1.2]),
        ("Au", [*range(-30, 0), *range(1, 200)], [*np.arange(30, 0, -1) / 2, *range(1, 200)]),
        ("F", list(range(-30, 40)), range(-30, 40)),
        ("anomaly", [-999, -9999, 3], [-999, nan, 3]),
    ],
)
def test_readings(name, cells, expected):
    np.testing.assert_allclose(assay(name, cells).values, expected)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("Cu_pct", [0.5, 1.2, -1, 0.3, -1, 2, 0.7], [0.5, 1.2, nan, 0.3, nan, 2, 0.7]),
        ("Au_gpt", [0.5, -9, -0.01, 1.2], [0.5, nan, 0.005, 1.2]),
        ("Au_gpt", [1.5, -9], [1.5, nan]),
        ("Au_Grav_ppm", [12, -0.05, 31], [12, 0.025, 31]),
        ("K_pct", [-0.0613, 1.2, -99], [-0.0613, 1.2, nan]),
        ("TMI", [-999, -35, 1, 14, 30, -2, 8], [nan, -35, 1, 14, 30, -2, 8]),
        ("Cu", ["12 ppm", "500 ppb", "0.1%", "<20 ppb"], [12, 0.5, 1000, 0.01]),
        ("Au_ppb", ["0.2 g/t", "15", "0.01 oz/t"], [200, 15, 342.857]),
    ],
)
def test_codes_and_units_in_cells(name, cells, expected):
    np.testing.assert_allclose(assay(name, cells).values, expected)


@pytest.mark.parametrize(("negatives", "expected"), [(True, 0.5), (False, -1), ("missing", nan)])
def test_the_user_can_settle_what_negatives_are(negatives, expected):
    np.testing.assert_array_equal(assay("Cu", [0.2, 0.4, -1], negatives=negatives).values[2], expected)


def degrees(epsg):
    return transformed(np.column_stack([X, Y]), UTM, f"EPSG:{epsg}").T


def sexagesimal(angles, form):
    return [form.format(int(abs(a)), int(abs(a) * 60 % 60), abs(a) * 3600 % 60) for a in angles]


LON, LAT = degrees(4326)
SAME_AS_CLEAN = {
    "a digest called Total": ({"Digest": np.where(EAST, "Total", "Partial")} | CLEAN, ()),
    "only Totals": ({"Digest": ["Total"] * 120} | CLEAN, ()),
    "a column of units": (CLEAN | {"Cu": np.where(EAST, CU * 1000, CU), "Cu_unit": np.where(EAST, "ppb", "ppm")}, ()),
    "a bare column of units": ({"Unit": np.where(EAST, "%", "ppm")} | CLEAN | {"Cu": np.where(EAST, CU / 1e4, CU)}, ()),
    "units in cells": (CLEAN | {"Cu": [f"{each} ppm" for each in CU]}, ()),
    "a laboratory's rows": (CLEAN, [["Units", "", "ppm"], ["Method", "", "ME-MS61"], ["LOR", "", "0.2"]]),
    "other coordinates": ({"Northing_k": Y / 1000, "Easting_kk": (X / 1000).round(), "p1": LAT} | CLEAN, ()),
    "bookkeeping": (
        CLEAN | {"Map_sheet1": 93 + EAST, "n": range(5, 125), "blk": 7 + EAST, "when": 20240301 + EAST},
        (),
    ),
    "shuffled sample numbers": (CLEAN | {"tag": RANDOM.permutation(np.r_[1000:1060, 5000:5060])}, ()),
    "kilometres": ({"X_km": X / 1000, "Y_km": Y / 1000, "Cu": CU}, ()),
    "feet by a row of units": ({"X": X / 0.3048, "Y": Y / 0.3048, "Cu": CU}, [["ft", "ft", "ppm"]]),
    "NAD27": (dict(zip(("Long_NAD27", "Lat_NAD27"), degrees(4267), strict=True)) | {"Cu": CU}, ()),
    "letters": ({"lon": [f"{-each}W" for each in LON], "lat": [f"N {each}" for each in LAT], "Cu": CU}, ()),
    "west in the heading": ({"Longitude (W)": -LON, "Latitude (N)": LAT, "Cu": CU}, ()),
    "seconds": (
        {"lon": sexagesimal(LON, "{}°{}'{:.5f}\"W"), "lat": sexagesimal(LAT, "{} {} {:.5f}"), "Cu": CU},
        (),
    ),
    "columns of minutes": (
        {"lon_deg": LON.astype(int), "lon_min": -LON % 1 * 60, "lat_deg": LAT // 1, "lat_min": LAT % 1 * 60, "Cu": CU},
        (),
    ),
}


@pytest.mark.parametrize(("columns", "under"), SAME_AS_CLEAN.values(), ids=list(SAME_AS_CLEAN))
def test_an_ordinary_table_gives_the_clean_ones_layer(gridded, columns, under):
    found = gridded(columns, under)
    assert found.names == ["Cu"]
    np.testing.assert_allclose(found.values, gridded(CLEAN).values, atol=2e-3)


def test_rows_far_off_the_grid_are_counted_and_have_no_effect(gridded):
    swapped = gridded({"X": np.r_[Y[:40], X[40:]], "Y": np.r_[X[:40], Y[40:]], "Cu": CU}, log=(log := Log()))
    assert "40 of the 120 samples of 't', such as row 2, lie far off the grid" in log
    np.testing.assert_array_equal(swapped.values, gridded({name: cells[40:] for name, cells in CLEAN.items()}).values)


def test_a_regional_survey_is_gridded_beside_a_detailed_one(gridded):
    east, north = (each.ravel() for each in np.meshgrid(np.arange(0, 1500, 50), np.arange(0, 1500, 50)))
    both = {"X": np.r_[X, WEST + 4000 + east], "Y": np.r_[Y, NORTH - 4000 - north], "Cu": np.r_[CU, np.full(900, 1000)]}
    values = gridded(both).values[0]
    assert np.isnan(values).mean() <= np.isnan(gridded(CLEAN).values).mean() + 0.02
    assert np.median(values[17:21, 17:21]) == pytest.approx(3, abs=0.01)


def test_flags_beside_zeros_are_below_detection(gridded):
    low = CU < 8
    flagged = gridded({"Cu_flag": np.where(low, "<", ""), "Zn": ZN} | CLEAN | {"Cu": np.where(low, 0, CU)})
    expected = gridded(CLEAN | {"Cu": np.where(low, CU[~low].min() / 2, CU)})
    np.testing.assert_allclose(flagged["Cu"], expected["Cu"], rtol=1e-6)


def test_only_concentrations_enter_the_log_ratios(gridded):
    found = gridded(CLEAN | {"Zn": ZN, "pH": RANDOM.normal(7, 0.3, 120).round(1)}, TRANSFORM=3)
    np.testing.assert_allclose(found["Cu"], -found["Zn"], atol=1e-5)
    assert 6 < np.nanmedian(found["pH"]) < 8


def test_the_log_tells_the_reading_and_a_parameter_overrules_it(gridded):
    columns = {"Sample": range(120), "E1": X, "N1": Y, "Cu_ppm": CU, "Zn": ZN}
    said = ["E1", "x", "n1", "y", "Zn", "identifier"]
    assert gridded(columns, [["", "", "", "ppm", ""]], log := Log(), COLUMNS=said).names == ["Cu_ppm"]
    for line in ("placed by 'E1' and 'N1'", "1 passed over as", "'Cu_ppm': concentration in ppm", "Sample, Zn."):
        assert line in log
    with pytest.raises(QgsProcessingException, match="COLUMNS names 'Pb'"):
        gridded(CLEAN, COLUMNS=["Pb", "reading"])


@pytest.mark.parametrize(
    ("more", "message", "settled"),
    [
        ({"Ni_pct": np.r_[1, 184, ZN[2:] / 100]}, "row 3, field 'Ni_pct': 184 % is more than", ["Ni_pct", "ppm"]),
        ({"Zn": ZN, "Unit": np.where(EAST, "ppb", "ppm")}, "may go with 'Cu' or 'Zn'.*COLUMNS", ["Unit", "unit of Zn"]),
        ({"Zn": ["1 ppm", "2 ppb", *ZN[2:]]}, "row 4, field 'Zn': it has no unit.*COLUMNS", ["Zn", "ppm"]),
    ],
)
def test_what_is_in_doubt_is_refused_until_it_is_settled(gridded, more, message, settled):
    with pytest.raises(QgsProcessingException, match=message):
        gridded(CLEAN | more)
    assert len(gridded(CLEAN | more, COLUMNS=settled).names) == 2


def test_eastings_on_another_datum_than_the_grids_need_their_crs(gridded):
    with pytest.raises(QgsProcessingException, match="'East_NAD27' is on NAD27"):
        gridded({"East_NAD27": X, "North_NAD27": Y, "Cu": CU})


@pytest.mark.parametrize(
    ("encoding", "rocks"),
    [
        ("utf-8", ["😀", "★★ 🪨"]),
        ("cp1251", ["гранит", "диорит"]),
        ("cp1252", ["Grès", "Brèche"]),
        ("utf-16", ["Grès", "花岗岩"]),
    ],
)
def test_text_is_right_in_any_usual_encoding(tmp_path, encoding, rocks):
    columns = {"HoleID": "AA", "From": [0, 1], "To": [1, 2], "Lith": rocks}
    table = read_features(written(tmp_path / "t.csv", columns, encoding=encoding), placing=Placing(x="From", y="To"))
    assert table.texts("Lith") == rocks


def test_a_separator_at_the_end_of_each_line_adds_no_column(tmp_path):
    (tmp_path / "t.csv").write_text("X,Y,Cu,\n400000,6000000,3,\n400100,6000100,4,\n")
    assert list(read_features(tmp_path / "t.csv").columns) == ["X", "Y", "Cu"]


def test_an_encoding_that_is_set_on_the_layer_wins(run, tmp_path):
    rows = {"HoleID": "A", "X": [WEST], "Y": [NORTH], "Z": [0], "From": [0], "To": [1], "Lith": ["Łupek żelazisty"]}
    table = QgsVectorLayer(str(written(tmp_path / "t.csv", rows, encoding="cp1250")))
    table.setProviderEncoding("windows-1250")
    samples = run("desurveydrillholes", COLLARS=table, INTERVALS=table, OUTPUT="memory:")["OUTPUT"]
    assert next(samples.getFeatures())["Lith"] == "Łupek żelazisty"


def test_a_geosoft_line_file_is_read_with_its_lines(tmp_path):
    path = tmp_path / "survey.xyz"
    path.write_text(
        "/ XYZ EXPORT\n/\n/   X   Y   TMI\n/=== === ===\n/\n//Flight 3\nLine  1000\n 10.0 5.0 0.13\n 20.0 5.0 *\n"
        "Tie 20\n 10.0 9.0 -7.5\n"
    )
    table = read_features(path)
    assert table.texts("Line") == ["1000", "1000", "20"]
    np.testing.assert_array_equal(Columns(table).measurements("TMI").values, [0.13, nan, -7.5])
    assert Columns(table).with_role(*MEASURED) == ["TMI"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    order=st.permutations(["Sample", "Easting", "Northing", "Cu_ppm", "Cu_unit", "Mag", "Rock"]),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    units=st.lists(st.sampled_from([("ppm", 1), ("ppb", 1000), ("g/t", 1)]), min_size=30, max_size=30),
    notes=st.dictionaries(st.integers(0, 31), st.sampled_from(["Relevé de 2024", "", "see page 12", "Total"])),
    in_km=st.booleans(),
)
def test_the_reading_is_the_same_however_it_is_saved_and_every_row_is_accounted_for(
    tmp_path_factory, order, separator, encoding, units, notes, in_km
):
    names, factors = zip(*units, strict=True)
    columns = {"Sample": range(30), "Easting": X[:30], "Northing": Y[:30], "Cu_ppm": CU[:30] * factors}
    columns |= {"Cu_unit": names, "Mag": (ZN[:30] - 20).round(1), "Rock": ["grès", "Total", "brèche"] * 10}
    header = [f"{name} (km)" if in_km and name.endswith("ing") else name for name in order]
    columns |= {name: columns[name] / 1000 for name in ("Easting", "Northing") if in_km}
    rows = [header, *zip(*(columns[name] for name in order), strict=True)]
    for place, note in sorted(notes.items(), reverse=True):
        rows.insert(place, [note])
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    (path := tmp_path_factory.getbasetemp() / "saved.csv").write_bytes(text.getvalue().encode(encoding))

    table = read_features(path)
    read = Columns(table)
    assert set(read.with_role(*MEASURED)) == {"Cu_ppm", "Mag"}
    np.testing.assert_allclose(read.measurements("Cu_ppm").values, CU[:30])
    np.testing.assert_allclose(read.measurements("Mag").values, columns["Mag"])
    np.testing.assert_allclose(point_coordinates(table, UTM, needs_z=False)[:, :2], np.column_stack([X, Y])[:30])
    assert table.texts("Rock") == columns["Rock"]
    under_the_header = [number for number, row in enumerate(rows, 1) if number > rows.index(header) + 1 and row != [""]]
    assert sorted([*table.row_numbers, *sum(table.passed_over.values(), [])]) == under_the_header  # noqa: RUF017


def test_a_meaning_that_is_not_known_is_refused():
    with pytest.raises(InputError, match="COLUMNS calls 'Cu' 'gold'"):
        Columns(Features("t", [], columns={"Cu": []}, meanings={"Cu": "gold"}))
