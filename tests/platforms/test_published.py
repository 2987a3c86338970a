"""What PyPI has for each machine, and the way in which a Python is fetched."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import zipfile

import pytest

import dev
from geoselect_qgis.core.errors import InputError
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.hosting import building
from geoselect_qgis.hosting.building import PYTHON_VERSIONS
from geoselect_qgis.hosting.machine import Machine
from geoselect_qgis.hosting.packages import PINS

pytestmark = pytest.mark.platforms
MACHINES = [
    (Machine("win32"), "x86_64-pc-windows-msvc", True),
    (Machine("linux"), "x86_64-manylinux_2_28", True),
    (Machine("darwin", True, 14), "aarch64-apple-darwin", True),
    (Machine("darwin", True, 13), "aarch64-apple-darwin", False),
    (Machine("darwin", False, 13), "x86_64-apple-darwin", False),
]


@pytest.mark.parametrize("python", PYTHON_VERSIONS)
@pytest.mark.parametrize(("machine", "platform", "has_torch"), MACHINES)
def test_the_pinned_packages_resolve(resolve, machine, platform, has_torch, python):
    found = resolve(machine, platform, python)
    assert any(each.startswith("torch==") for each in found) == has_torch
    unpinned = set(found) - set(PINS.read_text("utf-8").split())
    assert not [each for each in unpinned if not each.startswith(("nvidia", "cuda", "triton", "msvc"))]


@pytest.mark.parametrize("system", building.UV)
def test_each_uv_is_published_with_its_checksum(system):
    names = zipfile.ZipFile(io.BytesIO(building.download(building.UV[system], {}, SILENT))).namelist()
    assert any(name.endswith("/scripts/uv.exe" if system[0] == "win32" else "/scripts/uv") for name in names)


def test_uv_fetches_a_python_into_its_folder_and_nowhere_else(tmp_path):
    """From a catalogue of our own that lists conda-forge's Python, since uv's own source may be out of reach."""
    original = dev.HOME / "plain-python"
    if not (original / "bin/python3").exists():
        dev.install_from_conda(original, [f"python={building.PYTHON_VERSION}"])
    (tmp_path / "python").symlink_to(original)
    archive = tmp_path / "python.tar.gz"
    subprocess.run(["tar", "-I", "gzip -1", "-cf", archive, "-C", tmp_path, "python/."], check=True)
    entry = {"name": "cpython", "arch": {"family": "x86_64", "variant": None}, "os": "linux", "libc": "gnu"}
    entry |= {"major": 3, "minor": 12, "patch": 0, "prerelease": "", "variant": None, "url": archive.as_uri()}
    entry["sha256"] = hashlib.sha256(archive.read_bytes()).hexdigest()
    (catalogue := tmp_path / "pythons.json").write_text(json.dumps({"cpython-3.12.0-linux-x86_64-gnu": entry}))
    (user := tmp_path / "user").mkdir()
    variables = {"UV_PYTHON_DOWNLOADS_JSON_URL": catalogue.as_uri(), "HOME": str(user)}

    python = building.fetch_python(tmp_path / "é p", Machine("linux"), variables, SILENT)
    subprocess.run([python, "-I", "-m", "venv", tmp_path / "env"], env={"PATH": os.defpath}, check=True)
    assert (tmp_path / "env/bin/pip").exists()
    assert not list(user.iterdir())

    shutil.copy(catalogue, archive)
    with pytest.raises(InputError, match=r"Python could not be downloaded.*Build on this Python"):
        building.fetch_python(tmp_path / "again", Machine("linux"), variables, SILENT)
