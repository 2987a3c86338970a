from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

from qgis.core import (
    QgsNetworkAccessManager,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
)
from qgis.PyQt.QtNetwork import QNetworkProxy

from ...engine import InputError
from ...hosting import packages
from ..common import Parameter, Results, Run, parameters
from ..common.hosting import home
from .shared import SetupAlgorithm, checked, environment_outputs

DEVICES = {"automatic": "Whichever suits this machine", "cpu": "The CPU", "cuda": "An NVIDIA GPU"}
EXTRAS = [part for part in packages.PARTS if part != "core"]


def proxy_variables() -> dict[str, str]:
    """QGIS's proxy, as pip takes it. With none, pip follows the system's."""
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if not proxy.hostName():
        return {}
    scheme = "socks5h" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    address = f"{scheme}://{login}{proxy.hostName().rpartition('://')[2]}:{proxy.port()}"
    direct = ",".join(urlsplit(each).hostname or each for each in manager.noProxyList() if each)
    variables = {"http_proxy": address, "https_proxy": address, "no_proxy": direct}
    return variables | {name.upper(): value for name, value in variables.items()}


class SetupEnvironment(SetupAlgorithm):
    id_name = "setupenvironment"
    title = "Set up environment"
    keywords = "install,download,gpu,cuda,torch,simpeg,dependencies"
    help_paragraphs = (
        "Installs torch and GeoSelect's other packages into a private folder of your QGIS profile. QGIS's own packages "
        "are not touched, and no restart is needed.",
        "It downloads roughly 450 MB from PyPI and PyTorch's own index, or 3 GB with an NVIDIA GPU, through QGIS's "
        "proxy if one is set. It can be cancelled and run again. If it fails, any earlier environment keeps working.",
        "If you already have a Python with these packages, name it instead, and nothing is downloaded.",
    )

    def declare(self) -> list[Parameter]:
        titles = [packages.PARTS[part][0] for part in EXTRAS]
        every = list(range(len(EXTRAS)))
        always = QgsProcessingParameterBoolean("ALWAYS", "Always use it, even where QGIS has the packages", False)
        return [
            parameters.choice("DEVICE", "Train on", DEVICES, "This chooses the build of torch.", advanced=False),
            QgsProcessingParameterEnum("EXTRAS", "Also install for", titles, True, every, True),
            QgsProcessingParameterBoolean("DRY_RUN", "Only say what would be downloaded", False),
            parameters.described(always, "It also keeps a crash of the engine away from QGIS.", advanced=True),
            parameters.described(
                parameters.input_file("PYTHON", "Use this Python instead", "", optional=True),
                "Version 3.11 or later, with the packages. It needs neither QGIS nor GeoSelect.",
                advanced=True,
            ),
            *environment_outputs(),
        ]

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        self._proxy = proxy_variables()  # only the main thread's manager follows the settings
        return super().prepareAlgorithm(parameters, context, feedback)

    def execute(self, run: Run) -> Results:
        from ...hosting.building import Order, build_environment, suited_build
        from ...hosting.home import read_choice, write_choice
        from ...hosting.interpreter import engine_in

        earlier = read_choice(home())
        if python := run.input_file("PYTHON"):
            with engine_in(python, progress=run.progress):
                if lacking := [name for name in ("torch", "scikit-learn", "scipy") if name not in packages.versions()]:
                    raise InputError(f"'{python}' lacks {', '.join(lacking)}, so the engine stays where it was.")
            if not run.flag("DRY_RUN"):
                write_choice(home(), replace(earlier, python=python, always=True))
            return checked(run)
        device = run.choice("DEVICE", DEVICES)
        chosen = [EXTRAS[index] for index in self.parameterAsEnums(run.parameters, "EXTRAS", run.context)]
        order = Order(chosen, "cpu" if device == "cpu" else suited_build())
        now = checked(run)
        if device == "cuda" and order.build == "cpu":
            raise InputError("No NVIDIA driver for CUDA 12.6 or later was found, so update it or train on the CPU.")
        complete = now["READY"] and not {each.name for each in order.packages()} & set(now["MISSING"].split(","))
        suited = now["DEVICE"].startswith("CUDA") == (order.build != "cpu")
        if complete and suited and (earlier.python or not run.flag("ALWAYS")):
            run.progress.info("Nothing is missing, so nothing is downloaded.")
            if earlier.python and not run.flag("DRY_RUN"):
                write_choice(home(), replace(earlier, always=run.flag("ALWAYS") or earlier.always))
        else:
            run.progress.info(order.in_words())
            if run.flag("DRY_RUN"):
                return now
            # If QGIS has a torch of its own that does not suit, the new one must be preferred to it.
            always = run.flag("ALWAYS") or not (suited or packages.missing(["torch"]))
            build_environment(home(), order, always, self._proxy, run.progress)
        return checked(run)
