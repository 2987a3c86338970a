"""Looking at the environment, and describing a machine for a bug report.

A machine in a few lines, for a bug report. They hold no password, and not the name of the user's own folder.
"""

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
PATH_VARIABLES = ("GEOSELECT_PYTHON", "PYTHONHOME", "PYTHONEXECUTABLE", "OSGEO4W_ROOT", "CUDA_VISIBLE_DEVICES")


def listed(values: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def diagnosis(checked: Results, own_versions: Mapping[str, str], always: bool, problem: str) -> str:
    """`checked` holds the other outputs of 'Check environment', and `own_versions` are those of QGIS's Python."""
    card = nvidia_card()
    build, why_not = build_for(card)
    free = shutil.disk_usage(next(folder for folder in home().parents if folder.is_dir())).free
    network = [name for name in os.environ if name.startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY")]
    lines = {
        "Ready": "yes" if checked["READY"] else "no",
        "Problem": problem,
        "Missing": checked["MISSING"],
        "Versions": checked["VERSIONS"],
        "System": f"{platform.platform()}, {platform.machine()}, {os.cpu_count()} cores",
        "Room": f"{QgsApplication.systemMemorySizeMb():,} MB of memory, {free // 10**6:,} MB free on disk",
        "Text": f"{QLocale.system().name()}, paths in {sys.getfilesystemencoding()}",
        "Libraries": f"Qt {qVersion()}, PyQt {PYQT_VERSION_STR}, PROJ {QgsProjUtils.projVersionMajor()}",
        "QGIS's Python": f"{sys.prefix}, with {listed(own_versions)}",
        "The engine's Python": checked["INTERPRETER"] + ", always" * always,
        "Training on": checked["DEVICE"],
        "NVIDIA card": card and f"{card.name}, capability {card.capability}, driver {card.driver}: {why_not or build}",
        "Profile": str(home().parent),
        "Variables": listed({name: os.environ[name] for name in PATH_VARIABLES if name in os.environ}),
        "Network": ", ".join(["QGIS's proxy"] * QgsSettings().value("proxy/proxyEnabled", False, bool) + network),
    }
    return "\n".join(f"{title}: {text or 'none'}" for title, text in lines.items()).replace(str(Path.home()), "~")


class SetupAlgorithm(GeoSelectAlgorithm):
    section = "setup"

    def host_and_execute(self, run: Run) -> Results:
        """These choose their own interpreters, and must run even if the one that was set up is broken."""
        return self.execute(run)


def environment_outputs() -> list[Parameter]:
    return [
        QgsProcessingOutputBoolean("READY", "Ready for maps and volumes"),
        QgsProcessingOutputString("MISSING", "Missing packages"),
        QgsProcessingOutputString("DEVICE", "Device"),
        QgsProcessingOutputString("INTERPRETER", "The engine's Python"),
        QgsProcessingOutputString("VERSIONS", "Versions"),
        QgsProcessingOutputString("DIAGNOSIS", "Text for a bug report"),
    ]


def checked(run: Run) -> Results:
    """What algorithms would find now."""
    from osgeo import gdal

    from ...hosting.home import read_choice
    from ...hosting.interpreter import engine_in

    choice = read_choice(home())
    progress = run.progress
    with engine_in(""):
        own = packages.versions()
    found = dict(own)
    proof = packages.Proof("", "none, as torch is missing", "")
    started = False
    try:
        with engine_in(choice.python, progress=progress):
            found = packages.versions()
        if not choice.always:
            found |= {name: version for name, version in own.items() if version != "present"}
        if "torch" in found:
            with engine_in(choice.python, choice.always, progress):
                proof = packages.proven_device()
        started = True
    except (InputError, OSError, ImportError, RuntimeError) as error:
        proof = packages.Proof("", "none, as the engine does not start", f"The engine does not start: {error}")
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
        "DEVICE": proof.device,
        "INTERPRETER": choice.python if elsewhere else "QGIS's own",
        "VERSIONS": listed(versions),
    }
    results["DIAGNOSIS"] = diagnosis(results, own, choice.always, proof.problem)
    progress.info(f"The engine's Python: {results['INTERPRETER']}. Training would use {proof.device}.")
    if proof.problem:
        progress.warn(proof.problem)
    _advise(lacking, progress)
    return results


def _advise(lacking: Sequence[packages.Package], progress: Progress) -> None:
    names = defaultdict(list)
    for package in lacking:
        names[packages.PARTS[package.part].purpose, how_to_install(package.module)].append(package.name)
    for (purpose, advice), own in names.items():
        progress.warn(f"{purpose}: {', '.join(own)} missing. {advice}")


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
        results = checked(run)
        run.feedback.pushConsoleInfo(results["DIAGNOSIS"])
        return results
