"""A folder of finished work that outlives a run, named by the fingerprint of its data and settings."""

import re
import shutil
import time
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import reported_as

KEPT_SECONDS = 30 * 24 * 3600
NAME = re.compile(r"journal-[0-9a-f]{32}")


class Journal:
    """Checkpoints for one search. Journals that no run has touched for a month are removed."""

    def __init__(self, parent: str, fingerprint: str) -> None:
        self.folder = Path(parent) / f"journal-{fingerprint[:32]}"
        self._problem = f"The journal cannot be written in '{parent}'"
        with reported_as(self._problem):
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.touch()
        for other in self.folder.parent.iterdir():
            with suppress(FileNotFoundError):  # another run may be clearing up
                if NAME.fullmatch(other.name) and other.stat().st_mtime < time.time() - KEPT_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)

    def entries(self) -> Iterator[dict[str, np.ndarray]]:
        """The arrays of each whole entry, the oldest first."""
        for path in sorted(self.folder.glob("*.npz")):
            # An entry that a power cut has spoilt is simply made again.
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
                yield dict(np.lib.npyio.NpzFile(file))

    def record(self, arrays: Mapping[str, Any]) -> None:
        """Add an entry of named arrays. It is written whole or not at all."""
        unfinished = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex}.part"
        # An identical run that finishes first removes the folder, and then nothing needs keeping.
        with reported_as(self._problem), suppress(FileNotFoundError):
            with unfinished.open("wb") as file:
                np.savez(file, **arrays)
            unfinished.replace(unfinished.with_suffix(".npz"))


def discard(folder: str) -> None:
    """Removes a journal's folder, if there is one. Call it once what it led to is in place."""
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
