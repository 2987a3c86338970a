"""'Check environment': the packages and device that a run would find, and a few lines for a bug report."""

import os
import platform
import shutil
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsProcessingOutputBoolean,
    QgsProcessingOutputString,
    QgsProjUtils,
    QgsSettings,
)
from qgis.PyQt.QtCore import PYQT_VERSION_STR, QLocale, qVersion

from ... import __version__
from ...core.errors import InputError
from ...core.progress import Progress
from ...hosting import packages
from ...hosting.machine import Machine, build_for, nvidia_card
from ..common import GeoSelectAlgorithm, Parameter, Results, Run
from ..common.execution import NEEDED_IN_QGIS, home, how_to_install

# Their values are shown. Of pip's, uv's and the proxies' only the names are, since those can hold passwords.
_PATH_VARIABLES = ("GEOSELECT_PYTHON", "PYTHONHOME", "PYTHONEXECUTABLE", "OSGEO4W_ROOT", "CUDA_VISIBLE_DEVICES")


class SetupAlgorithm(GeoSelectAlgorithm):
    """An algorithm of the section Set-up."""

    section = "setup"

    def host_and_execute(self, run: Run) -> Results:
        """Execute with no host: these choose their own interpreters, and must run even if the chosen one is broken."""
        return self.execute(run)


class CheckEnvironment(SetupAlgorithm):
    id_name = "checkenvironment"
    title = "Check environment"
    keywords = "install,versions,gpu,cuda,torch,diagnose"
    help_paragraphs = (
        "Reports the versions that GeoSelect would use, which Python its engine runs in, whether training would use a "
        "GPU, and which packages are missing. The log ends with a block of text to paste into a bug report.",
        "It changes nothing. 'Set up environment' installs what is missing.",
    )

    def declare(self) -> list[Parameter]:
        return environment_outputs()

    def execute(self, run: Run) -> Results:
        results = check_environment(run)
        run.feedback.pushConsoleInfo(results["DIAGNOSIS"])
        return results


def environment_outputs() -> list[Parameter]:
    """The outputs that `check_environment` fills."""
    return [
        QgsProcessingOutputBoolean("READY", "Ready for maps and volumes"),
        QgsProcessingOutputString("MISSING", "Missing packages"),
        QgsProcessingOutputString("DEVICE", "Device"),
        QgsProcessingOutputString("INTERPRETER", "The engine's Python"),
        QgsProcessingOutputString("VERSIONS", "Versions"),
        QgsProcessingOutputString("DIAGNOSIS", "Text for a bug report"),
    ]


def check_environment(run: Run) -> Results:
    """Find the packages and the device that an algorithm would use, and log advice on whatever is missing."""
    from osgeo import gdal

    from ...hosting.interpreter import engine_in, read_choice

    choice = read_choice(home())
    progress = run.progress
    with engine_in(""):
        own = packages.versions()
    found = dict(own)
    device_check = packages.DeviceCheck("", "none, as torch is missing", "")
    started = False
    try:
        with engine_in(choice.python, progress=progress):
            found = packages.versions()
        if not choice.always:
            found |= {name: version for name, version in own.items() if version != "present"}
        if "torch" in found:
            with engine_in(choice.python, choice.always, progress):
                device_check = packages.check_device()
        started = True
    except (InputError, OSError, ImportError, RuntimeError) as error:
        problem = f"The engine does not start: {error}"
        device_check = packages.DeviceCheck("", "none, as the engine does not start", problem)
    lacking = [
        each
        for each in packages.PACKAGES
        if each.name not in found or (each.module in NEEDED_IN_QGIS and each.name not in own)
    ]
    versions = {"GeoSelect": __version__, "QGIS": Qgis.version(), "GDAL": gdal.__version__, **found}
    elsewhere = choice.python and (choice.always or "torch" not in own)
    essential = {"core", "networks"} - set(Machine.here().lacking_parts())
    results = {
        "READY": started and not any(each.part in essential for each in lacking),
        "MISSING": ",".join(each.name for each in lacking),
        "DEVICE": device_check.device,
        "INTERPRETER": choice.python if elsewhere else "QGIS's own",
        "VERSIONS": _listed(versions),
    }
    results["DIAGNOSIS"] = _diagnosis(results, own, choice.always, device_check.problem)
    progress.info(f"The engine's Python: {results['INTERPRETER']}. Training would use {device_check.device}.")
    if device_check.problem:
        progress.warn(device_check.problem)
    _advise(lacking, progress)
    return results


def _advise(lacking: Sequence[packages.Package], progress: Progress) -> None:
    names = defaultdict(list)
    for package in lacking:
        names[packages.PARTS[package.part].purpose, how_to_install(package.module)].append(package.name)
    for (purpose, advice), own in names.items():
        progress.warn(f"{purpose}: {', '.join(own)} missing. {advice}")


def _listed(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def _diagnosis(results: Results, own_versions: Mapping[str, str], always: bool, problem: str) -> str:
    """A few lines for a bug report, with no password and without the name of the user's own folder.

    `results` holds the other outputs, and `own_versions` are those of QGIS's Python.
    """
    card = nvidia_card()
    build, why_not = build_for(card)
    free = shutil.disk_usage(next(folder for folder in home().parents if folder.is_dir())).free
    network = [name for name in os.environ if name.startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY")]
    lines = {
        "Ready": "yes" if results["READY"] else "no",
        "Problem": problem,
        "Missing": results["MISSING"],
        "Versions": results["VERSIONS"],
        "System": f"{platform.platform()}, {platform.machine()}, {os.cpu_count()} cores",
        "Room": f"{QgsApplication.systemMemorySizeMb():,} MB of memory, {free // 10**6:,} MB free on disk",
        "Text": f"{QLocale.system().name()}, paths in {sys.getfilesystemencoding()}",
        "Libraries": f"Qt {qVersion()}, PyQt {PYQT_VERSION_STR}, PROJ {QgsProjUtils.projVersionMajor()}",
        "QGIS's Python": f"{sys.prefix}, with {_listed(own_versions)}",
        "The engine's Python": results["INTERPRETER"] + ", always" * always,
        "Training on": results["DEVICE"],
        "NVIDIA card": card and f"{card.name}, capability {card.capability}, driver {card.driver}: {why_not or build}",
        "Profile": str(home().parent),
        "Variables": _listed({name: os.environ[name] for name in _PATH_VARIABLES if name in os.environ}),
        "Network": ", ".join(["QGIS's proxy"] * QgsSettings().value("proxy/proxyEnabled", False, bool) + network),
    }
    return "\n".join(f"{title}: {text or 'none'}" for title, text in lines.items()).replace(str(Path.home()), "~")
