"""Fits on the workers of a Dask cluster. They need this package and its libraries, and neither QGIS nor GDAL."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .. import __version__
from . import wire
from .errors import InputError
from .progress import Progress
from .workers import Cluster, Result, Shared, Task

CONNECT_SECONDS, PATIENCE_SECONDS, POLL_SECONDS = 4, 60, 0.1
ATTEMPTS = 3
_RECEIVED: dict[str, Any] = {}  # on a worker: the latest search's data, unpacked once


def run_task(version: str, function: str, key: str, shared: bytes, task: bytes) -> bytes:
    """Runs on a worker."""
    if version != __version__:
        raise RuntimeError(f"it has GeoSelect {__version__}, and this machine has {version}")
    data = _RECEIVED.get(key)
    if data is None:
        _RECEIVED.clear()
        data = _RECEIVED[key] = wire.from_bytes(shared)
    return wire.as_bytes(wire.named(function)(data, wire.from_bytes(task)))


def _entry() -> Callable[..., bytes]:
    """A nested function travels as code. `run_task` would travel by a name that only a QGIS plugin has."""

    def geoselect_fit(*arguments: Any) -> bytes:
        from importlib import import_module

        return import_module("geoselect_qgis.engine.dask_workers").run_task(*arguments)

    return geoselect_fit


class DaskWorkers:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._shared: object = None
        self._key, self._sent = "", None

    def _wait_for_a_worker(self, progress: Progress) -> None:
        deadline, told = time.monotonic() + PATIENCE_SECONDS * (10 if self._shared is None else 1), False
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                raise InputError(f"The scheduler '{self._address}' has no workers, so start some and run this again.")
            if not told:
                progress.warn(f"Waiting for a worker to join '{self._address}'.")
            told = True
            progress.update(0)
            time.sleep(POLL_SECONDS)

    def _send(self, shared: object, progress: Progress) -> Any:
        """Once. A worker that joins later copies it from another."""
        if shared is not self._shared or self._sent is None or self._sent.status != "finished":
            self._wait_for_a_worker(progress)
            packed = wire.as_bytes(shared)
            self._shared, self._key = shared, hashlib.sha256(packed).hexdigest()
            self._sent = self._client.scatter(packed, broadcast=True, direct=False, hash=False)
            progress.info(f"Sent {len(packed) / 1e6:,.1f} MB of data to {len(self._client.nthreads())} workers.")
        return self._sent

    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], progress: Progress
    ) -> Iterator[tuple[Task, Result]]:
        attempts, running, done, finished = Counter[int](), dict[Any, int](), 0, threading.Event()

        def submit(index: int) -> None:
            attempts[index] += 1
            sent, task = self._send(shared, progress), wire.as_bytes(tasks[index])
            future = self._client.submit(
                _entry(), __version__, wire.name_of(function), self._key, sent, task, pure=False
            )
            future.add_done_callback(lambda _: finished.set())
            running[future] = index

        for index in range(len(tasks)):
            submit(index)
        checked = time.monotonic()
        while running:
            progress.update(done / len(tasks))
            finished.wait(POLL_SECONDS)
            finished.clear()
            if self._client.status != "running":
                raise OSError("the connection was lost")
            for future in [each for each in running if each.done()]:
                index = running.pop(future)
                if future.status == "finished":
                    done += 1
                    yield tasks[index], wire.from_bytes(future.result())
                elif future.status == "error":
                    raise InputError(f"A worker of '{self._address}' failed: {future.exception()}")
                elif attempts[index] < ATTEMPTS:  # the last worker that held the data has died
                    submit(index)
                else:
                    raise InputError(f"The workers of '{self._address}' keep dying, perhaps for lack of memory.")
            if time.monotonic() > checked + 5:
                self._wait_for_a_worker(progress)
                checked = time.monotonic()


@contextmanager
def connected(cluster: Cluster) -> Iterator[DaskWorkers]:
    """As a client alone: nothing here listens on a port."""
    from concurrent.futures import CancelledError

    from distributed import Client, Security

    address, files = cluster.scheduler, (cluster.tls_ca, cluster.tls_cert, cluster.tls_key)
    if any(files) and "://" in address and not address.startswith(("tls://", "wss://")):
        raise InputError(
            f"TLS files were given, so the scheduler's address must start with tls://, unlike '{address}'."
        )
    try:
        security = None  # then Dask's own configuration decides
        if any(files):
            names = ("tls_ca_file", "tls_client_cert", "tls_client_key")
            security = Security(
                require_encryption=True, **{name: path for name, path in zip(names, files, strict=True) if path}
            )
            address = address if "://" in address else f"tls://{address}"
        client = Client(
            address, timeout=CONNECT_SECONDS, security=security, set_as_default=False, direct_to_workers=False
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}', so check the address and any TLS files: {error}"
        ) from error
    try:
        yield DaskWorkers(client, address)
    except (OSError, CancelledError) as error:
        raise InputError(f"The scheduler '{address}' was lost. Run this again, and it resumes: {error}") from error
    finally:
        client.close(timeout=CONNECT_SECONDS)
