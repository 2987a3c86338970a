"""The other side of `interpreter`: answers calls until its caller goes away."""

import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from ..engine import Event, InputError, Progress
from ..engine.execution import serialization

STEP_SECONDS = 0.05  # between moves of the progress bar


def serve() -> None:
    # Whatever a library prints must not get among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    calls = queue.SimpleQueue[Any]()
    kept: list[Callable[..., Any]] = []  # functions that were returned, which the caller knows by number
    os.dup2(2, 1)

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
            with os.fdopen(os.dup(0), "rb") as stream:
                while True:
                    calls.put(serialization.read(stream, bar))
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
            serialization.write(replies, ("result", function(*positional, **named)), keep)
        except InputError as error:
            serialization.write(replies, ("input", str(error)))
        except MemoryError:
            serialization.write(replies, ("memory",))
        except ModuleNotFoundError as error:
            serialization.write(replies, ("missing", error.name or ""))
        del positional, named
