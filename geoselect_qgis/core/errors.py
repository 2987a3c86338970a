"""The errors that a user is meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """The input cannot be used. The text is one sentence that names the layer and the cause."""


class CancelledError(Exception):
    """The user asked to stop."""


@contextmanager
def reported_as(problem: str, *also: type[Exception]) -> Iterator[None]:
    """Report a failure of the file system, or one of `also`, as `problem` followed by its cause."""
    failures: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except failures as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        raise InputError(f"{problem}: {cause.partition(chr(10))[0].rstrip('.')}.") from error


# torch raises RuntimeError, and for the CPU only its words tell the cause.
LACK_OF_MEMORY = ("out of memory", "not enough memory", "can't allocate memory", "bad_alloc", "bad allocation")


@contextmanager
def lack_of_memory_recognised() -> Iterator[None]:
    """Raise MemoryError, however a library reports it."""
    try:
        yield
    except RuntimeError as error:
        if any(words in str(error).lower() for words in LACK_OF_MEMORY):
            raise MemoryError from error
        raise
