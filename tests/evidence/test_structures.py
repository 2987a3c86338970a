"""Faults, contacts, rare rocks and principal components, on shapes whose answers are plain."""

import re
from itertools import pairwise

import numpy as np
import pytest
from qgis.core import QgsRasterLayer
from support import NORTH, WEST, Log, Read, box, layer, raster


@pytest.fixture
def made(run, tmp_path):
    grid = raster(tmp_path / "grid.tif", np.ones((100, 100), "u1"), 100)
    return lambda name, log=None, **given: Read(run(name, log, **given, GRID=grid, OUTPUT=tmp_path / "o.tif")["OUTPUT"])


def faults(*paths):
    """From metres east and south of the grid's corner."""
    texts = [", ".join(f"{WEST + x} {NORTH - y}" for x, y in path) for path in paths]
    return layer("LineString", [f"LINESTRING({text})" for text in texts], name="faults")


def to_points(found, points):
    x, y = found.centres()
    return np.min([np.hypot(x - WEST - east, NORTH - y - south) for east, south in points], 0)


def test_intersections_bends_and_strikes(made):
    crossing = [[(0, 2000), (4000, 2000)], [(2000, 0), (2000, 4000)]]
    abutting = [[(6000, 2000), (9900, 2000)], [(8000, 4000), (8000, 2030)]]
    in_pieces = [[(0, 9000), (1000, 9000)], [(3000, 9000), (1000, 9000)], [(3000, 9000), (5000, 7000)]]
    found = made("structurelayers", log := Log(), INPUT=faults(*crossing, *abutting, *in_pieces, crossing[0]))
    assert "2 intersections and 1 bends" in log
    assert "no NW strikes" in log
    assert set(found.groups) == {"faults"}
    junctions = to_points(found, [(2000, 2000), (8000, 2030)])
    np.testing.assert_allclose(found["distance to faults intersections"], junctions, atol=5)
    np.testing.assert_allclose(found["distance to faults bends"], to_points(found, [(3000, 9000)]), atol=60)
    assert found["distance to faults NE strikes"][80, 40] < 75
    assert found["distance to faults N strikes"][10, 30] == pytest.approx(1050, abs=2)
    assert found["distance to faults E strikes"][10, 30] == pytest.approx(950, abs=2)


def test_parallel_faults_have_the_density_of_their_spacing_up_to_the_edge(made):
    found = made("structurelayers", INPUT=faults(*([(x, -9000), (x, 19_000)] for x in range(-4750, 15_000, 500))))
    np.testing.assert_allclose(found["faults density"], 2, rtol=0.01)


def sheet(*rocks):
    edges = np.linspace(WEST + 1000, WEST + 9000, len(rocks) + 1)
    shapes = [box(west, NORTH - 9000, east, NORTH - 1000) for west, east in pairwise(edges)]
    return layer("Polygon", shapes, name="geology", fields="rock:string", rows=[[rock] for rock in rocks])


def test_the_edge_of_the_sheet_and_a_seam_are_no_contacts(made):
    geology = sheet("basalt", "basalt", "granite", "shale")
    assert made("distancetofeatures", INPUT=geology, OUTLINES=True).values[0, 12, 10] == pytest.approx(1950, abs=5)
    found = made("distancetofeatures", INPUT=geology, OUTLINES=True, FIELD="rock")
    assert found.values[:, 50, 29].tolist() == pytest.approx([2050, 2050, 4050], abs=5)


def test_separate_intrusions_keep_their_outlines(made):
    bodies = layer("Polygon", [box(WEST + x, NORTH - 3000, WEST + x + 2000, NORTH - 1000) for x in (1000, 6000)])
    assert made("distancetofeatures", INPUT=bodies, OUTLINES=True).values[0, 19, 19] == pytest.approx(950, abs=2)


def test_each_class_gets_its_distance_and_the_legend_its_unit(made, tmp_path):
    found = made("distancetofeatures", INPUT=sheet("basalt", "granite"), FIELD="rock")
    assert found.names == ["distance to geology: basalt", "distance to geology: granite"]
    assert found.values[:, 50, 20].tolist() == pytest.approx([0, 2950], abs=2)
    shown = QgsRasterLayer(str(tmp_path / "o.tif"))
    labels = [label for label, _ in shown.renderer().legendSymbologyItems()]
    assert labels[-1].startswith("4,")
    assert labels[-1].endswith(" m (high)")


def test_a_rare_rock_can_be_kept_and_the_map_names_every_rock(made, tmp_path):
    shapes = [box(WEST, NORTH - 10_000, WEST + 10_000, NORTH)]
    shapes += [box(WEST + x, NORTH - 200, WEST + x + 200, NORTH) for x in (0, 1000, 2000)]
    rocks = ["shale", "garnet skarn", "chert", "tuff"]
    geology = layer("Polygon", shapes, fields="rock:string", rows=[[rock] for rock in rocks])
    found = made("rasterizegeology", INPUT=geology, FIELDS=["rock"], KEEP="*skarn", MAP=tmp_path / "map.tif")
    assert found.names == ["rock=garnet skarn", "rock=shale", "rock=other"]
    shown = QgsRasterLayer(str(tmp_path / "map.tif"))
    legend = {each.label: each for each in shown.renderer().classes()}
    assert set(legend) == set(rocks)
    assert len({each.color.name() for each in legend.values()}) == 4
    assert Read(tmp_path / "map.tif").values[0, 0, 10] == legend["chert"].value


def test_principal_components_find_an_association_whatever_the_dilution(made, tmp_path):
    random = np.random.default_rng(0)
    x, y = (each.ravel() for each in np.meshgrid(*[np.arange(50, 10_000, 500)] * 2))
    ore = np.sin(x / 1500)
    logs = np.outer(ore, [1.2, 0.8, -1, -1]) + random.normal(0, 0.05, (400, 4)) + random.normal(0, 2, (400, 1))
    table = np.column_stack([WEST + x, NORTH - y, np.exp(logs)])
    np.savetxt(tmp_path / "soil.csv", table, delimiter=",", header="X,Y,Cu,Mo,Ca,Mg", comments="")
    found = made("gridsamples", log := Log(), INPUT=tmp_path / "soil.csv", TRANSFORM=4)
    assert found.names == ["PC1"]
    assert re.search(r"Its loadings are Cu \+0\.(59|60), Mo \+0\.(39|40), ", log.textLog())
    assert np.corrcoef(found["PC1"][::5, ::5].ravel(), ore)[0, 1] > 0.99
