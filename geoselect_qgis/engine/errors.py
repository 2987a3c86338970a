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
