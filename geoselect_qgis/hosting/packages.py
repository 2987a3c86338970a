"""The outside packages: what each is for, and whether an interpreter has it."""

import platform
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module, metadata
from importlib.util import find_spec

from ..engine.execution.portable import portable

TORCH_VERSION = "2.13.0"
# It asks for numpy 1.26 and works with 2, so it is installed without its requirements.
GEOH5PY = "geoh5py==0.12.2"


@dataclass(frozen=True)
class Package:
    module: str
    requirement: str
    part: str

    @property
    def name(self) -> str:
        return self.requirement.replace("=", ">").partition(">")[0]


# By part: what it is for, and roughly how many MB it downloads.
PARTS = {
    "core": ("Maps and volumes", 130),
    "inversion": ("Inversion, by SimPEG", 15),
    "geoh5": ("geoh5 files", 10),
    "geosoft": ("Geosoft grids", 90),
    "cluster": ("Dask clusters", 5),
}
PACKAGES = (
    Package("numpy", "numpy>=1.26", "core"),
    Package("scipy", "scipy>=1.11", "core"),
    Package("matplotlib", "matplotlib>=3.6", "core"),
    Package("torch", "torch>=2.4", "core"),
    Package("sklearn", "scikit-learn>=1.4", "core"),
    Package("pymoo", "pymoo>=0.6.2", "core"),
    Package("pywt", "PyWavelets>=1.5", "core"),
    Package("discretize", "discretize>=0.11", "core"),
    Package("simpeg", "simpeg>=0.25,<0.26", "inversion"),
    Package("psutil", "psutil", "inversion"),
    Package("h5py", "h5py", "geoh5"),
    Package("pydantic", "pydantic", "geoh5"),
    Package("PIL", "pillow", "geoh5"),
    Package("geoh5py", GEOH5PY, "geoh5"),
    Package("harmonica", "harmonica", "geosoft"),
    Package("distributed", "distributed", "cluster"),
)
BY_MODULE = {package.module: package for package in PACKAGES}


def missing(modules: Iterable[str]) -> list[str]:
    """In this interpreter. Nothing is imported."""
    return [module for module in modules if find_spec(module) is None]


@portable("torch")
def versions() -> dict[str, str]:
    """Of Python and of each package that the engine's interpreter has, by the package's name."""
    found = {"Python": platform.python_version()}
    for package in PACKAGES:
        if not missing([package.module]):
            found[package.name] = next((each.version for each in metadata.distributions(name=package.name)), "present")
    return found


@portable("torch")
def device() -> tuple[str, str]:
    """The engine's interpreter's prefix, and where it would train. Asking loads torch, which shows that it can be."""
    from ..engine.maps.training.device import choose_device, describe_device

    return sys.prefix, describe_device(choose_device())


@portable()
def load(modules: list[str]) -> None:
    """Raises whatever stops one of them from loading."""
    for module in modules:
        import_module(module)
