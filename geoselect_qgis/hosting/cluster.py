"""Where independent fits run: on this machine, or on the workers of a Dask cluster.

Fits on the workers of a Dask cluster. They need this package and its libraries, and neither QGIS nor GDAL.
"""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from .. import __version__
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..core.threads import as_finished, thread_count
from . import serialization

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")
Work = Callable[[Shared, Task, Progress], Result]

CONNECT_SECONDS = 5
PATIENCE_SECONDS = 60  # without any worker, and ten times that before the first
POLL_SECONDS = 0.1
SEARCHES_KEPT = 2  # on one worker
MOST_SENDS = 5  # of one search's data to one worker
# On a worker: the latest searches' data. Dask's memory manager would drop scattered copies between batches.
_RECEIVED: dict[str, Any] = {}


class Workers:
    """This machine's cores. A subclass runs the tasks elsewhere."""

    def count(self) -> int:
        """How many tasks run at once."""
        return thread_count()

    def map(
        self, function: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task], progress: Progress
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, in any order. `shared` is the large data that they all need."""
        for index, result in as_finished(partial(function, shared), tasks, progress):
            yield tasks[index], result


class InTurn(Workers):
    """This thread alone, for tasks whose many small steps would only wait for each other's hold on the interpreter."""

    def count(self) -> int:
        return 1

    def map(
        self, function: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task], progress: Progress
    ) -> Iterator[tuple[Task, Result]]:
        for task, part in progress.each(tasks):
            yield task, function(shared, task, part)


HERE = Workers()


@dataclass(frozen=True)
class Cluster:
    """A Dask scheduler's address, and the paths of the files that a tls:// one needs."""

    scheduler: str  # a Dask scheduler's address
    tls_ca: str = ""
    tls_cert: str = ""
    tls_key: str = ""


def receive(key: str, packed: bytes) -> None:
    """On a worker, keep the data that a search's tasks share."""
    _RECEIVED.pop(key, None)
    _RECEIVED[key] = packed
    for older in list(_RECEIVED)[:-SEARCHES_KEPT]:
        del _RECEIVED[older]


def run_task(version: str, function: str, key: str, task: bytes) -> bytes | str:
    """On a worker, run one task. A worker that lacks the data answers with its address instead."""
    from distributed import get_worker

    if version != __version__:
        raise RuntimeError(f"it has GeoSelect {__version__}, and this machine has {version}")
    if (data := _RECEIVED.get(key)) is None:
        return str(get_worker().address)
    if isinstance(data, bytes):
        data = _RECEIVED[key] = serialization.from_bytes(data)
    return serialization.as_bytes(serialization.named(function)(data, serialization.from_bytes(task), SILENT))


def _on_worker(name: str) -> Callable[..., Any]:
    """A nested function travels as code. This module's own would travel by a name that only a QGIS plugin has."""

    def geoselect(*arguments: Any) -> Any:
        from importlib import import_module

        return getattr(import_module("geoselect_qgis.hosting.cluster"), name)(*arguments)

    return geoselect


class DaskWorkers(Workers):
    """The workers of a Dask cluster. They need this package and its libraries, and neither QGIS nor GDAL."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._shared: object = None
        self._key = ""
        self._sends = Counter[str]()

    def count(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def _wait_for_a_worker(self, progress: Progress) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS * (10 if self._shared is None else 1)
        if self._client.nthreads():
            return
        progress.warn(f"Waiting for a worker to join '{self._address}'.")
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                raise InputError(f"The scheduler '{self._address}' has no workers, so start some and run this again.")
            progress.update(0)
            time.sleep(POLL_SECONDS)

    def _send(self, shared: object, workers: list[str], progress: Progress) -> None:
        packed = serialization.as_bytes(shared)
        if shared is not self._shared:
            self._shared = shared
            self._key = hashlib.sha256(packed).hexdigest()
            self._sends = Counter()
        self._sends.update(workers)
        if max(self._sends.values(), default=0) > MOST_SENDS:
            raise InputError(f"The workers of '{self._address}' keep losing the data, so run fewer searches at once.")
        # A worker that cannot take it says why when it is given a task.
        self._client.run(_on_worker("receive"), self._key, packed, workers=workers, on_error="ignore")
        progress.info(f"Sent {len(packed) / 1e6:,.1f} MB of data to {len(workers)} worker{'s' * (len(workers) > 1)}.")

    def map(
        self, function: Work[Shared, Task, Result], shared: Shared, tasks: Sequence[Task], progress: Progress
    ) -> Iterator[tuple[Task, Result]]:
        running: dict[Any, tuple[int, Counter[str]]] = {}  # each future's task, and the sends before it
        finished = threading.Event()
        done = 0

        def submit(index: int) -> None:
            given = (__version__, serialization.name_of(function), self._key, serialization.as_bytes(tasks[index]))
            future = self._client.submit(_on_worker("run_task"), *given, pure=False)
            future.add_done_callback(lambda _: finished.set())
            running[future] = index, self._sends.copy()

        if tasks and shared is not self._shared:
            self._wait_for_a_worker(progress)
            self._send(shared, list(self._client.nthreads()), progress)
        for index in range(len(tasks)):
            submit(index)
        checked = time.monotonic()
        while running:
            progress.update(done / len(tasks))
            finished.wait(POLL_SECONDS)
            finished.clear()
            if self._client.status != "running":
                raise OSError("the connection was lost")
            # Dask itself runs a dead worker's tasks again.
            for future in [each for each in running if each.done()]:
                index, sends_before = running.pop(future)
                if future.status == "error":
                    raise InputError(f"A worker of '{self._address}' failed: {future.exception()}")
                if isinstance(answer := future.result(), bytes):
                    done += 1
                    yield tasks[index], serialization.from_bytes(answer)
                    continue
                if self._sends[answer] == sends_before[answer]:  # it joined late, and has not been sent it since
                    self._send(shared, [answer], progress)
                submit(index)
            if time.monotonic() > checked + 5:
                self._wait_for_a_worker(progress)
                checked = time.monotonic()


@contextmanager
def workers_of(cluster: Cluster | None) -> Iterator[Workers]:
    """This machine, or the cluster's workers. It joins as a client alone, so nothing here listens on a port."""
    if cluster is None:
        yield HERE
        return
    from distributed import Client, Security

    address = cluster.scheduler
    given = {"tls_ca_file": cluster.tls_ca, "tls_client_cert": cluster.tls_cert, "tls_client_key": cluster.tls_key}
    files = {name: path for name, path in given.items() if path}
    if files and "://" in address and not address.startswith(("tls://", "wss://")):
        raise InputError(
            f"TLS files were given, so the scheduler's address must start with tls://, unlike '{address}'."
        )
    try:
        security = Security(require_encryption=True, **files) if files else None  # or Dask's own configuration decides
        if files and "://" not in address:
            address = f"tls://{address}"
        client = Client(
            address, timeout=CONNECT_SECONDS, security=security, set_as_default=False, direct_to_workers=False
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}', so check the address and any TLS files: {error}"
        ) from error
    try:
        yield DaskWorkers(client, address)
    except (OSError, futures.CancelledError) as error:
        raise InputError(f"The scheduler '{address}' was lost. Run this again, and it resumes: {error}") from error
    finally:
        with suppress(OSError):  # the work is done, whether or not the scheduler answers
            client.close(timeout=CONNECT_SECONDS)
