"""Other versions of QGIS, and Windows' own Python under Wine. All are installed under dev.py's folder, once."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dev
from geoselect_qgis.hosting.building import InstallPlan
from geoselect_qgis.hosting.machine import Machine
from geoselect_qgis.hosting.packages import EXTRAS, GEOH5PY, PINS, TORCH

PIP = [sys.executable, "-m", "pip", "--quiet"]
FOR_WINDOWS = ["--platform", "win_amd64", "--python-version", "3.12", "--only-binary=:all:"]
# Compiling every module of torch and scipy is most of the work of installing them, and few are ever imported.
UNCOMPILED = {"PIP_COMPILE": "0"}
PUBLISHED_AS_SOURCE = ("simpeg", "pymatsolver")  # both are pure Python


@pytest.fixture(scope="session")
def outside():
    """The variables as they were before dev.py entered the main installation, and a few that save time."""
    return json.loads(os.environ["GEOSELECT_DEV_OUTSIDE"]) | UNCOMPILED | dev.ONE_THREAD


@pytest.fixture(scope="session")
def resolve():
    def resolve(machine, platform, python="3.12"):
        """Every package that a full set-up installs there, from wheels alone but for those that have none."""
        plan = InstallPlan(machine, EXTRAS)
        wanted = plan.requirements() + [TORCH.pinned] * (TORCH in plan.packages())
        command = ["uv", "pip", "compile", "-", "--constraint", PINS, "--no-annotate", "--no-header", "--quiet"]
        command += ["--python-platform", platform, "--python-version", python, "--only-binary", ":all:"]
        command += [f"--no-binary={name}" for name in PUBLISHED_AS_SOURCE]
        variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{machine.macos}.0"}
        return subprocess.check_output(command, input="\n".join(wanted), env=variables, text=True).split()

    return resolve


@pytest.fixture(scope="session")
def windows_wheels(resolve):
    """What KEEP_WHEELS would leave on Windows. pip here would follow Linux's requirements, so uv lists them."""
    folder = dev.HOME / f"windows-wheels-{hashlib.sha256(PINS.read_bytes()).hexdigest()[:8]}"
    if not (folder / "complete").exists():
        wanted = [*resolve(Machine("win32"), "x86_64-pc-windows-msvc"), GEOH5PY.pinned]
        source = [each for each in wanted if each.startswith(PUBLISHED_AS_SOURCE)]
        wheels = sorted(set(wanted) - set(source))
        subprocess.run([*PIP, "download", "--no-deps", *FOR_WINDOWS, "-d", folder, *wheels], check=True)
        subprocess.run([*PIP, "wheel", "--no-deps", "-w", folder, *source], check=True)
        (folder / "complete").touch()
    return folder


class Wine:
    """A plugin, a profile and two Pythons, in a folder with spaces and accents. One stands in for QGIS's."""

    def __init__(self, outside, wheels):
        self.prefix = dev.HOME / "wine"
        self.folder = self.prefix / "drive_c" / "Géo du Québec"
        # Wine's own C++ runtime is shut out, as on a Windows that never had one installed.
        overrides = "mscoree,mshtml=;ucrtbase,vcruntime140,vcruntime140_1=n,b;msvcp140,msvcp140_atomic_wait,vcomp140=n"
        self.variables = {name: value for name, value in outside.items() if not name.startswith("PIP_")} | {
            **UNCOMPILED,
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": overrides,
            "KMP_AFFINITY": "disabled",
            "LC_ALL": "C.UTF-8",
        }
        self.prefix.mkdir(exist_ok=True)
        # Wine's services start now and stay, or each run's would keep its pipe open.
        for command in (["wineserver", "--persistent"], ["wine", "winecfg", "-v", "win10"]):
            subprocess.run(
                command, env=self.variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False
            )
        shutil.rmtree(self.folder, ignore_errors=True)
        self.base, self.qgis = (self._python(name) for name in ("Python", "QGIS"))
        shutil.copytree(dev.ROOT, self.folder / "plugin", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        offline = ["--no-index", "--find-links", wheels, "--target", self.qgis.parent / "Lib/site-packages"]
        subprocess.run(
            [*PIP, "install", "--no-compile", *FOR_WINDOWS, *offline, "numpy", "scipy", "psutil"], check=True
        )

    def _python(self, name):
        """With no C++ runtime of its own, like the one that uv fetches, and without WMI, which Wine lacks."""
        original = dev.HOME / "windows-python"
        if not (original / "python.exe").exists():
            dev.install_from_conda(original, ["python=3.12"], "win-64")
        left_out = shutil.ignore_patterns("msvcp140*", "vcomp140*", "_wmi.pyd", "*.pdb")
        return shutil.copytree(original, self.folder / name, ignore=left_out) / "python.exe"

    def path(self, path):
        inside = Path(path).is_relative_to(self.prefix / "drive_c")
        return (f"C:/{Path(path).relative_to(self.prefix / 'drive_c')}" if inside else f"Z:{path}").replace("/", "\\")

    def run(self, *command, cwd=None, **variables):
        """Through pipes, which are all that Python under Wine can write to."""
        streams = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        variables = self.variables | variables
        answer = subprocess.run(["wine", *command], env=variables, cwd=cwd, timeout=1200, check=False, **streams)
        assert answer.returncode == 0, answer.stdout
        return answer.stdout


@pytest.fixture(scope="session")
def wine(outside, windows_wheels):
    made = Wine(outside, windows_wheels)
    yield made
    subprocess.run(["wineserver", "--kill"], env=made.variables, check=False)  # that of this prefix alone
    shutil.rmtree(made.folder)
