"""Building the private environment for the engine's packages.

A Python of GeoSelect's own, which uv fetches. QGIS's cannot host the engine on Windows or macOS.
"""

import hashlib
import http.client
import io
import os
import shutil
import sys
import urllib.request
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple

from ..core.errors import InputError, reported_as
from ..core.progress import Progress
from . import packages
from .home import EngineChoice, stored_choice, write_choice
from .interpreter import engine_in
from .machine import Machine
from .packages import GEOH5PY, PACKAGES, PARTS, PINS, TORCH, Package
from .programs import Outcome, require, run_program

PYTHON_VERSION = "3.12"
MEGABYTES = 50  # of uv and Python together
TIMEOUT_SECONDS = 30
INSTEAD = "A Python that is already on this machine can be named under 'Build on this Python'"

TORCH_INDEX = "https://download.pytorch.org/whl/"
CUDA_MEGABYTES = 2800
CPP_RUNTIME = "msvc-runtime"

PYTHON_VERSIONS = ("3.11", "3.12", "3.13", "3.14")  # for which the pinned packages are published
PIP_OPTIONS = ("--no-input", "--prefer-binary", "--disable-pip-version-check", "--progress-bar=off", "--no-cache-dir")
WINDOWS_PATH_LIMIT = 259
LONGEST_PACKAGE_PATH = len("\\Lib\\site-packages\\") + 167  # one of torch's licence files
DISK_PER_DOWNLOAD = 3  # at least
DESCRIBE = "import sys; print('%d.%d' % sys.version_info[:2], '64-bit' if sys.maxsize > 2**32 else '32-bit')"


class Download(NamedTuple):
    address: str
    sha256: str


def _uv(folder: str, tag: str, sha256: str) -> Download:
    return Download(f"https://files.pythonhosted.org/packages/{folder}/uv-0.14.0-py3-none-{tag}.whl", sha256)


# By system, and whether it is Arm. uv in turn knows the checksum of the Python that it fetches.
UV = {
    ("win32", False): _uv(
        "bf/58/06a44d31faa6c149eb8ff52b5f8788a1a7ab49a99600d648c49c96d0f53d",
        "win_amd64",
        "bf2aa77b0798ddc74520593c4a89f37deca603761eec08a792587a934f42ecb3",
    ),
    ("darwin", True): _uv(
        "4f/b6/53273f03693939d28b735d44d37dadd578187efefab8f91e1b3fdfb5dbfe",
        "macosx_11_0_arm64",
        "facb765f1064d5831935155ff350e181a691aeb57671edac3df03e4fc19c43ee",
    ),
    ("darwin", False): _uv(
        "cc/44/25800c67dc2bfc113b878c51d46efb9de2db785315106197530caa393fdf",
        "macosx_10_12_x86_64",
        "278b26679b8213678e50c675d44fe374086ae4451c10503021fba1745af1317f",
    ),
    ("linux", False): _uv(
        "82/2e/71128f4d8235d7d82560f0c9ab305f26880a2122e4402f464dff7aae14f1",
        "manylinux2014_x86_64.manylinux_2_17_x86_64",
        "db600d1278ae358b79cad74f956e1e147a9d234303dbf67c2749bb9f0446bb66",
    ),
    ("linux", True): _uv(
        "c0/6d/7b67b9def9b7f3fa40141c2fba461f33e88d3c55f0be90e55c77386b201d",
        "manylinux_2_28_aarch64",
        "48006965143d897c13ea391911db5611305bddbfb87cd3703ee5ffe72515a471",
    ),
}


