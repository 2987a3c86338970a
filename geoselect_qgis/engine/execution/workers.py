"""Where independent fits run: here, one after another, unless a search is given a cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ..progress import Progress

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")


class Workers(Protocol):
    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], progress: Progress
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, in any order. `shared` is the large data that they all need."""


class Here:
    def map(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], progress: Progress
    ) -> Iterator[tuple[Task, Result]]:
        for task, _ in progress.each(tasks):
            yield task, function(shared, task)


HERE = Here()


@dataclass(frozen=True)
class Cluster:
    scheduler: str  # a Dask scheduler's address
    tls_ca: str = ""
    tls_cert: str = ""
    tls_key: str = ""
