"""Plain data between interpreters: JSON, followed by each array's bytes.

Reading it builds only GeoSelect's own records. Their names are relative to this package, which is called one thing as
a QGIS plugin and another when installed.
"""

import io
import json
import struct
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np

PACKAGE = __name__.removesuffix(".hosting.serialization")
LENGTH = struct.Struct("<Q")


def name_of(thing: Any) -> str:
    if not thing.__module__.startswith(f"{PACKAGE}."):
        raise TypeError(f"{thing.__qualname__} is not part of GeoSelect, so it cannot be sent to another interpreter.")
    return f"{thing.__module__.removeprefix(PACKAGE)}:{thing.__qualname__}"


def named(name: str) -> Any:
    module, _, attribute = name.partition(":")
    found = getattr(import_module(PACKAGE + module), attribute)
    if name_of(found) != name:
        raise TypeError(name)
    return found


def refuse(value: object) -> NoReturn:
    raise TypeError(f"A {type(value).__name__} cannot be sent to another interpreter.")


def write(stream: IO[bytes], message: object, stand_in: Callable[[Any], Any] = refuse) -> None:
    """`stand_in` gives something that JSON can hold in place of a value that is not plain data."""
    arrays: list[np.ndarray] = []

    def tree(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OV" or np.ma.isMaskedArray(value):  # the bytes would not say all
                refuse(value)
            arrays.append(np.ascontiguousarray(value))
            return ["array", len(arrays) - 1, value.dtype.str, value.shape]
        if isinstance(value, dict):
            return ["dict", [[tree(key), tree(item)] for key, item in value.items()]]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["record", name_of(type(value)), [tree(item) for item in value]]
        if isinstance(value, list | tuple):
            return [type(value).__name__, [tree(item) for item in value]]
        if isinstance(value, slice):
            return ["slice", [tree(value.start), tree(value.stop), tree(value.step)]]
        if isinstance(value, Path):
            return ["path", str(value.absolute())]
        if is_dataclass(value) and not getattr(value, "stays_behind", False):
            return ["record", name_of(type(value)), [tree(getattr(value, field.name)) for field in fields(value)]]
        return ["other", stand_in(value)]

    text = json.dumps([tree(message), [array.nbytes for array in arrays]]).encode()
    stream.write(LENGTH.pack(len(text)) + text)
    for array in arrays:
        stream.write(array.reshape(-1).view(np.uint8).data)
    stream.flush()


def read(stream: Any, restore: Callable[[Any], Any] = refuse) -> Any:
    """Raises EOFError if the stream ends first."""

    def take(size: int) -> np.ndarray:
        buffer = np.empty(size, np.uint8)
        if size and stream.readinto(buffer) != size:
            raise EOFError
        return buffer

    message, sizes = json.loads(take(LENGTH.unpack(take(LENGTH.size).data)[0]).tobytes())
    buffers = [take(size) for size in sizes]

    def value(tree: Any) -> Any:
        match tree:
            case ["array", index, kind, shape]:
                return buffers[index].view(kind).reshape(shape)
            case ["dict", pairs]:
                return {value(key): value(item) for key, item in pairs}
            case ["record", name, items] if is_dataclass(kind := named(name)) or hasattr(kind, "_fields"):
                return kind(*map(value, items))
            case ["list", items]:
                return [value(item) for item in items]
            case ["tuple", items]:
                return tuple(map(value, items))
            case ["slice", ends]:
                return slice(*ends)
            case ["path", text]:
                return Path(text)
            case ["other", what]:
                return restore(what)
        return tree

    return value(message)


def as_bytes(message: object) -> bytes:
    write(stream := io.BytesIO(), message)
    return stream.getvalue()


def from_bytes(packed: bytes) -> Any:
    return read(io.BytesIO(packed))
