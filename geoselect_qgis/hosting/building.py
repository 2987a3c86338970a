"""A private environment for the engine's packages, which shares nothing with QGIS's Python."""

import hashlib
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path, PurePath

from ..engine import InputError, Progress, reported_as
from . import packages
from .failures import require
from .home import EngineChoice, stored_choice, write_choice
from .interpreter import engine_in
from .order import Order
from .packages import GEOH5PY, PINS, TORCH
from .programs import Outcome, run_program
from .standalone import fetch_python

PYTHON_VERSIONS = ("3.11", "3.12", "3.13", "3.14")  # for which the pinned packages are published
PIP_OPTIONS = ("--no-input", "--prefer-binary", "--disable-pip-version-check", "--progress-bar=off", "--no-cache-dir")
WINDOWS_PATH_LIMIT = 259
LONGEST_PACKAGE_PATH = len("\\Lib\\site-packages\\") + 167  # one of torch's licence files
DISK_PER_DOWNLOAD = 3  # at least
DESCRIBE = "import sys; print('%d.%d' % sys.version_info[:2], '64-bit' if sys.maxsize > 2**32 else '32-bit')"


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
