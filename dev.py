#!/usr/bin/env python3
"""Set up QGIS and GeoSelect's packages with nothing but Python, then run something there.

    python3 dev.py demo [FOLDER]    the main job on a synthetic region
    python3 dev.py demo 3d [FOLDER] grades between the drillholes of a synthetic deposit
    python3 dev.py test [ARGS...]   the tests; with no arguments, all of them, on several cores
    python3 dev.py platforms [ARGS] the tests in other versions of QGIS, and in Windows' Python under Wine
    python3 dev.py platforms-passed succeeds if those have passed since set-up and packaging last changed
    python3 dev.py run COMMAND...   any command, with the plugin enabled in a private profile

Everything is installed under GEOSELECT_DEV_HOME, by default ~/.cache/geoselect.
GEOSELECT_DEV_QGIS=newest or =oldest takes one of the other versions of QGIS, which have no torch.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from typing import NamedTuple

from geoselect_qgis.hosting.packages import BY_MODULE, GEOH5PY, PACKAGES, TORCH

ROOT = Path(__file__).resolve().parent
HOME = Path(os.environ.get("GEOSELECT_DEV_HOME") or Path.home() / ".cache" / "geoselect").resolve()
WINDOWS = os.name == "nt"


class Installation(NamedTuple):
    conda: list[str]
    pip: list[str]  # at their newest


# Unbounded, the solver may take an old sqlite whose library overwrites the one that GDAL needs.
COMMON = ["gdal", "matplotlib-base", "pip", "sqlite>=3.45"]
PINNED = [BY_MODULE[module].pinned for module in ("numpy", "scipy")]
INSTALLATIONS = {
    "main": Installation(["python=3.11", "qgis=3.44", *COMMON, *PINNED], []),
    "newest": Installation(["python=3.12", "qgis=3.44", *COMMON], ["numpy", "scipy", "scikit-learn"]),
    "oldest": Installation(["python=3.11", "qgis=3.40", *COMMON, "scipy"], []),
}
CHOSEN = os.environ.get("GEOSELECT_DEV_QGIS") or "main"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PREFIX = HOME / ("env-" + hashlib.sha256(repr(INSTALLATIONS[CHOSEN]).encode()).hexdigest()[:8])
PYTHON = PREFIX / ("python.exe" if WINDOWS else "bin/python")
ACTIVATE = PREFIX / ("activate-geoselect.bat" if WINDOWS else "activate-geoselect.sh")

# What the platforms' tests guard. The digest of these files is recorded, and committed, when those tests pass.
SET_UP_AND_PACKAGING = (
    "__init__.py",
    "dev.py",
    "metadata.txt",
    "pb_tool.cfg",
    "packaging/*.py",
    "geoselect_qgis/__init__.py",
    "geoselect_qgis/plugin.py",
    "geoselect_qgis/hosting/**/*.py",
    "geoselect_qgis/hosting/pins.txt",
    "geoselect_qgis/algorithms/setup/**/*.py",
    "tests/platforms/**/*.py",
)
PASSED_DIGEST = ROOT / "tests" / "platforms" / "passed.sha256"

# A file's tests stay in one process, so that they share its fixtures. Each process builds the session's for itself.
IN_PARALLEL = ["--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile"]
# For the libraries only, with torch heeding the first. OMP_NUM_THREADS would also leave our own threads untested.
ONE_THREAD = {"MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}

PROFILE_SETTINGS = """\
[PythonPlugins]
geoselect=true
processing=true

[qgis]
checkVersion=false

[fonts]
downloadMissingFonts=false

[app]
news-feed\\items\\httpsfeedqgisorg\\disabled=true

[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
"""


def say(message: str) -> None:
    print(f"dev.py: {message}", file=sys.stderr, flush=True)


def call(*command: str | Path) -> None:
    """Standard output belongs to the user's command, so set-up writes to standard error."""
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)


