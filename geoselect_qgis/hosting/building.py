"""A private environment for the engine's packages. It shares only the interpreter with QGIS."""

import os
import queue
import re
import shutil
import signal
import subprocess  # nosec B404
import sys
import sysconfig
import tempfile
import threading
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..engine import InputError, Progress, reported_as
from . import packages
from .home import EngineChoice, is_lending, read_choice, write_choice
from .interpreter import NO_WINDOW, POLL_SECONDS, engine_in
from .packages import GEOH5PY, PACKAGES, PARTS, TORCH_VERSION

TORCH_INDEX = "https://download.pytorch.org/whl/"
CUDA_BUILDS = {"cu130": (13, 0), "cu126": (12, 6)}  # and the least that the driver must support
PIP_LINES = 150  # roughly, for the progress bar
PIP_OPTIONS = ("--no-input", "--no-user", "--prefer-binary", "--disable-pip-version-check", "--progress-bar=off")
# Each of these could send pip to QGIS's own folders.
REDIRECTING = ("PYTHONHOME", "PYTHONPATH", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER")
CREDENTIALS = re.compile(r"(?<=://)[^\s/@]+@")


def torch_build(driver_report: str) -> str:
    """The newest that the driver supports, from what nvidia-smi prints."""
    found = re.search(r"CUDA (?:UMD )?Version: *(\d+)\.(\d+)", driver_report)
    supported = (int(found[1]), int(found[2])) if found else (0, 0)
    return next((build for build, least in CUDA_BUILDS.items() if supported >= least), "cpu")


def suited_build() -> str:
    program = shutil.which("nvidia-smi")
    with suppress(OSError, subprocess.SubprocessError):
        if program:
            answer = subprocess.run(  # nosec B603
                [program], capture_output=True, timeout=20, check=True, creationflags=NO_WINDOW
            )
            return torch_build(answer.stdout.decode(errors="replace"))
    return "cpu"


@dataclass(frozen=True)
class Order:
    parts: Collection[str]  # of PARTS
    build: str  # "cpu", or one of CUDA_BUILDS

    def packages(self) -> list[packages.Package]:
        return [package for package in PACKAGES if package.part in ("core", *self.parts)]

    def in_words(self) -> str:
        size = sum(PARTS[part][1] for part in {"core", *self.parts}) + (200 if self.build == "cpu" else 3000)
        others = ", ".join(package.name for package in self.packages() if package.module != "torch")
        return (
            f"To download, from PyPI and PyTorch's own index: torch {TORCH_VERSION} ({self.build}), {others}, and what "
            f"they need. That is roughly {size:,} MB, and about four times as much on disk."
        )

    def torch_sources(self) -> list[list[str]]:
        """To try in turn. Whatever index pip is already set to comes first, since it may be the only one in reach."""
        if sys.platform == "darwin" or (sys.platform, self.build) in (("win32", "cpu"), ("linux", "cu130")):
            return [[f"torch=={TORCH_VERSION}"]]  # PyPI's own build
        exact = f"torch=={TORCH_VERSION}+{self.build}"
        return [[exact], [exact, "--index-url", TORCH_INDEX + self.build]]


def qgis_python() -> Path:
    """`sys.executable` may be QGIS itself."""
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    prefix = Path(sys.base_exec_prefix)
    beside = Path(sys.executable).parent
    for path in (prefix / "python.exe", prefix / "bin" / name, beside / name, beside / "bin" / name, beside / "python"):
        if path.is_file():
            return path
    raise InputError(
        "QGIS's own Python program was not found, so install one, and name it as the engine's interpreter."
    )


def build_environment(
    home: Path, order: Order, always: bool, variables: Mapping[str, str], progress: Progress
) -> EngineChoice:
    """Beside any earlier one, which stays in use until this has been shown to work. `variables` may set a proxy."""
    stage = progress.stages(install=95, check=5)
    earlier = read_choice(home)
    base = qgis_python()
    with reported_as(f"'{home}' cannot be written"):
        home.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="env-", dir=home))
    places = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    python = str(Path(places["scripts"], "python.exe" if sys.platform == "win32" else "python"))
    settings = {name: value for name, value in os.environ.items() if name not in REDIRECTING} | dict(variables)

    try:
        _install(base, folder, python, order, settings, stage["install"])
        with engine_in(python, progress=stage["check"]):
            packages.load([package.module for package in order.packages()])
        choice = EngineChoice(python, always, places["platlib"], sys.implementation.cache_tag)
        write_choice(home, choice)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    # The one before may be in the middle of a job, so it is cleared away next time.
    for other in home.glob("env-*"):
        if other != folder and not Path(earlier.python).is_relative_to(other):
            shutil.rmtree(other, ignore_errors=True)
    return choice


def _install(
    base: Path, folder: Path, python: str, order: Order, variables: Mapping[str, str], progress: Progress
) -> None:
    stage = progress.stages(venv=1, pip=2, torch=37, packages=53, geoh5py=2)

    def attempt(step: str, *command: str | Path) -> str:
        return _run([str(word) for word in command], variables, stage[step])

    def require(what: str, failure: str) -> None:
        if failure:
            raise InputError(f"{what}, and any earlier environment is still in use. The last lines were:\n{failure}")

    require("The environment could not be made", attempt("venv", base, "-I", "-m", "venv", "--without-pip", folder))
    # Debian leaves ensurepip out of its Python, and its pip can work on another interpreter instead.
    has_own_pip = not attempt("pip", python, "-I", "-m", "ensurepip")
    pip = [python, "-I", "-m", "pip"] if has_own_pip else [base, "-I", "-m", "pip", "--python", python]
    pip += ["install", *PIP_OPTIONS]
    failure = ""
    for source in order.torch_sources():
        if not (failure := attempt("torch", *pip, *source)):
            break
    require("torch could not be installed, so check the network and QGIS's proxy settings", failure)
    wanted = [package.requirement for package in order.packages() if package.requirement != GEOH5PY]
    if is_lending() or packages.missing(["scipy", "matplotlib"]):
        wanted.append(f"numpy=={np.__version__}")  # QGIS will borrow these two, so they must suit its numpy
    require("The packages could not be installed", attempt("packages", *pip, *wanted))
    if "geoh5" in order.parts:
        require("geoh5py could not be installed", attempt("geoh5py", *pip, "--no-deps", GEOH5PY))


def _run(command: Sequence[str], variables: Mapping[str, str], progress: Progress) -> str:
    """Returns its last lines if it fails, and nothing if it succeeds."""
    lines = queue.SimpleQueue[bytes]()
    last = deque[str](maxlen=6)
    count = 0
    with reported_as(f"'{command[0]}' cannot be started"):
        process = subprocess.Popen(  # nosec B603
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=variables,
            creationflags=NO_WINDOW,
            start_new_session=True,
        )

    def listen() -> None:
        for line in process.stdout or ():
            lines.put(line)
        lines.put(b"")

    with process:
        threading.Thread(target=listen, daemon=True).start()
        try:
            while True:
                progress.update(min(1, count / PIP_LINES))
                with suppress(queue.Empty):
                    if not (line := lines.get(timeout=POLL_SECONDS)):
                        break
                    last.append(CREDENTIALS.sub("", line.decode(errors="replace").strip()))
                    count += 1
                    if last[-1].startswith(("Downloading", "Installing collected")) and ".metadata" not in last[-1]:
                        progress.info(last[-1][:200])
        except BaseException:
            if sys.platform != "win32":
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # pip may have started another pip
            process.kill()
            raise
    return "\n".join([*last, f"(status {process.returncode})"]) if process.returncode else ""
