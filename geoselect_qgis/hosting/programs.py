"""Running other programs, such as pip and uv, and saying why they failed."""

import os
import queue
import re
import signal
import subprocess  # nosec B404
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError, reported_as
from ..core.progress import Progress

POLL_SECONDS = 0.1
NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
EXPECTED_LINES = 150  # roughly, for the progress bar
KEPT_LINES = 400
# Each could make another Python take itself for QGIS's, or send pip there. Some work even under -I.
REDIRECTING = re.compile(r"PYTHON.*|__PYVENV_LAUNCHER__|VIRTUAL_ENV|PIP_(TARGET|PREFIX|ROOT|USER|PYTHON)", re.I)
CREDENTIALS = re.compile(r"(?<=://)[^\s/@]+@")

QUOTED_LINES = 6
# The first that matches is the cause. pip ends nearly every failure with "No matching distribution", so that is last.
CAUSES = {
    r"No space left|Errno 28|WinError 112|os error (28|112)\b|not enough space|quota exceeded": "the disk is full",
    r"WinError 206|Long Path|name too long": "a path is too long, so choose a shorter FOLDER",
    r"WinError (225|1260|4551)|group policy|Application Control": "security software or a company policy blocked it",
    r"Permission denied|Access is denied|WinError (5|32)\b|Read-only file system": (
        "a file could not be written, which antivirus software can cause, so try again or choose another FOLDER"
    ),
    r"No module named .?(ensurepip|venv)|ensurepip is not": "that Python lacks venv (on Debian, python3-venv)",
    r"CERTIFICATE_VERIFY_FAILED|invalid peer certificate|UnknownIssuer": (
        "the server's certificate is not trusted, as happens behind a company's firewall"
    ),
    r"407 Proxy|Proxy Authentication|proxy authoriz": "the proxy wants a user name and password that it accepts",
    r"Missing dependencies for SOCKS": "pip cannot use a SOCKS proxy, so set an HTTP one or use a folder of wheels",
    r"ProxyError|tunnel": "the proxy did not pass the request on, so check QGIS's proxy settings",
    r"ConnectionError|NameResolution|ConnectTimeout|timed out|dns error|error sending request|Connection (re|br)": (
        "the server could not be reached, so check the network and QGIS's proxy settings"
    ),
    r"DO NOT MATCH THE HASHES|Hash mismatch|BadZipFile|Wheel .* is invalid": "a download or a wheel is damaged",
    r"No matching distribution found for (?P<package>\S+)": r"\g<package> was not found for this system and Python",
    r"ResolutionImpossible": "pip's own settings, or the wheels at hand, rule out the tested versions",
}


def without_qgis(variables: Mapping[str, str]) -> dict[str, str]:
    """On Windows, QGIS's older runtime libraries on the PATH would also stop torch from loading."""
    kept = {name: value for name, value in variables.items() if not REDIRECTING.fullmatch(name)}
    if sys.platform == "win32":
        roots = [Path(kept[name]) for name in ("OSGEO4W_ROOT", "QGIS_PREFIX_PATH") if kept.get(name)]
        folders = kept.get("PATH", "").split(os.pathsep)
        kept["PATH"] = os.pathsep.join(each for each in folders if not any(map(Path(each).is_relative_to, roots)))
    return kept


class Outcome(NamedTuple):
    status: int
    lines: list[str]  # the last that it wrote, with no passwords


def run_program(command: Sequence[str | Path], variables: Mapping[str, str], progress: Progress) -> Outcome:
    """`variables` are added to this process's own. Lines that announce a download go to the log."""
    lines = queue.SimpleQueue[str]()
    last = deque[str](maxlen=KEPT_LINES)
    with reported_as(f"'{command[0]}' cannot be started"):
        process = subprocess.Popen(  # nosec B603
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=without_qgis(os.environ) | dict(variables),
            encoding="utf-8",
            errors="replace",
            creationflags=NO_WINDOW,
            start_new_session=True,
        )

    def listen() -> None:
        for line in process.stdout or ():
            lines.put(line)
        lines.put("")

    with process:
        threading.Thread(target=listen, daemon=True).start()
        try:
            while True:
                progress.update(min(1, len(last) / EXPECTED_LINES))
                with suppress(queue.Empty):
                    if not (line := lines.get(timeout=POLL_SECONDS)):
                        break
                    last.append(CREDENTIALS.sub("", line.strip()))
                    if last[-1].startswith(("Downloading", "Installing collected")) and ".metadata" not in last[-1]:
                        progress.info(last[-1][:200])
        except BaseException:
            if sys.platform != "win32":
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # pip may have started another pip
            process.kill()
            raise
    return Outcome(process.returncode, [line for line in last if line])


def cause_of(outcome: Outcome) -> str:
    written = "\n".join(outcome.lines)
    for pattern, cause in CAUSES.items():
        if found := re.search(pattern, written, re.I):
            return found.expand(cause)
    return f"it ended with status {outcome.status}"


def require(outcome: Outcome, problem: str, advice: str = "") -> None:
    """Raises InputError, with the cause and the last lines, unless the program succeeded."""
    if outcome.status:
        sentences = [f"{problem}: {cause_of(outcome)}", advice, "Any earlier environment is still in use"]
        quoted = "\n".join(outcome.lines[-QUOTED_LINES:])
        raise InputError(f"{'. '.join(filter(None, sentences))}. The last lines were:\n{quoted}")
