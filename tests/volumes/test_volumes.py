import base64
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from qgis.core import (
    QgsDoubleRange,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProcessingException,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QSize
from support import Log, Read, raster

from geoselect_qgis import workflows
from geoselect_qgis.volumes import formats
from geoselect_qgis.volumes.mesh import Mesh, Volume

MESH = "5 4 3\n1000 2000 300\n40 3*10 40\n4*20\n5 10 30\n"
# Each value spells its own place: hundreds from the west, tens from the south, and units from the top.
VALUES = [100 * east + 10 * north + down + 1 for north in range(4) for east in range(5) for down in range(3)]
CORE = np.array(
    [[[100 * east + 10 * north + down + 1 for east in (1, 2, 3)] for north in (3, 2, 1, 0)] for down in range(3)]
)


@pytest.fixture
def load(run, tmp_path):
    def load(values=VALUES, mesh=MESH, **more):
        (tmp_path / "a.msh").write_text(mesh, encoding="utf-8")
        (tmp_path / "a.mod").write_text("\n".join(map(str, values)) + "\n\n")
        return run(
            "importvolume", MODEL=tmp_path / "a.mod", MESH=tmp_path / "a.msh", OUTPUT=tmp_path / "a.tif", **more
        )["OUTPUT"]

    return load


def levels(volume):
    return [(float(items["Z_TOP"]), float(items["Z_BOTTOM"])) for items in volume.items]


@pytest.mark.parametrize(
    "mesh", [MESH, "\ufeff! title\r\n5 4 3\r\n1000 2000 300 ! corner\r\n40 10 10\r\n10 40\r\n\r\n4*20\t5 10 30\n# end"]
)
def test_a_ubc_model_comes_the_right_way_up_and_round_without_its_padding(load, mesh):
    volume = Read(load(mesh=mesh))
    assert volume.transform == (1040, 10, 0, 2080, 0, -20)
    assert levels(volume) == [(300, 295), (295, 285), (285, 255)]
    assert (volume.values == CORE).all()


def test_a_mesh_without_a_core_is_resampled(load):
    centres = [5, 20, 35, 55, 75]
    volume = Read(
        load([x for _ in range(4) for x in centres for _ in range(3)], MESH.replace("40 3*10 40", "10 20 10 30 10"))
    )
    assert volume.values[0, 0] == pytest.approx(np.arange(5, 80, 10), abs=1e-3)


@pytest.mark.parametrize("marker", [-100, 1e-8, "nan", 0, -99999, "1.0D-08"])
def test_air_is_found_from_its_marker(load, marker):
    volume = Read(load([marker if value in (101, 102, 201) else value for value in VALUES]))
    assert (np.isnan(volume.values) == np.isin(CORE, (101, 102, 201))).all()


@pytest.mark.parametrize("marker", [0, 1e-8])
def test_a_background_around_a_buried_body_is_not_air(load, marker):
    assert not np.isnan(Read(load([0.5 if value == 212 else marker for value in VALUES])).values).any()


@pytest.mark.parametrize("kind", ["ubc", "table", "raster"])
def test_air_is_found_from_topography(load, tmp_path, kind):
    corners = [(x, y, 300 - (x - 1040) / 2) for x in (1000, 1200) for y in (1900, 2200)]
    path = tmp_path / {"ubc": "topo.dat", "table": "topo.csv", "raster": "topo.tif"}[kind]
    if kind == "raster":
        raster(path, np.tile(300 - (np.arange(1001.0, 1120, 2) - 1040) / 2, (50, 1)), 2, 1000, 2090, None)
    else:
        heading, gap = ("! ground\n4", " ") if kind == "ubc" else ("Easting;Northing;RL", ";")
        path.write_text("\n".join([heading, *(gap.join(map(str, corner)) for corner in corners)]))
    air = np.isnan(Read(load(TOPOGRAPHY=path)).values[:, 0])
    assert air[:, 1:].tolist() == [[True, True], [False, True], [False, False]]


@pytest.mark.parametrize("suffix", ["mod", "geoh5", "csv"])
def test_a_volume_survives_export_and_import(run, load, tmp_path, suffix):
    first = load([-100 if value % 10 == 1 else value / 7 for value in VALUES])
    exported = run("exportvolume", INPUT=first, OUTPUT=tmp_path / f"out.{suffix}")["OUTPUT"]
    before, after = Read(first), Read(run("importvolume", MODEL=exported, OUTPUT=tmp_path / "b.tif")["OUTPUT"])
    assert np.array_equal(before.values, after.values, equal_nan=True)
    assert (before.transform, levels(before)) == (after.transform, levels(after))


def test_a_new_format_needs_only_its_module_and_its_row(load, tmp_path, monkeypatch):
    def read(path, options):
        with np.load(path) as file:
            return Volume(path.stem, Mesh(file["z"], file["y"], file["x"]), file["values"])

    def write(path, volume):
        np.savez(path, z=volume.mesh.z, y=volume.mesh.y, x=volume.mesh.x, values=volume.values)

    monkeypatch.setitem(sys.modules, "geoselect_qgis.volumes.npz", SimpleNamespace(read=read, write=write))
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, formats.Format("NumPy", "npz", (".npz",), (".npz",))))
    workflows.export_volume(load(), tmp_path / "a.npz")
    workflows.import_volume(tmp_path / "a.npz", tmp_path / "b.tif")
    assert (Read(tmp_path / "b.tif").values == CORE).all()


