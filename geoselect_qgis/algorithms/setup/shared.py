"""What the set-up algorithms share: a look at the environment."""

from qgis.core import Qgis, QgsProcessingOutputBoolean, QgsProcessingOutputString

from ... import __version__
from ...engine import InputError
from ...hosting import packages
from ..common import GeoSelectAlgorithm, Parameter, Results, Run
from ..common.hosting import WHAT_TO_CLICK, home

NEEDED_IN_QGIS = ("scipy", "matplotlib")  # wherever the engine runs, to read rasters and draw reports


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
    ]


def checked(run: Run) -> Results:
    """What algorithms would find now."""
    from osgeo import gdal

    from ...hosting.home import lend_what_qgis_lacks, read_choice
    from ...hosting.interpreter import engine_in

    choice = read_choice(home())
    progress = run.progress
    lend_what_qgis_lacks(choice)
    with engine_in(""):
        own = packages.versions()
    found = dict(own)
    prefix = ""  # of the engine's interpreter, once torch has loaded there
    device = "none, as torch is missing"
    try:
        with engine_in(choice.python, progress=progress):
            found = packages.versions()
        if not choice.always:
            found |= {name: version for name, version in own.items() if version != "present"}
        if "torch" in found:
            with engine_in(choice.python, choice.always, progress):
                prefix, device = packages.device()
    except (InputError, OSError, ImportError) as error:
        progress.warn(f"The engine does not start: {error}")
        device = "none, as the engine does not start"
    lacking = [
        each
        for each in packages.PACKAGES
        if each.name not in found or (each.module in NEEDED_IN_QGIS and each.name not in own)
    ]
    versions = {"GeoSelect": __version__, "QGIS": Qgis.version(), "GDAL": gdal.__version__, **found}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    elsewhere = choice.python and (choice.always or "torch" not in own)
    interpreter = choice.python if elsewhere else "QGIS's own"
    for line in (f"Versions: {listed}.", f"The engine's Python: {interpreter}.", f"Training would use {device}."):
        progress.info(line)
    for part, (purpose, _) in packages.PARTS.items():
        if names := [each.name for each in lacking if each.part == part]:
            progress.warn(f"{purpose}: {', '.join(names)} missing. {WHAT_TO_CLICK}")
    ready = bool(prefix) and all(each.part != "core" for each in lacking)
    missing = ",".join(each.name for each in lacking)
    return {"READY": ready, "MISSING": missing, "DEVICE": device, "INTERPRETER": interpreter, "VERSIONS": listed}
