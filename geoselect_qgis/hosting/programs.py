"""Other programs, started free of QGIS's settings, and stopped by Cancel."""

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

from ..engine import Progress, reported_as

POLL_SECONDS = 0.1
NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
EXPECTED_LINES = 150  # roughly, for the progress bar
KEPT_LINES = 400
# Each could make another Python take itself for QGIS's, or send pip there. Some work even under -I.
REDIRECTING = re.compile(r"PYTHON.*|__PYVENV_LAUNCHER__|VIRTUAL_ENV|PIP_(TARGET|PREFIX|ROOT|USER|PYTHON)", re.I)
CREDENTIALS = re.compile(r"(?<=://)[^\s/@]+@")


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