def test_a_ubc_mesh_and_model_are_written_as_discretize_reads_them(run, load, tmp_path):
    from discretize import TensorMesh

    found = run("exportvolume", INPUT=load(), OUTPUT=tmp_path / "out.mod")
    mesh = TensorMesh.read_UBC(found["MESH"])
    assert (mesh.origin.tolist(), mesh.h[2].tolist()) == ([1040, 2000, 255], [30, 10, 5])
    assert mesh.read_model_UBC(found["OUTPUT"]).tolist() == CORE[::-1, ::-1].ravel().tolist()


def test_vtk_holds_the_cells_from_the_bottom_south_west(run, load, tmp_path):
    run("exportvolume", INPUT=load(), OUTPUT=tmp_path / "a.vtr")
    arrays = {
        each.get("Name"): base64.b64decode(each.text)[4:]
        for each in ElementTree.parse(tmp_path / "a.vtr").iter("DataArray")
    }
    assert np.frombuffer(arrays["Z"], "<f8").tolist() == [255, 285, 295, 300]
    assert np.frombuffer(arrays["a"], "<f4")[:4].tolist() == [103, 203, 303, 113]


@pytest.mark.parametrize("heading", ["", "Block model\n\nXC,YC,ZC,Density\nm,m,m,g/cc\n"])
def test_a_table_of_centres_with_uneven_levels_and_missing_blocks(run, tmp_path, heading):
    rows = [(x, y, z, x + y + z) for x in (5, 15, 25, 45) for y in (110, 130) for z in (95, 85, 72.5, 55, 32.5)]
    (tmp_path / "a.xyz").write_text(heading + "\n".join(",".join(map(str, row)) for row in reversed(rows)))
    volume = Read(run("importvolume", MODEL=tmp_path / "a.xyz", OUTPUT=tmp_path / "a.tif")["OUTPUT"])
    assert levels(volume) == [(100, 90), (90, 80), (80, 65), (65, 45), (45, 20)]
    assert np.array_equal(volume.values[0, 0], [230, 240, 250, np.nan, 270], equal_nan=True)


