from typing import Any

from qgis.core import Qgis, QgsProcessingOutputBoolean, QgsProcessingOutputString

from ... import __version__
from ...engine.errors import InputError
from ..common import parameters
from ..common.base import GeoSelectAlgorithm
from ..common.hosting import WHAT_TO_CLICK, home
from ..common.run import Run


def environment_outputs() -> list[parameters.Parameter]:
    texts = {
        "MISSING": "Missing packages",
        "DEVICE": "Device",
        "INTERPRETER": "The engine's Python",
        "VERSIONS": "Versions",
    }
    return [
        QgsProcessingOutputBoolean("READY", "Ready for maps and volumes"),
        *map(QgsProcessingOutputString, texts, texts.values()),
    ]


def checked(run: Run) -> dict[str, Any]:
    """What algorithms would find now."""
    from osgeo import gdal

    from ...hosting import packages
    from ...hosting.home import lend_what_qgis_lacks, read_choice
    from ...hosting.interpreter import engine_in

    choice, progress, prefix, device = read_choice(home()), run.progress, "", "none, as torch is missing"
    lend_what_qgis_lacks(choice)
    with engine_in(""):
        own = packages.versions()
    found = dict(own)
    try:
        with engine_in(choice.python, progress=progress):
            theirs = packages.versions()
        found = (
            theirs
            if choice.always
            else theirs | {name: version for name, version in own.items() if version != "present"}
        )
        with engine_in(choice.python, choice.always, progress):
            prefix, device = packages.device() if "torch" in found else (prefix, device)
    except (InputError, OSError, ImportError) as error:
        progress.warn(f"The engine does not start: {error}")
        device = "none, as the engine does not start"
    # QGIS itself needs these two, to read rasters and draw reports.
    lacking = [
        each
        for each in packages.PACKAGES
        if each.name not in found or (each.module in ("scipy", "matplotlib") and each.name not in own)
    ]
    versions = {"GeoSelect": __version__, "QGIS": Qgis.version(), "GDAL": gdal.__version__, **found}
    listed, interpreter = ", ".join(f"{name} {version}" for name, version in versions.items()), "QGIS's own"
    if choice.python and (choice.always or "torch" not in own):
        interpreter = choice.python
    for line in (f"Versions: {listed}.", f"The engine's Python: {interpreter}.", f"Training would use {device}."):
        progress.info(line)
    for part, (purpose, _) in packages.PARTS.items():
        if names := [each.name for each in lacking if each.part == part]:
            progress.warn(f"{purpose}: {', '.join(names)} missing. {WHAT_TO_CLICK}")
    ready = bool(prefix) and all(each.part != "core" for each in lacking)
    values = {"MISSING": ",".join(each.name for each in lacking), "DEVICE": device, "INTERPRETER": interpreter}
    return {"READY": ready, **values, "VERSIONS": listed}


class CheckEnvironment(GeoSelectAlgorithm):
    id_name = "checkenvironment"
    title = "Check environment"
    section = "setup"
    keywords = "install,versions,gpu,cuda,torch,diagnose"
    help_paragraphs = (
        "Reports the versions that GeoSelect would use, which Python its engine runs in, whether training would use a "
        "GPU, and which packages are missing.",
        "It changes nothing. 'Set up environment' installs what is missing.",
    )

    def declare(self) -> list[parameters.Parameter]:
        return environment_outputs()

    def execute(self, run: Run) -> dict[str, Any]:
        return checked(run)
