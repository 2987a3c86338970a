"""Where this QGIS runs the engine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from qgis.core import QgsApplication

from ...engine.errors import InputError
from ...engine.progress import Progress
from ...hosting.machine import Machine
from ...hosting.packages import BY_MODULE

WHAT_TO_CLICK = "In the Processing Toolbox, run GeoSelect → Set-up → Set up environment, which installs it privately."
NEEDED_IN_QGIS = ("scipy", "matplotlib", "charset_normalizer")  # wherever the engine runs, to read files and report
# A package that is slow to load comes in steps, so that Cancel need not wait for all of it.
LOADING_STEPS = {"sklearn": ("scipy.stats", "sklearn", "sklearn.ensemble")}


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
