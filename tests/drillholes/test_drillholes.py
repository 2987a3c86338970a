import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsVectorLayer
from scipy.spatial import KDTree
from support import Log

from geoselect_qgis.drillholes.desurvey import offsets_at
from geoselect_qgis.volumes.mesh import directions

TABLES = {
    "COLLARS": "BHID,XCOLLAR,YCOLLAR,ZCOLLAR\nA1,1000,2000,500\nB2,1100,2000,480\n",
    "SURVEYS": "BHID,AT,DIP,BRG\nA1,0,-30,90\nB2,0,-90,\n",
    "INTERVALS": "BHID,FROM,TO,Au_ppm,Rock\nA1,10,30,<0.01,=Basalt\nA1,30,50,NS,E1\nB2,0,10,1.5,E1\n",
}
PLACES = [(1000 + 20 * 3**0.5 / 2, 2000, 490), (1000 + 40 * 3**0.5 / 2, 2000, 480), (1100, 2000, 475)]


def features_of(path):
    features = list(QgsVectorLayer(str(path)).getFeatures())
    return features, np.array([[(point := each.geometry().constGet()).x(), point.y(), point.z()] for each in features])


@pytest.fixture
def desurvey(run, tmp_path):
    def desurvey(log=None, output="samples.gpkg", options=None, **tables):
        paths = {name: tmp_path / f"{name.lower()}.csv" for name in TABLES}
        for name, text in (TABLES | tables).items():
            paths[name].write_text(text, encoding="utf-8")
        return run("desurveydrillholes", log, **paths, OUTPUT=tmp_path / output, **(options or {}))["OUTPUT"]

    return desurvey


@pytest.mark.parametrize(
    "tables",
    [
        {},
        {"INTERVALS": TABLES["INTERVALS"].replace("Rock\n", "Rock\n,m,m,ppm,\n")},
        {"SURVEYS": "Downhole survey\n\nHole ID;Depth (m);Azimuth;Dip\n a1 ;0,0;90,0;30,0\n\nb2;0;0;90\n"},
        {"COLLARS": "Hole\tLat\tLon\tEasting\tNorthing\tRL\nA1\t1\t2\t1000\t2000\t500\nB2\t1\t2\t1100\t2000\t480\n"},
        {"SURVEYS": "BHID,AT,DIP,BRG\nA1,100,-30,90\nA1,50,-30,90\nA1,50,-30,90\n"},
    ],
)
def test_tables_as_people_keep_them_give_the_same_points(desurvey, tables):
    features, places = features_of(desurvey(**tables))
    assert places == pytest.approx(np.array(PLACES))
    assert [each["Au_ppm"] or None for each in features] == [0.005, None, 1.5]
    assert [each["Rock"] for each in features] == ["=Basalt", "E1", "E1"]


def test_unusual_headings_and_feet_can_be_named(desurvey):
    surveys = "BHID,Tiefe,Neigung,BRG\nA1,0,-30,90\n"
    options = {"DEPTH_FIELD": "tiefe", "DIP_FIELD": "Neigung", "DEPTH_UNIT": 1}
    assert features_of(desurvey(options=options, SURVEYS=surveys))[1][0, 2] == pytest.approx(500 - 3.048)


def test_faulty_holes_are_reported_by_name(desurvey):
    log = Log()
    features, _ = features_of(desurvey(log, INTERVALS=TABLES["INTERVALS"] + "B2,8,12,1,E1\nZ9,0,1,1,E1\n"))
    assert len(features) == 4
    assert "overlapping intervals, all kept: B2 at 8" in log
    assert "no collar, and are left out: Z9" in log


def test_a_column_that_is_not_all_assays_loses_nothing(desurvey):
    log, intervals = Log(), "BHID,FROM,TO,Cu,Unit\nA1,0,1,0.5,Basalt\nA1,1,2,about 2,Tuff\nA1,2,3,0.7,3\n"
    features, _ = features_of(desurvey(log, INTERVALS=intervals))
    assert [(each["Cu"], each["Unit"]) for each in features] == [("0.5", "Basalt"), ("about 2", "Tuff"), ("0.7", "3")]
    assert "row 3, field 'Cu': 'about 2' is not a number" in log


