"""Where a search keeps its finished fits, and where it runs them."""

from pathlib import Path

from qgis.core import Qgis, QgsProcessingParameterFile

from .deferred import workflows
from .hosting import home
from .parameters import Parameter, described, hidden, input_file, text
from .run import Run
from .settings import CLUSTER, setting

TLS_FILES = ("TLS_CA", "TLS_CERT", "TLS_KEY")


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