@pytest.mark.parametrize("kind", ["rotated", "octree"])
def test_geoh5_values_land_where_geoh5py_says_they_are(run, tmp_path, kind):
    from geoh5py import Workspace
    from geoh5py.objects import BlockModel, Octree

    with Workspace.create(tmp_path / "a.geoh5") as workspace:
        if kind == "octree":
            cells = [(i, j, k, 1) for i in (0, 1) for j in (0, 1) for k in (2, 3)]
            cells += [(i, j, k, 2) for i in (0, 2) for j in (0, 2) for k in (0, 2) if (i, j, k) != (0, 0, 2)]
            sizes = {f"{axis}_{name}": value for axis in "uvw" for name, value in (("count", 4), ("cell_size", 10.0))}
            model = Octree.create(workspace, origin=[500, 800, 0], octree_cells=np.array(cells), **sizes)
        else:
            edges = {
                f"{axis}_cell_delimiters": np.arange(size) * 10.0 for axis, size in zip("uvz", (9, 6, 3), strict=True)
            }
            model = BlockModel.create(workspace, origin=[500, 800, 0], rotation=30.0, **edges)
        model.add_data({"easting": {"values": model.centroids[:, 0]}, "height": {"values": model.centroids[:, 2]}})
    given = {"MODEL": tmp_path / "a.geoh5", "OUTPUT": tmp_path / "a.tif"}
    east = Read(run("importvolume", FIELD="Easting", **given)["OUTPUT"])
    assert np.nanmax(np.abs(east.values - east.centres()[0])) < 7.1
    height = Read(run("importvolume", FIELD="height", **given)["OUTPUT"])
    assert np.nanmean(height.values, (1, 2)) == pytest.approx(np.mean(levels(height), 1))
    with pytest.raises(QgsProcessingException, match="Set FIELD to one property"):
        run("importvolume", **given)


def test_the_elevation_controller_chooses_the_level(load):
    layer, colours = QgsRasterLayer(load([value % 10 for value in VALUES], CRS="EPSG:32610"), "volume"), []
    for bottom, top in [(296, 299), (286, 290), (260, 270), (100, 200)]:
        settings = QgsMapSettings()
        settings.setLayers([layer])
        settings.setExtent(layer.extent())
        settings.setOutputSize(QSize(9, 24))
        settings.setZRange(QgsDoubleRange(bottom, top))
        job = QgsMapRendererSequentialJob(settings)
        job.start()
        job.waitForFinished()
        colours.append(job.renderedImage().pixelColor(4, 12).name())
    assert (colours[0], colours[2], colours[3]) == ("#440154", "#fde725", "#ffffff")
    assert len(set(colours)) == 4


@pytest.mark.parametrize(
    ("values", "mesh", "message"),
    [
        (VALUES[1:], MESH, "has 59 values, and its mesh 'a.msh' has 60 cells"),
        (VALUES, MESH.replace("4*20", "3*20"), "need 12 widths, and lists 11"),
        (VALUES, "a mesh", "is not a UBC mesh"),
        (["x", *VALUES[1:]], MESH, "is not a UBC model"),
        (VALUES, "9000 9000 900\n0 0 0\n9000*1\n9000*1\n900*1", "over the limit"),
    ],
)
def test_bad_files_are_named_and_nothing_is_lost(load, tmp_path, values, mesh, message):
    (tmp_path / "a.tif").write_text("earlier")
    with pytest.raises(QgsProcessingException, match=message):
        load(values, mesh)
    assert (tmp_path / "a.tif").read_text() == "earlier"


def test_an_export_does_not_replace_another_models_mesh(run, load, tmp_path):
    with pytest.raises(QgsProcessingException, match=r"is the mesh of 'a\.mod'"):
        run("exportvolume", INPUT=load(), OUTPUT=tmp_path / "a.sus")
    assert (tmp_path / "a.msh").read_text() == MESH


def test_mt_milligan_needs_its_topography_and_clear_lake_does_not(run, shared, tmp_path):
    milligan, lake, log = shared / "mt_milligan", shared / "clear_lake", Log()
    given = {"MODEL": milligan / "sus.mod", "MESH": milligan / "sus.msh", "OUTPUT": tmp_path / "a.tif"}
    bare = Read(run("importvolume", log, **given)["OUTPUT"]).values
    assert "Give TOPOGRAPHY" in log
    assert not np.isnan(bare).any()
    air = np.isnan(Read(run("importvolume", **given, TOPOGRAPHY=milligan / "topo.dat")["OUTPUT"]).values)
    assert air.mean() > 0.05
    assert np.mean(bare[air] == 0) > 0.998  # mirrored either way, a fifth of the air would hold values
    given |= {"MODEL": lake / "joint_dens_model_rm_UBC.txt", "MESH": lake / "mesh_joint_Hannah_exfine_rm.txt"}
    volume = Read(run("importvolume", **given)["OUTPUT"])
    assert volume.transform == (510000, 500, 0, 4320000, 0, -500)
    assert levels(volume)[1] == (1350, 1295)
    assert np.isnan(volume.values).sum() == 28265