def test_a_spreadsheet_gets_no_formula(desurvey, tmp_path):
    desurvey(output="samples.csv")
    lines = (tmp_path / "samples.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines[0].startswith("X,Y,Z,BHID")
    assert lines[1].endswith(",'=Basalt")


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"COLLARS": TABLES["COLLARS"] + "a1,1,2,3\n"}, "'A1' two different collars"),
        ({"COLLARS": "BHID,X,Y\nA1,1,2\n"}, "has no elevations"),
        ({"COLLARS": "BHID,Lon,Lat,Z\nA1,1,2,3\n"}, "in degrees"),
        ({"SURVEYS": "BHID,AT,DIP,BRG\nA1,0,120,90\n"}, "row 2: a dip of 120"),
        ({"SURVEYS": "BHID,AT,INC,AZI\nA1,0,2,90\n"}, "measured from the vertical"),
        ({"SURVEYS": "BHID,AT,BRG\nA1,0,90\n"}, "a 'dip' column"),
        ({"SURVEYS": "BHID,AT,DIP,BRG\nA1,0,-30,\n"}, "no depth, dip and azimuth for any hole"),
        ({"INTERVALS": "BHID,FROM,TO\nA1,9,3\n"}, "row 2, hole 'A1': FROM and TO"),
        ({"INTERVALS": "BHID,From (ft),To (ft)\nA1,1,3\n"}, "are in ft"),
        ({"INTERVALS": "BHID,FROM,TO\nA-1,1,3\n"}, "such as 'A-1', has a collar"),
    ],
)
def test_bad_tables_get_a_sentence(desurvey, tmp_path, tables, message):
    with pytest.raises(QgsProcessingException, match=message):
        desurvey(**tables)
    assert not (tmp_path / "samples.gpkg").exists()


def test_an_input_is_never_overwritten(desurvey, tmp_path):
    with pytest.raises(QgsProcessingException, match="already an input"):
        desurvey(output="intervals.csv")
    assert (tmp_path / "intervals.csv").read_text() == TABLES["INTERVALS"]


def test_wolfpass_matches_the_vendors_coordinates(run, shared, tmp_path):
    folder, names = shared / "wolfpass", {"COLLARS": "collar", "SURVEYS": "survey", "INTERVALS": "WP_assay"}
    tables = {key: folder / f"Wolfpass_{name}.csv" for key, name in names.items()}
    features, places = features_of(run("desurveydrillholes", **tables, OUTPUT=tmp_path / "s.gpkg")["OUTPUT"])
    rows = np.loadtxt(folder / "WP_assay.csv", str, delimiter=",", skiprows=1, usecols=range(4))
    vendor, holes = rows[:, :3].astype(float), np.array([each["BHID"] for each in features])
    assert len(places) == len(vendor)
    assert np.median(KDTree(places).query(vendor)[0]) < 0.2
    for hole in set(holes):
        # The vendor's collars stand up to 4.4 m above or below those of its collar table.
        ours, theirs = places[holes == hole], vendor[rows[:, 3] == hole]
        theirs[:, 2] += ours[:, 2].max() - theirs[:, 2].max()
        assert KDTree(ours).query(theirs)[0].max() < 0.002


def test_minimum_curvature_follows_a_circle_exactly():
    radius, depths = 300, np.linspace(0, 400, 17)
    stations = np.array([0.0, 150, 400])
    places = offsets_at(depths, stations, directions(90 - np.degrees(stations / radius), np.full(3, 90.0)))
    circle = radius * np.column_stack([1 - np.cos(depths / radius), 0 * depths, -np.sin(depths / radius)])
    assert places == pytest.approx(circle, abs=1e-8)