def fetch_python(folder: Path, machine: Machine, variables: Mapping[str, str], progress: Progress) -> Path:
    """Into `folder`, and nowhere else: not onto the PATH, nor into Windows' registry. Returns the program."""
    stage = progress.stages(uv=2, python=3)
    if (machine.system, machine.arm) not in UV:
        raise InputError(f"No Python can be downloaded for {machine.system}. {INSTEAD}.")
    wheel = zipfile.ZipFile(io.BytesIO(download(UV[machine.system, machine.arm], variables, stage["uv"])))
    name = "uv.exe" if machine.system == "win32" else "uv"
    uv = folder / name
    with reported_as(f"'{folder}' cannot be written"):
        folder.mkdir(parents=True, exist_ok=True)
        uv.write_bytes(wheel.read(next(each for each in wheel.namelist() if each.endswith(f"/scripts/{name}"))))
        uv.chmod(0o755)
    alone = ["--no-bin", "--no-registry", "--no-cache", "--no-config", "--no-progress"]
    command = [str(uv), "python", "install", PYTHON_VERSION, "--install-dir", str(folder), "--system-certs", *alone]
    require(run_program(command, variables, stage["python"]), "Python could not be downloaded", INSTEAD)
    uv.unlink()
    program = "python.exe" if machine.system == "win32" else "bin/python3"
    return next(folder.glob(f"cpython-{PYTHON_VERSION}.*/{program}"))


def download(wanted: Download, variables: Mapping[str, str], progress: Progress) -> bytes:
    """Through the proxy that `variables` name, or else the system's."""
    proxies = {"https": variables["https_proxy"]} if "https_proxy" in variables else None
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
    content = bytearray()
    progress.info(f"Downloading uv, which fetches Python {PYTHON_VERSION}.")
    try:
        with opener.open(wanted.address, timeout=TIMEOUT_SECONDS) as reply:
            size = int(reply.headers.get("Content-Length") or 1)
            while block := reply.read1(1 << 16):
                content += block
                progress.update(min(1, len(content) / size))
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise InputError(
            f"uv could not be downloaded from PyPI ({cause}), so check the network and QGIS's proxy. {INSTEAD}."
        ) from error
    if hashlib.sha256(content).hexdigest() != wanted.sha256:
        raise InputError(f"The download of uv was cut short or altered on its way, so it was not run. {INSTEAD}.")
    return bytes(content)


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
        return packages + CUDA_MEGABYTES * (self.build != "cpu") + MEGABYTES * (not self.base)

    def in_words(self) -> str:
        names = [f"torch ({self.build})" if package is TORCH else package.name for package in self.packages()]
        if self.wheels:
            return f"To install from '{self.wheels}': {', '.join(names)}, and what they need."
        python = [] if self.base else [f"Python {PYTHON_VERSION}"]
        return (
            f"To download: {', '.join(python + names)}, and what they need. That is roughly {self.megabytes():,} MB, "
            "and about four times as much on disk."
        )


def places_for(home: PurePath, root: PurePath) -> tuple[PurePath, PurePath]:
    """A profile's two folders, which take turns. The names are short, for the sake of Windows' limit on paths."""
    profile = hashlib.sha256(os.fsencode(home)).hexdigest()[:3]
    return root / f"{profile}a", root / f"{profile}b"


def build_environment(
    home: Path, root: Path, order: Order, always: bool, variables: Mapping[str, str], progress: Progress
) -> EngineChoice:
    """Under `root`, beside any earlier one, which stays in use until this has been shown to work.

    `home` is the profile's folder, which remembers it. `variables` may set a proxy.
    """
    stage = progress.stages(python=8, packages=84, proof=8)
    folder = _cleared_place(home, root, order)
    try:
        base = Path(order.base) if order.base else fetch_python(folder / "p", order.machine, variables, stage["python"])
        python = _make_environment(base, folder, progress.still)
        _install(python, order, variables, stage["packages"])
        _prove(python, order, stage["proof"])
        choice = EngineChoice(str(python), always)
        write_choice(home, choice)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return choice


