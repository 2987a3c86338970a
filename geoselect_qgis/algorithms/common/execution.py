"""Where this QGIS runs the engine and a search's fits, and where it keeps finished ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from qgis.core import Qgis, QgsApplication, QgsProcessingParameterFile, QgsSettings

from ...core.errors import InputError
from ...core.progress import Progress
from ...hosting.machine import Machine
from ...hosting.packages import BY_MODULE
from .deferred import workflows
from .parameters import Parameter, described, hidden, input_file, text
from .run import Run

CLUSTER = {
    "SCHEDULER": "Dask scheduler, such as tcp://host:8786, for every search",
    "TLS_CA": "TLS certificate authority",
    "TLS_CERT": "TLS certificate",
    "TLS_KEY": "TLS key",
}

WHAT_TO_CLICK = "In the Processing Toolbox, run GeoSelect → Set-up → Set up environment, which installs it privately."
NEEDED_IN_QGIS = ("scipy", "matplotlib", "charset_normalizer")  # wherever the engine runs, to read files and report
# A package that is slow to load comes in steps, so that Cancel need not wait for all of it.
LOADING_STEPS = {"sklearn": ("scipy.stats", "sklearn", "sklearn.ensemble")}

TLS_FILES = ("TLS_CA", "TLS_CERT", "TLS_KEY")


def setting(name: str) -> str:
    return str(QgsSettings().value(f"Processing/Configuration/GEOSELECT_{name}", "") or "").strip()


def show_settings() -> None:
    from processing.core.ProcessingConfig import ProcessingConfig, Setting
    from qgis.PyQt.QtGui import QIcon

    from ... import HOME

    ProcessingConfig.settingIcons["GeoSelect"] = QIcon(str(HOME / "resources" / "icon.svg"))
    for name, title in CLUSTER.items():
        kind = Setting.FILE if name.startswith("TLS") else Setting.STRING
        ProcessingConfig.addSetting(Setting("GeoSelect", f"GEOSELECT_{name}", title, "", valuetype=kind))
    ProcessingConfig.readSettings()


def hide_settings() -> None:
    from processing.core.ProcessingConfig import ProcessingConfig

    for name in CLUSTER:
        ProcessingConfig.removeSetting(f"GEOSELECT_{name}")


def how_to_install(module: str) -> str:
    if module in NEEDED_IN_QGIS:
        return f"QGIS itself must have it: install python3-{BY_MODULE[module].name} with whatever installed QGIS."
    reason = Machine.here().lacking_parts().get(BY_MODULE[module].part)
    return f"It cannot be installed here, as {reason}." if reason else WHAT_TO_CLICK


def home() -> Path:
    return Path(QgsApplication.qgisSettingsDirPath(), "geoselect")


@contextmanager
def hosted(needs: Sequence[str], wants: Callable[[], Sequence[str]], progress: Progress) -> Iterator[None]:
    """In QGIS's own Python if it has the packages and they load, and otherwise in the one that was set up.

    `wants` gives further packages, which it does without if there is no Python that has them.
    """
    from ...hosting.home import read_choice
    from ...hosting.interpreter import engine_in
    from ...hosting.packages import missing

    choice = read_choice(home())
    needs = [*needs, *(module for module in wants() if choice.python or not missing([module]))]
    lacking = missing(needs)
    if lacking and not choice.python:
        raise ModuleNotFoundError(name=lacking[0])
    elsewhere = choice.always or bool(lacking)
    try:
        for module in [] if elsewhere else needs:
            for step, _ in progress.still.each(LOADING_STEPS.get(module, [module])):
                import_module(step)
    except (OSError, ImportError) as error:
        if not choice.python:
            problem = f"QGIS cannot load its own {module}: {error}"
            raise InputError(f"{problem}. {WHAT_TO_CLICK} Tick 'Always use it'.") from error
        elsewhere = True
    if elsewhere and needs:
        progress.info(f"The engine runs in '{choice.python}'.")
    with engine_in(choice.python, elsewhere, progress):
        yield


def journal_and_cluster_parameters() -> list[Parameter]:
    behaviour = Qgis.ProcessingFileParameterBehavior.Folder
    folder = QgsProcessingParameterFile("JOURNAL", "Journal folder", behaviour, optional=True)
    return [
        described(folder, "Lets a cancelled or killed search resume. By default, in your QGIS profile.", advanced=True),
        hidden(text("SCHEDULER", "Dask scheduler", "By default, that of Processing's options.")),
        *(hidden(input_file(name, CLUSTER[name], "For a tls:// address.", optional=True)) for name in TLS_FILES),
    ]


def journal(run: Run) -> Path:
    return Path(run.input_file("JOURNAL") or home() / "journals")


def scheduler(run: Run) -> str:
    """Nothing for an algorithm that uses none."""
    return (run.text("SCHEDULER") or setting("SCHEDULER")) if run.algorithm.parameterDefinition("SCHEDULER") else ""


def cluster(run: Run) -> "workflows.Cluster | None":
    if not (address := scheduler(run)):
        return None
    files = [run.input_file(name) or (setting(name) if address.startswith("tls") else "") for name in TLS_FILES]
    return workflows.Cluster(address, *files)
