"""A machine in a few lines, for a bug report. They hold no password, and not the name of the user's own folder."""

import os
import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from qgis.core import QgsApplication, QgsProjUtils, QgsSettings
from qgis.PyQt.QtCore import PYQT_VERSION_STR, QLocale, qVersion

from ...hosting.machine import build_for, nvidia_card
from ..common import Results
from ..common.hosting import home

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
