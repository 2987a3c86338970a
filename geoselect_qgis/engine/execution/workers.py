"""Where independent fits run: here, one after another, unless a search is given a cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..progress import Progress

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


class Workers:
    """This machine, one task after another. A subclass runs them elsewhere."""

    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], progress: Progress
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, in any order. `shared` is the large data that they all need."""
        for task, _ in progress.each(tasks):
            yield task, function(shared, task)


HERE = Workers()


@dataclass(frozen=True)
class Cluster:
    scheduler: str  # a Dask scheduler's address
    tls_ca: str = ""
    tls_cert: str = ""
    tls_key: str = ""