async def solve_and_install(prefix: str, system: str, *packages: str) -> None:
    """Runs in the bootstrap environment, the only one that has py-rattler."""
    import rattler
    from rattler.shell import ActivationVariables, Shell, activate

    if system:
        foreign = rattler.Platform(system)
        records = await rattler.solve(["conda-forge"], packages, platforms=[foreign, rattler.Platform("noarch")])
        await rattler.install(records, prefix, platform=foreign, show_progress=False)
        return
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False, execute_link_scripts=True)
    shell = Shell.cmd_exe if WINDOWS else Shell.bash
    script = activate(Path(prefix), ActivationVariables(current_path=[Path(prefix, "bin")]), shell).script
    Path(prefix, ACTIVATE.name).write_text(script, encoding="utf-8")


def install_from_conda(prefix: Path, packages: list[str], system: str = "") -> None:
    """Install packages from conda-forge into `prefix`. `system` names another than this machine's, such as win-64."""
    say(f"installing {', '.join(packages[:2])} from conda-forge into {prefix}")
    bootstrap = HOME / "bootstrap"
    python = bootstrap / ("Scripts/python.exe" if WINDOWS else "bin/python")
    if not (python.exists() and any(bootstrap.glob("**/py_rattler-*.dist-info"))):
        venv.create(bootstrap, with_pip=True, clear=True, symlinks=not WINDOWS)
        call(python, "-m", "pip", "install", "--quiet", "py-rattler>=0.20,<0.31")
    # py-rattler's threads can crash the interpreter while it shuts down, after all is done.
    script = "import asyncio, os, sys; sys.path.insert(0, sys.argv[1]); import dev; "
    script += "asyncio.run(dev.solve_and_install(*sys.argv[2:])); os._exit(0)"
    call(python, "-I", "-B", "-c", script, ROOT, prefix, system, *packages)


def install_torch(pip: list[str | Path]) -> None:
    """On Linux, PyPI's torch brings several GB of CUDA, which only a machine with a GPU should get."""
    if sys.platform != "linux" or shutil.which("nvidia-smi"):
        call(*pip, TORCH.pinned)
    elif subprocess.run([*pip, f"{TORCH.pinned}+cpu"], capture_output=True, check=False).returncode:
        call(*pip, f"{TORCH.pinned}+cpu", "--index-url", TORCH_CPU_INDEX)


def install_packages() -> None:
    """The main installation gets the versions that users' engines get, and the development tools."""
    packages = INSTALLATIONS[CHOSEN].pip
    if CHOSEN == "main":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
        packages = [package.pinned for package in PACKAGES] + project["dependency-groups"]["dev"]
    stamp, wanted = PREFIX / "installed-by-pip.json", json.dumps(packages)
    if not packages or (stamp.exists() and stamp.read_text(encoding="utf-8") == wanted):
        return
    say("installing the Python packages")
    pip: list[str | Path] = [PYTHON, "-I", "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
    if CHOSEN == "main":
        install_torch(pip)
        call(*pip, *(package for package in packages if package != GEOH5PY.pinned))
        call(*pip, "--no-deps", GEOH5PY.pinned)
    else:
        call(*pip, "--upgrade", *packages)
    stamp.write_text(wanted, encoding="utf-8")


def private_profile() -> Path:
    """A QGIS configuration folder for this checkout alone, whose plugin folder links to it."""
    folder = HOME / ("qgis-" + hashlib.sha256(bytes(ROOT / CHOSEN)).hexdigest()[:8])
    profile = folder / "profiles" / "default"
    link = profile / "python" / "plugins" / "geoselect"
    if not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        (profile / "QGIS").mkdir(exist_ok=True)
        (profile / "QGIS" / "QGIS3.ini").write_text(PROFILE_SETTINGS, encoding="utf-8")
        link.symlink_to(ROOT, target_is_directory=True)
    return folder


def runtime_folder() -> str:
    """Links to the environment's C++ runtime alone, since its other libraries would upset the system's programs."""
    folder = PREFIX / "cxx-runtime"
    folder.mkdir(exist_ok=True)
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(PREFIX / "lib" / name)
    return str(folder)


def environment() -> dict[str, str]:
    """The variables of the activated installation, with this checkout and its private profile added."""
    dump = [str(PYTHON), "-I", "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
    if WINDOWS:
        command = ["cmd", "/d", "/c", "call", str(ACTIVATE), ">nul", "&&", *dump]
    else:
        command = ["bash", "-c", 'source "$0" >&2 && exec "$@"', str(ACTIVATE), *dump]
    variables: dict[str, str] = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    variables["QGIS_CUSTOM_CONFIG_PATH"] = variables["GEOSELECT_PROFILE"] = str(private_profile())
    variables.setdefault("GEOSELECT_DEV_OUTSIDE", json.dumps(dict(os.environ)))  # to start another QGIS from this one
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), *variables["PYTHONPATH"].split(os.pathsep)]))
    variables["PYTHONNOUSERSITE"] = "1"
    variables["PROJ_NETWORK"] = "OFF"
    if sys.platform == "linux":
        # Imported first, torch would load the system's older C++ library, and scipy and QGIS would then fail.
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(
            filter(None, [runtime_folder(), variables.get("LD_LIBRARY_PATH")])
        )
    if sys.platform == "linux" and not (variables.get("DISPLAY") or variables.get("WAYLAND_DISPLAY")):
        # The desktop refuses to start without DISPLAY, even when it draws off screen.
        variables["DISPLAY"] = ":0"
        variables.setdefault("QT_QPA_PLATFORM", "offscreen")
    return variables


