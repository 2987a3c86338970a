"""Another Python, which runs the portable functions for this one: both ends of the pipe."""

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
from pathlib import Path
from typing import Any, BinaryIO

from ..core.errors import InputError, lack_of_memory_recognised, reported_as
from ..core.portable import HOST
from ..core.progress import SILENT, Event, Progress
from . import serialization
from .packages import missing
from .programs import NO_WINDOW, POLL_SECONDS, without_qgis

QUOTED = 3000  # characters of what a failed engine wrote
# This package alone is loaded from here. The folder that holds it may be QGIS's own, which must stay off the path.
BOOTSTRAP = """
import importlib, importlib.util, sys
spec = importlib.util.spec_from_file_location("geoselect_qgis", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module("geoselect_qgis.hosting.interpreter").serve()
"""

STEP_SECONDS = 0.05  # between moves of the progress bar


class Interpreter:
    """It starts on the first call. `always` says to use it even for what this interpreter could do."""

    def __init__(self, python: str, always: bool, progress: Progress) -> None:
        self._python = python
        self._always = always
        self._idle = progress.still
        self._process: Any = None
        self._resources = ExitStack()
        self._replies = queue.SimpleQueue[Any]()

    def takes(self, needs: Sequence[str]) -> bool:
        return self._always or bool(missing(needs))

    def call(self, function: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        return self._ask(serialization.name_of(function), positional, named)

    def _start(self) -> None:
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - closed with the rest
        package = Path(__file__).parents[1] / "__init__.py"
        command = [self._python, "-I", "-X", "utf8", "-X", "faulthandler", "-c", BOOTSTRAP, str(package)]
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
        def kept_there(number: int) -> Callable[..., Any]:
            return lambda *positional, **named: self._ask(number, positional, named)

        try:
            with suppress(EOFError, OSError, ValueError, MemoryError), self._process.stdout as replies:
                while True:
                    self._replies.put(serialization.read(replies, kept_there))
        finally:
            self._replies.put(("ended",))

    def _ask(self, function: str | int, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Call a function there, by its name or by the number of one that it kept, and relay its progress."""
        bars: list[Progress] = []

        def stand_in(value: object) -> int:
            if not isinstance(value, Progress):
                serialization.refuse(value)
            bars.append(value)
            return len(bars) - 1

        if self._process is None:
            self._start()
        with suppress(OSError):  # it has died, and the listener will say so
            serialization.write(self._process.stdin, (function, list(positional), dict(named)), stand_in)
        while True:
            self._idle.update(0)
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
                    raise InputError(self._last_words())

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._log.seek(0)
        said = self._log.read().decode(errors="replace").strip().partition("Extension modules:")[0]
        # A traceback ends with its cause, but a crash report starts with it.
        before, crashed, report = said.partition("Fatal Python error")
        said = before[-QUOTED:] + crashed + report[:QUOTED]
        status = self._process.returncode
        cause = ", which usually means that memory ran out" if status == -9 else ""
        return f"The engine's Python, '{self._python}', stopped with status {status}{cause}.\n{said}".strip()

    def close(self) -> None:
        """It holds nothing that is not safely written, so it need not be asked."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            with suppress(OSError):
                self._process.stdin.close()
        self._resources.close()


@contextmanager
def engine_in(python: str, always: bool = True, progress: Progress = SILENT) -> Iterator[None]:
    """Within the block, this thread's workflows run their engine in that interpreter. With none, they run it here."""
    host = Interpreter(python, always, progress) if python else None
    token = HOST.set(host)
    try:
        yield
    finally:
        HOST.reset(token)
        if host:
            host.close()


def _take_the_pipes() -> tuple[BinaryIO, BinaryIO]:
    """The caller's two pipes, moved off the standard descriptors.

    Whatever a library prints must not get among the replies. And on Windows, loading scipy's Fortran runtime
    asks about descriptor 0, which waits for as long as another thread is reading it.
    """
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return pipes


def _offer_the_cpp_runtime() -> None:
    """torch needs Microsoft's, and lacks it. The environment has a copy, where Windows may have none or an old one."""
    if sys.platform == "win32":
        os.add_dll_directory(sys.prefix)


def serve() -> None:
    requests, replies = _take_the_pipes()
    _offer_the_cpp_runtime()
    calls = queue.SimpleQueue[Any]()
    kept: list[Callable[..., Any]] = []  # functions that were returned, which the caller knows by number

    def keep(function: Callable[..., Any]) -> int:
        kept.append(function)
        return len(kept) - 1

    def bar(number: int) -> Progress:
        last = 0.0

        def forward(event: Event) -> bool:
            nonlocal last
            if event[0] != "progress" or time.monotonic() > last + STEP_SECONDS:
                serialization.write(replies, ("event", number, *event))
                last = time.monotonic()
            return True

        return Progress(forward)

    def listen() -> None:
        """The pipe closes however the caller ends, even if it is killed, and then so does this process."""
        try:
            while True:
                calls.put(serialization.read(requests, bar))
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
        del positional, named