def _cleared_place(home: Path, root: Path, order: Order) -> Path:
    """Earlier environments are deleted, except the one in use, which may be in the middle of a job."""
    places = [Path(place) for place in places_for(home, root)]
    in_use = [Path(python) for python in (stored_choice(home).python, order.base, os.getenv("GEOSELECT_PYTHON", ""))]
    spare = [each for each in (*places, *home.glob("env-*")) if not any(path.is_relative_to(each) for path in in_use)]
    if not set(spare) & set(places):
        raise InputError(f"Both of this profile's environments under '{root}' are in use, so choose another FOLDER.")
    folder = spare[0]
    excess = len(str(folder)) + LONGEST_PACKAGE_PATH - WINDOWS_PATH_LIMIT
    if sys.platform == "win32" and excess > 0:
        raise InputError(f"'{root}' is {excess} characters too long for torch's files, so choose a shorter FOLDER.")
    for each in spare:
        shutil.rmtree(each, ignore_errors=True)
    with reported_as(f"'{root}' cannot be written, so choose another FOLDER"):
        root.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(root).free // 10**6
        if free < (needed := DISK_PER_DOWNLOAD * order.megabytes()):
            raise InputError(f"The disk of '{root}' has {free:,} MB free, and the environment needs over {needed:,}.")
        folder.mkdir()
    return folder


def _make_environment(base: Path, folder: Path, progress: Progress) -> Path:
    """Returns its Python."""
    described = run_program([base, "-I", "-c", DESCRIBE], {}, progress)
    require(described, f"'{base}' does not run as a Python")
    if not any(f"{version} 64-bit" in described.lines for version in PYTHON_VERSIONS):
        raise InputError(f"'{base}' is not a 64-bit Python {PYTHON_VERSIONS[0]} to {PYTHON_VERSIONS[-1]}.")
    made = run_program([base, "-I", "-X", "utf8", "-m", "venv", folder], {}, progress)
    require(made, "The environment could not be made")
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _install(python: Path, order: Order, variables: Mapping[str, str], progress: Progress) -> None:
    def pip(verb: list[str], wanted: list[str], part: Progress) -> Outcome:
        # pip splits some paths at their spaces, and takes an address whole.
        options = [*PIP_OPTIONS, "--require-virtualenv", "--constraint", PINS.as_uri()]
        return run_program([python, "-I", "-X", "utf8", "-m", "pip", *verb, *options, *wanted], variables, part)

    def each_step(verb: list[str], done: str, torch_sources: list[list[str]], progress: Progress) -> None:
        stage = progress.stages(torch=40, packages=57, geoh5py=3)
        if TORCH in order.packages():
            for source in torch_sources:
                if not (outcome := pip(verb, source, stage["torch"])).status:
                    break
            require(outcome, f"torch could not be {done}")
        require(pip(verb, order.requirements(), stage["packages"]), f"The packages could not be {done}")
        if GEOH5PY in order.packages():
            require(pip(verb, ["--no-deps", GEOH5PY.pinned], stage["geoh5py"]), f"geoh5py could not be {done}")

    stage = progress.stages(download=bool(order.keep_wheels), install=1)
    if order.keep_wheels:
        # Not "pip download", since SimPEG comes as source, and building that needs the network.
        each_step(["wheel", "-w", str(order.keep_wheels)], "downloaded", order.torch_sources(), stage["download"])
    if wheels := order.keep_wheels or order.wheels:
        offline = ["install", "--no-user", "--no-index", "--find-links", wheels.resolve().as_uri()]
        each_step(offline, f"installed from '{wheels}'", [[TORCH.pinned]], stage["install"])
    else:
        each_step(["install", "--no-user"], "installed", order.torch_sources(), stage["install"])


def _prove(python: Path, order: Order, progress: Progress) -> None:
    try:
        with engine_in(str(python), progress=progress):
            packages.load([package.module for package in order.packages()])
            if TORCH in order.packages():
                packages.proven_device()
    except (InputError, ImportError) as error:
        raise InputError(
            f"The packages were installed but do not work, and any earlier environment is still in use. {error}"
        ) from error
