"""The errors that are shown to the user, and the translation of libraries' failures into them."""

from collections.abc import Iterator
from contextlib import contextmanager

# PyTorch raises a plain RuntimeError when the CPU's memory runs out, so only its message tells the cause.
_OUT_OF_MEMORY = ("out of memory", "not enough memory", "can't allocate memory", "bad_alloc", "bad allocation")


class InputError(Exception):
    """The input cannot be used. The text is one sentence that names the layer and the cause."""


class CancelledError(Exception):
    """The user asked to stop."""


@contextmanager
def reported_as(problem: str, *also: type[Exception]) -> Iterator[None]:
    """Turn an OSError, or an exception of the types in `also`, into the InputError "`problem`: its cause"."""
    failures: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except failures as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        first_line = cause.partition("\n")[0].rstrip(".")
        raise InputError(f"{problem}: {first_line}.") from error


@contextmanager
def lack_of_memory_recognised() -> Iterator[None]:
    """Turn a library's RuntimeError about running out of memory into a MemoryError."""
    try:
        yield
    except RuntimeError as error:
        if any(words in str(error).lower() for words in _OUT_OF_MEMORY):
            raise MemoryError from error
        raise
