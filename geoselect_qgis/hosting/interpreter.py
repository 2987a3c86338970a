"""Running the engine in another Python, by remote procedure calls over a pair of pipes.

`engine_in` is the way in. Within its block, a function marked `@portable` is sent by name, with its arguments, to a
child process that runs `serve`. Progress and errors come back the same way. This module holds both ends, and the record
of which Python a QGIS profile has chosen.
"""

import json
import os
import queue
import subprocess  # nosec B404
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..core.errors import InputError, lack_of_memory_recognised, reported_as
from ..core.portable import HOST
from ..core.progress import SILENT, Event, Progress
from . import serialization
from .packages import missing
from .programs import NO_WINDOW, POLL_SECONDS, without_qgis

_CHOICE_FILE = "engine.json"
_PROGRESS_SECONDS = 0.05  # between moves of the progress bar
_QUOTED_CHARACTERS = 3000  # of what a failed engine wrote
# This package alone is loaded from here. The folder that holds it may be QGIS's own, which must stay off the path.
_BOOTSTRAP = """
import importlib, importlib.util, sys
spec = importlib.util.spec_from_file_location("geoselect_qgis", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module("geoselect_qgis.hosting.interpreter").serve()
"""


@contextmanager
def engine_in(python: str, always: bool = True, progress: Progress = SILENT) -> Iterator[None]:
    """Within the block, run this thread's portable functions in the interpreter whose path is `python`.

    With an empty path they run here. Unless `always` is set, only those whose packages are missing here are sent. The
    child starts at the first such call, and ends with the block. `progress` is polled for a cancel while it works.
    """
    host = _Interpreter(python, always, progress) if python else None
    token = HOST.set(host)
    try:
        yield
    finally:
        HOST.reset(token)
        if host:
            host.close()


@dataclass(frozen=True)
class EngineChoice:
    """The interpreter that a QGIS profile runs the engine in."""

    python: str = ""  # none, until one is set up or named
    always: bool = False  # even where QGIS's own Python has the packages


def read_choice(home: Path) -> EngineChoice:
    """The choice in force: the variable GEOSELECT_PYTHON, or else what is stored in the profile's folder `home`."""
    if named := os.environ.get("GEOSELECT_PYTHON"):
        return EngineChoice(named, always=True)
    return stored_choice(home)


