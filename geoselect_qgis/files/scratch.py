"""Hidden folders for a run's unfinished files, which the next run clears away if this one is killed."""

import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

PREFIX = ".geoselect-"
DISPOSABLE = "disposable"  # a file, there for as long as nothing is lost with the folder once its lock is free
KEPT_SECONDS = 7 * 24 * 3600  # without that file


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """SQLite's lock works on every system, between threads too, and ends with its process."""
    with closing(sqlite3.connect(folder / "lock", timeout=0)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
        yield


def _is_abandoned(folder: Path) -> bool:
    with suppress(OSError, sqlite3.Error):
        if (folder / DISPOSABLE).exists() or folder.stat().st_mtime < time.time() - KEPT_SECONDS:
            with _locked(folder):
                return True
    return False


@contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    """Not tempfile's, which on Windows is private to the user, as is then every file that is moved out of it."""
    for other in parent.glob(f"{PREFIX}*"):
        if other.is_dir() and not other.is_symlink() and _is_abandoned(other):
            shutil.rmtree(other, ignore_errors=True)
    folder = parent / f"{PREFIX}{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        with ExitStack() as lock:
            with suppress(sqlite3.Error):  # some network drives have no locks
                lock.enter_context(_locked(folder))
                (folder / DISPOSABLE).touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # a failure here would hide the run's own


def require_room(path: Path) -> None:
    """Raises OSError unless a finished file is on the disk and could still grow. If not, it may have been cut short."""
    size = path.stat().st_size
    with path.open("ab", buffering=0) as file:
        try:
            for _ in range(2):  # a write that only partly fits is no error, but the next one is
                file.write(bytes(1 << 15))
        finally:
            file.truncate(size)
        os.fsync(file.fileno())
