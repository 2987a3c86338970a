"""Outputs appear whole and together, or not at all."""

import errno
import os
import secrets
import shutil
import sqlite3
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError, reported_as
from .sources import files_read, is_among

PREFIX = ".geoselect-"
DISPOSABLE = "disposable"  # a file, there for as long as nothing is lost with the folder once its lock is free
KEPT_SECONDS = 7 * 24 * 3600  # without that file

FilePath = str | os.PathLike[str]
# They would describe the file that is being replaced.
STALE_SIDECARS = ("{name}.aux.xml", "{name}.ovr", "{name}.msk")
STALE_INDEXES = {".shp": ("{stem}.qix", "{stem}.sbn", "{stem}.sbx", "{stem}.prj"), ".csv": ("{stem}.csvt",)}
PATIENCE_SECONDS = 3  # for a map that is being drawn, or a virus scanner, to close a file
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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


@dataclass(frozen=True)
class Caller:
    """What the program around a workflow knows."""

    inputs: Sequence[object] = ()  # beside those that the workflow sees as files
    closing: Callable[[Sequence[Path]], AbstractContextManager[object]] = nullcontext  # these files, for a block
    on_saved: Callable[[], None] = lambda: None  # after which it is too late to cancel


_CALLER = ContextVar("caller", default=Caller())  # noqa: B039 - it is frozen


@contextmanager
def called_by(caller: Caller) -> Iterator[None]:
    """For all that this thread stages within the block."""
    token = _CALLER.set(caller)
    try:
        yield
    finally:
        _CALLER.reset(token)


@contextmanager
def staged(*outputs: FilePath, inputs: Iterable[object] = ()) -> Iterator[list[Path]]:
    """Yield a scratch path for each output, and move them all into place if the block succeeds.

    Files that a writer puts beside its own, as for a shapefile, go with it. Entering proves that each output can
    be written, so that a long job does not fail at its last step. `inputs` are as `files_read` takes them.
    """
    targets = [Path(output).resolve() for output in outputs]
    read = files_read([*inputs, *_CALLER.get().inputs])
    _require_distinct(targets, read)
    with _released(targets):
        pass
    is_intermediate = any(part.startswith(PREFIX) for target in targets for part in target.parts)
    with _batch(_BATCH.get() if not is_intermediate else None) as batch:
        paths = [batch.folders.enter_context(scratch_for(target)) for target in targets]
        yield paths
        for path, target in zip(paths, targets, strict=True):
            check_written(path, target)
            batch.moves |= {made: target.with_name(made.name) for made in sorted(path.parent.iterdir())}
        batch.read |= read


@dataclass
class _Batch:
    """Finished files that wait to be put in place."""

    folders: ExitStack
    moves: dict[Path, Path] = field(default_factory=dict)
    read: set[Path] = field(default_factory=set)


_BATCH = ContextVar[_Batch | None]("batch", default=None)


@contextmanager
def _batch(open_one: _Batch | None) -> Iterator[_Batch]:
    if open_one:
        yield open_one
        return
    with ExitStack() as folders:
        batch = _Batch(folders)
        yield batch
        _require_distinct(list(batch.moves.values()), batch.read)
        _put_in_place(batch.moves, batch.read)
    if any(PREFIX not in str(target) for target in batch.moves.values()):
        _CALLER.get().on_saved()


@contextmanager
def together() -> Iterator[None]:
    """All that is staged within the block is put in place at its end, as one."""
    with _batch(None) as batch:
        token = _BATCH.set(batch)
        try:
            yield
        finally:
            _BATCH.reset(token)


@contextmanager
def staged_where_given(*outputs: FilePath | None, inputs: Iterable[object] = ()) -> Iterator[dict[FilePath, Path]]:
    """Like `staged`, where some outputs are optional. Each that is given is the key to its scratch path."""
    given = [output for output in outputs if output]
    with staged(*given, inputs=inputs) as paths:
        yield dict(zip(given, paths, strict=True))


def require_writable(output: FilePath, inputs: Iterable[object]) -> None:
    """What `staged` proves on entering, for a workflow that has work to do before that."""
    with staged(output, inputs=inputs):
        pass


