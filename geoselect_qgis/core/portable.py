"""Functions that can run in another interpreter, where QGIS's own lacks their packages or cannot load them."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Host(Protocol):
    """Another interpreter, as `portable` sees it."""

    def takes(self, needs: Sequence[str]) -> bool:
        """Whether a function that imports these should run there."""

    def call(self, function: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Any]) -> Any: ...


HOST: ContextVar[Host | None] = ContextVar("host", default=None)  # each thread has its own


def portable(*needs: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Let a function run in another interpreter, if this thread has a host that takes the packages that it `needs`.

    Its module must import without GDAL or those packages, and it takes and returns only what `serialization` can carry.
    A function that it returns stays where it was made, and can be called from here.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def wherever(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
            host = HOST.get()
            if host and host.takes(needs):
                return host.call(function, positional, named)
            return function(*positional, **named)

        return wherever

    return decorate


# What the functions that train or apply a map's model need.
LEARNING: tuple[str, ...] = ("torch", "sklearn")
