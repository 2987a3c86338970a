"""Another Python, which runs the engine's portable functions for this one."""

import os
import queue
import subprocess  # nosec B404
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..engine import SILENT, InputError, Progress, reported_as
from ..engine.execution import serialization
from ..engine.execution.portable import HOST
from .packages import missing
from .programs import NO_WINDOW, POLL_SECONDS, without_qgis

QUOTED = 3000  # characters of what a failed engine wrote
# This package alone is loaded from here. The folder that holds it may be QGIS's own, which must stay off the path.
BOOTSTRAP = """
import importlib, importlib.util, sys
spec = importlib.util.spec_from_file_location("geoselect_qgis", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module("geoselect_qgis.hosting.serving").serve()
"""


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
