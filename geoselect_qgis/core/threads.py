"""Independent pieces of work, spread over this machine's cores.

numpy releases the interpreter while it computes, so threads are enough, and QGIS's process is never forked. Each
thread then calls BLAS on small matrices. BLAS's own threads would fight ours for the cores, so it is held to one.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any, TypeVar

from .process_settings import SharedSetting
from .progress import Event, Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_CORES = 16
MOST_THREADS = 3  # of work in many small steps, where more were no quicker: they wait for the interpreter's lock
POLL_SECONDS = 0.05  # between checks for Cancel

_this_thread = threading.local()


def thread_count(most: int = MOST_THREADS) -> int:
    """The cores that this process may use, up to `most`, or OMP_NUM_THREADS if that is set to fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, most, int(asked) if asked.isdecimal() else cores))


@cache
def _blas_libraries() -> Any:
    """threadpoolctl's hold on numpy's and scipy's BLAS, or None in a stock QGIS that lacks that package.

    Finding them means going through every library that QGIS has loaded, so it is done once.
    """
    if not find_spec("threadpoolctl"):
        return None
    import scipy.linalg  # noqa: F401 - its wheels have a BLAS of their own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _limit_blas() -> AbstractContextManager[object]:
    libraries = _blas_libraries()
    return nullcontext() if libraries is None else libraries.limit(limits=1)


one_blas_thread = SharedSetting(_limit_blas)


def in_threads(function: Callable[[Item, Progress], Result], items: Sequence[Item], progress: Progress) -> list[Result]:
    """Call `function` on each item with that item's progress, in threads. The results are in the items' order."""
    results = dict(as_finished(function, items, progress))
    return [results[index] for index in range(len(items))]


def as_finished(
    function: Callable[[Item, Progress], Result], items: Sequence[Item], progress: Progress, most: int = MOST_THREADS
) -> Iterator[tuple[int, Result]]:
    """As `in_threads`, but yield each item's index and result as soon as it is ready. `most` limits the threads.

    Only the calling thread reports to `progress`. Cancel, or an error in any item, stops the others at their next
    report. Work that is itself in one of these threads is not divided again.
    """
    if len(items) < 2 or thread_count(most) == 1 or getattr(_this_thread, "is_worker", False):
        for (index, item), part in progress.each(list(enumerate(items))):
            yield index, function(item, part)
        return

    shares_done = [0.0] * len(items)
    messages = SimpleQueue[tuple[str, str]]()
    stopping = threading.Event()

    def report(index: int, event: Event) -> bool:
        if event[0] == "progress":
            shares_done[index] = max(shares_done[index], event[1])
        else:
            messages.put(event)
        return not stopping.is_set()

    def work(index: int) -> Result:
        _this_thread.is_worker = True
        return function(items[index], Progress(partial(report, index)))

    with one_blas_thread():
        pool = ThreadPoolExecutor(thread_count(most))
        try:
            running = {pool.submit(work, index): index for index in range(len(items))}
            while running:
                finished, _ = wait(running, POLL_SECONDS, FIRST_COMPLETED)
                while not messages.empty():
                    kind, text = messages.get()
                    (progress.info if kind == "info" else progress.warn)(text)
                for future in finished:
                    index = running.pop(future)
                    shares_done[index] = 1
                    yield index, future.result()
                progress.update(sum(shares_done) / len(items))
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
