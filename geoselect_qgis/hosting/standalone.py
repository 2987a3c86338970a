"""A Python of GeoSelect's own, which uv fetches. QGIS's cannot host the engine on Windows or macOS."""

import hashlib
import http.client
import io
import urllib.request
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..engine import InputError, Progress, reported_as
from .failures import require
from .machine import Machine
from .programs import run_program

PYTHON_VERSION = "3.12"
MEGABYTES = 50  # of uv and Python together
TIMEOUT_SECONDS = 30
INSTEAD = "A Python that is already on this machine can be named under 'Build on this Python'"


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