def stored_choice(home: Path) -> EngineChoice:
    """The choice that is stored in `home`. A missing or damaged file counts as no choice."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads((home / _CHOICE_FILE).read_text(encoding="utf-8"))
        return EngineChoice(stored["python"], stored["always"])
    return EngineChoice()


def write_choice(home: Path, choice: EngineChoice) -> None:
    """Store the choice in `home`, for later runs."""
    from ..files.staging import staged  # it needs sqlite3, which the child's Python may lack

    with staged(home / _CHOICE_FILE) as (path,), reported_as(f"'{home}' cannot be written"):
        path.write_text(json.dumps(asdict(choice), indent=1), encoding="utf-8")


class _Interpreter:
    """The caller's end of the pipes, which is a `core.portable.Host`. The child starts on the first call."""

    def __init__(self, python: str, always: bool, progress: Progress) -> None:
        self._python = python
        self._always = always
        self._cancel_check = progress.still
        self._process: Any = None
        self._resources = ExitStack()
        self._replies = queue.SimpleQueue[Any]()

    def takes(self, needs: Sequence[str]) -> bool:
        """Whether a function that imports the modules `needs` should run in the child."""
        return self._always or bool(missing(needs))

    def call(self, function: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Run a portable function in the child, and return its result or raise its error."""
        return self._remote_call(serialization.name_of(function), positional, named)

    def _start(self) -> None:
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - closed with the rest
        package = Path(__file__).parents[1] / "__init__.py"
        command = [self._python, "-I", "-X", "utf8", "-X", "faulthandler", "-c", _BOOTSTRAP, str(package)]
        with reported_as(f"The engine's Python, '{self._python}', cannot be started, so run 'Set up environment'"):
            self._process = subprocess.Popen(  # nosec B603
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=without_qgis(os.environ),
                creationflags=NO_WINDOW,
            )
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        """Queue the child's replies. This has its own thread, so that the caller can heed a cancel while it waits."""

        def remote_function(number: int) -> Callable[..., Any]:
            return lambda *positional, **named: self._remote_call(number, positional, named)

        try:
            with suppress(EOFError, OSError, ValueError, MemoryError), self._process.stdout as replies:
                while True:
                    self._replies.put(serialization.read(replies, remote_function))
        finally:
            self._replies.put(("ended",))

    def _remote_call(self, function: str | int, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Call a function in the child, by its name or by the number of one that it kept, and relay its progress."""
        bars: list[Progress] = []

        def progress_handle(value: object) -> int:
            if not isinstance(value, Progress):
                serialization.refuse(value)
            bars.append(value)
            return len(bars) - 1

        if self._process is None:
            self._start()
        with suppress(OSError):  # it has died, and the listener will say so
            serialization.write(self._process.stdin, (function, list(positional), dict(named)), progress_handle)
        while True:
            self._cancel_check.update(0)  # raises if the user has cancelled
            try:
                reply = self._replies.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            match reply:
                case ("event", bar, kind, content):
                    {"progress": bars[bar].update, "info": bars[bar].info, "warning": bars[bar].warn}[kind](content)
                case ("result", result):
                    return result
                case ("input", message):
                    raise InputError(message)
                case ("memory",):
                    raise MemoryError
                case ("missing", module):
                    raise ModuleNotFoundError(f"'{self._python}' has no module {module}", name=module)
                case _:
                    raise InputError(self._failure_message())

    def _failure_message(self) -> str:
        """Say how the child ended, and quote its standard error."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._log.seek(0)
        said = self._log.read().decode(errors="replace").strip().partition("Extension modules:")[0]
        # A traceback ends with its cause, but a crash report starts with it.
        before, crashed, report = said.partition("Fatal Python error")
        said = before[-_QUOTED_CHARACTERS:] + crashed + report[:_QUOTED_CHARACTERS]
        status = self._process.returncode
        cause = ", which usually means that memory ran out" if status == -9 else ""
        return f"The engine's Python, '{self._python}', stopped with status {status}{cause}.\n{said}".strip()

    def close(self) -> None:
        """Kill the child. It holds nothing that is not safely written, so it need not be asked to stop."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            with suppress(OSError):
                self._process.stdin.close()
        self._resources.close()


def _detach_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the caller's two pipes off the standard descriptors, and return them as (requests, replies).

    Whatever a library prints must not get among the replies. And on Windows, loading scipy's Fortran runtime asks about
    descriptor 0, which waits for as long as another thread is reading it.
    """
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return pipes


def _add_cpp_runtime() -> None:
    """Let torch find the environment's copy of Microsoft's C++ runtime, since Windows may have none or an old one."""
    if sys.platform == "win32":
        os.add_dll_directory(sys.prefix)


def serve() -> None:
    """The child's end: answer calls until the caller closes the pipe. An unexpected error ends the process."""
    requests, replies = _detach_pipes()
    _add_cpp_runtime()
    calls = queue.SimpleQueue[Any]()
    kept: list[Callable[..., Any]] = []  # functions that were returned, which the caller knows by number

    def keep(function: Callable[..., Any]) -> int:
        kept.append(function)
        return len(kept) - 1

    def remote_progress(number: int) -> Progress:
        last = 0.0

        def forward(event: Event) -> bool:
            nonlocal last
            if event[0] != "progress" or time.monotonic() > last + _PROGRESS_SECONDS:
                serialization.write(replies, ("event", number, *event))
                last = time.monotonic()
            return True

        return Progress(forward)

    def listen() -> None:
        """The pipe closes however the caller ends, even if it is killed, and then so does this process."""
        try:
            while True:
                calls.put(serialization.read(requests, remote_progress))
        except EOFError:
            pass
        except BaseException:  # noqa: BLE001 - shown by the caller
            traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        name, positional, named = calls.get()
        try:
            function = kept[name] if isinstance(name, int) else serialization.named(name)
            with lack_of_memory_recognised():
                serialization.write(replies, ("result", function(*positional, **named)), keep)
        except InputError as error:
            serialization.write(replies, ("input", str(error)))
        except MemoryError:
            serialization.write(replies, ("memory",))
        except ModuleNotFoundError as error:
            serialization.write(replies, ("missing", error.name or ""))
        del positional, named  # the arrays may be large, and the next call may be long in coming
