"""Where a search keeps its finished fits, and where it runs them."""

from pathlib import Path

from qgis.core import Qgis, QgsProcessingParameterFile

from .deferred import workflows
from .hosting import home
from .parameters import Parameter, described, input_file, text
from .run import Run

TLS_FILES = {"TLS_CA": "TLS certificate authority", "TLS_CERT": "TLS certificate", "TLS_KEY": "TLS key"}


def journal_and_cluster_parameters() -> list[Parameter]:
    behaviour = Qgis.ProcessingFileParameterBehavior.Folder
    folder = QgsProcessingParameterFile("JOURNAL", "Journal folder", behaviour, optional=True)
    tls_files = [input_file(name, title, "", optional=True) for name, title in TLS_FILES.items()]
    return [
        described(folder, "Lets a cancelled or killed search resume. By default, in your QGIS profile.", advanced=True),
        text("SCHEDULER", "Dask scheduler", "Such as tcp://host:8786. The fits then run on its workers."),
        *(described(file, "For a tls:// address.", advanced=True) for file in tls_files),
    ]


def journal(run: Run) -> Path:
    return Path(run.input_file("JOURNAL") or home() / "journals")


def cluster(run: Run) -> "workflows.Cluster | None":
    scheduler = run.text("SCHEDULER")
    return workflows.Cluster(scheduler, *map(run.input_file, TLS_FILES)) if scheduler else None
