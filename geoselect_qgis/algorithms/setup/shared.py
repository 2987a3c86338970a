"""What the set-up algorithms share: a look at the environment."""

from collections import defaultdict
from collections.abc import Sequence

from qgis.core import Qgis, QgsProcessingOutputBoolean, QgsProcessingOutputString

from ... import __version__
from ...engine import InputError, Progress
from ...hosting import packages
from ...hosting.machine import Machine
from ..common import GeoSelectAlgorithm, Parameter, Results, Run
from ..common.hosting import NEEDED_IN_QGIS, home, how_to_install
from .diagnosis import diagnosis, listed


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
