"""The other side of `interpreter`: answers calls until its caller goes away."""

import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO

from ..engine import Event, InputError, Progress
from ..engine.errors import lack_of_memory_recognised
from ..engine.execution import serialization

STEP_SECONDS = 0.05  # between moves of the progress bar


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
