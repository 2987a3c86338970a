"""What a set-up is to install, and from where."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from . import standalone
from .machine import Machine
from .packages import GEOH5PY, PACKAGES, PARTS, TORCH, Package

TORCH_INDEX = "https://download.pytorch.org/whl/"
CUDA_MEGABYTES = 2800
CPP_RUNTIME = "msvc-runtime"


@dataclass(frozen=True)
class Order:
    machine: Machine
    extras: Collection[str]  # of EXTRAS
    build: str = "cpu"  # of torch
    base: str = ""  # a Python to build on, in place of one that is downloaded
    wheels: Path | None = None  # a folder to install from, with no network
    keep_wheels: Path | None = None  # a folder to fill for such a machine

    def parts(self) -> set[str]:
        return {"core", "networks", *self.extras} - set(self.machine.lacking_parts())

    def packages(self) -> list[Package]:
        return [package for package in PACKAGES if package.part in self.parts()]

    def requirements(self) -> list[str]:
        """All but torch and geoh5py, which need commands of their own."""
        pinned = [package.pinned for package in self.packages() if package not in (TORCH, GEOH5PY)]
        return pinned + [CPP_RUNTIME] * (self.machine.system == "win32")

    def torch_sources(self) -> list[list[str]]:
        """To try in turn. Whatever index pip is already set to comes first, since it may be the only one in reach."""
        system = self.machine.system
        if system == "darwin" or (system, self.build) in (("win32", "cpu"), ("linux", "cu130")):
            return [[TORCH.pinned]]  # PyPI's own build
        exact = f"{TORCH.pinned}+{self.build}"
        return [[exact], [exact, "--index-url", TORCH_INDEX + self.build]]

    def megabytes(self) -> int:
        """Roughly, to download. They take about four times as much on disk."""
        packages = sum(PARTS[part].megabytes for part in self.parts())
        return packages + CUDA_MEGABYTES * (self.build != "cpu") + standalone.MEGABYTES * (not self.base)

    def in_words(self) -> str:
        names = [f"torch ({self.build})" if package is TORCH else package.name for package in self.packages()]
        if self.wheels:
            return f"To install from '{self.wheels}': {', '.join(names)}, and what they need."
        python = [] if self.base else [f"Python {standalone.PYTHON_VERSION}"]
        return (
            f"To download: {', '.join(python + names)}, and what they need. That is roughly {self.megabytes():,} MB, "
            "and about four times as much on disk."
        )