def set_up_digest() -> str:
    """The SHA-256 of the set-up and packaging files, by name and text, whatever their line endings."""
    files = {path.relative_to(ROOT).as_posix(): path for pattern in SET_UP_AND_PACKAGING for path in ROOT.glob(pattern)}
    texts = {name: path.read_text(encoding="utf-8") for name, path in files.items()}
    return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()


def platforms_have_passed() -> bool:
    return PASSED_DIGEST.exists() and PASSED_DIGEST.read_text(encoding="utf-8").strip() == set_up_digest()


def run_platforms(command: list[str], variables: dict[str, str]) -> int:
    """Run all the platforms' tests, and if they pass, record the digest of the files as they were at the start."""
    digest = set_up_digest()
    status = subprocess.run(command, env=variables, check=False).returncode
    if status == 0:
        PASSED_DIGEST.write_text(digest + "\n", encoding="utf-8")
        say(f"commit {PASSED_DIGEST.relative_to(ROOT)}, so that CI need not run these again")
    return status


def main(arguments: list[str]) -> int:
    match arguments:
        case ["demo", "3d", *rest]:
            command = ["python", str(ROOT / "examples" / "demo_3d.py"), *rest]
        case ["demo", *rest]:
            command = ["python", str(ROOT / "examples" / "demo.py"), *rest]
        case ["test", *rest]:
            os.chdir(ROOT)
            command = ["python", "-m", "pytest", *(rest or IN_PARALLEL)]
        case ["platforms", *rest]:
            os.chdir(ROOT)
            command = ["python", "-m", "pytest", "-m", "platforms", *(rest or [*IN_PARALLEL, "tests/platforms"])]
        case ["platforms-passed"]:
            return 0 if platforms_have_passed() else 1
        case ["run", *command] if command:
            pass
        case _:
            print(__doc__, file=sys.stderr)
            return 2
    try:
        if not ACTIVATE.exists():
            install_from_conda(PREFIX, INSTALLATIONS[CHOSEN].conda)
        install_packages()
        variables = environment()
    except subprocess.CalledProcessError as error:
        say(f"set-up stopped with status {error.returncode}; the cause is above, and running again resumes it")
        return 1
    program = shutil.which(command[0], path=variables["PATH"])
    if program is None:
        say(f"there is no command {command[0]!r} in the environment")
        return 127
    if arguments in (["test"], ["platforms"]):
        variables |= ONE_THREAD
    if arguments == ["platforms"]:
        return run_platforms([program, *command[1:]], variables)
    if WINDOWS:
        return subprocess.run([program, *command[1:]], env=variables, check=False).returncode
    return os.execve(program, [program, *command[1:]], variables)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