@contextmanager
def scratch_for(target: Path) -> Iterator[Path]:
    """A path of the same name, on the same disk, in an empty folder that goes when the block ends."""
    with ExitStack() as cleaning:
        with reported_as(f"'{target}' cannot be written"):
            target.parent.mkdir(parents=True, exist_ok=True)
            path = cleaning.enter_context(scratch_in(target.parent)) / "new" / target.name
            path.parent.mkdir()
            workspace(path).mkdir()
        try:
            yield path
        except (InputError, OSError, RuntimeError):
            check_written(path, target)  # libraries have many words for a full disk
            raise


def workspace(path: Path) -> Path:
    """A folder for a run's intermediate files, given one of its scratch paths."""
    return path.parent.with_name("work")


def check_written(path: Path, target: Path, wanted: int = 0) -> None:
    """GDAL does not always report a full disk. SQLite even frees what it wrote, so say how many bytes were `wanted`."""
    probe = workspace(path) / "room"
    with reported_as(f"'{target}' cannot be written"):
        try:
            probe.write_bytes(bytes(wanted))
            for file in (probe, *path.parent.rglob("*")):
                if file.is_file():
                    require_room(file)
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise InputError(f"'{target}' cannot be written, as the disk is full. Nothing was changed.") from error


def _require_distinct(targets: Sequence[Path], read: Iterable[Path]) -> None:
    taken = list(read)
    for target in targets:
        if is_among(target, taken):
            raise InputError(f"'{target}' is already an input or output of this run, so choose another file.")
        if target.is_dir():
            raise InputError(f"'{target}' is a folder, and the output needs a file name.")
        taken.append(target)


@contextmanager
def _released(targets: Iterable[Path]) -> Iterator[None]:
    """Within the block these can be replaced. Windows replaces no file that is open."""
    existing = [target for target in targets if target.exists()]
    with _CALLER.get().closing(existing) if existing else nullcontext():
        deadline = time.monotonic() + PATIENCE_SECONDS
        for target in existing:
            if not target.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP):
                raise InputError(f"'{target}' is read-only, so choose another file.")
            while _is_held(target):
                if time.monotonic() > deadline:
                    raise InputError(f"'{target}' is open in another program, so close it there or choose another.")
                time.sleep(0.1)
        yield


def _is_held(path: Path) -> bool:
    """Renaming a file to its own name needs the same rights as replacing it, and changes nothing."""
    try:
        path.replace(path)
    except PermissionError:
        return True
    return False


def _stale_beside(target: Path) -> list[Path]:
    patterns = (*STALE_SIDECARS, *STALE_INDEXES.get(target.suffix.lower(), ()))
    return [target.with_name(pattern.format(name=target.name, stem=target.stem)) for pattern in patterns]


def _put_in_place(moves: dict[Path, Path], read: set[Path]) -> None:
    """From each scratch path to its target. If one cannot be moved, all are put back, and the new files are kept."""
    folders: dict[Path, Path] = {}  # for each file that makes way, the scratch folder on its disk
    for path, target in moves.items():
        (path.parents[1] / DISPOSABLE).unlink(missing_ok=True)
        stale = [each for each in _stale_beside(target) if not is_among(each, read)]
        folders |= dict.fromkeys([target, *stale], workspace(path))
    try:
        with _released(folders), reported_as("The outputs cannot be put in place"), ExitStack() as undoing:
            steps = [(old, folder / f"old-{old.name}") for old, folder in folders.items() if old.exists()]
            if len(moves) == 1 and [old for old, _ in steps] == list(moves.values()):
                steps = []  # one file is replaced in one step, and is never absent
            for source, destination in [*steps, *moves.items()]:
                source.replace(destination)
                undoing.callback(destination.replace, source)
            undoing.pop_all()
    except InputError as error:
        raise InputError(f"{error} The old files are as they were, and the new ones are in {_keep(moves)}.") from error


def _keep(paths: Iterable[Path]) -> str:
    """Moves finished files out of their scratch folders, and says where to."""
    kept = set()
    for path in paths:
        folder = path.parents[2] / time.strftime("GeoSelect %Y-%m-%d %H.%M")
        with reported_as(f"'{path.name}' could neither be put in place nor kept"):
            folder.mkdir(exist_ok=True)
            path.replace(folder / path.name)
        kept.add(f"'{folder}'")
    return " and ".join(sorted(kept))
