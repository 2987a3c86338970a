"""Plain data between interpreters: a length, then JSON, then each array's bytes.

Unlike pickle, this does not depend on the versions of Python and numpy at the two ends, and reading it builds only
GeoSelect's own dataclasses and named tuples. Their names are relative to this package, which is called one thing as a
QGIS plugin and another when installed.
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

_PACKAGE = __name__.removesuffix(".hosting.serialization")
_LENGTH = struct.Struct("<Q")  # of the JSON, in bytes


def name_of(thing: Any) -> str:
    """The name by which `named` finds one of GeoSelect's functions or classes, as '.folder.module:name'."""
    if not thing.__module__.startswith(f"{_PACKAGE}."):
        raise TypeError(f"{thing.__qualname__} is not part of GeoSelect, so it cannot be sent to another interpreter.")
    return f"{thing.__module__.removeprefix(_PACKAGE)}:{thing.__qualname__}"


def named(name: str) -> Any:
    """Import the function or class that `name_of` named. Anything that GeoSelect does not define is refused."""
    module, _, attribute = name.partition(":")
    found = getattr(import_module(_PACKAGE + module), attribute)
    if name_of(found) != name:
        raise TypeError(name)
    return found


def refuse(value: object) -> NoReturn:
    """Raise the TypeError for a value that cannot be sent."""
    raise TypeError(f"A {type(value).__name__} cannot be sent to another interpreter.")


def write(stream: IO[bytes], message: object, stand_in: Callable[[Any], Any] = refuse) -> None:
    """Write one message, and flush the stream.

    It may nest numbers, text, None, arrays, lists, tuples, dictionaries, slices, paths and GeoSelect's own records. For
    any other value, `stand_in` gives something that JSON can hold in its place.
    """
    arrays: list[np.ndarray] = []

    def encode(value: Any) -> Any:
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
            return ["dict", [[encode(key), encode(item)] for key, item in value.items()]]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["record", name_of(type(value)), [encode(item) for item in value]]
        if isinstance(value, list | tuple):
            return [type(value).__name__, [encode(item) for item in value]]
        if isinstance(value, slice):
            return ["slice", [encode(value.start), encode(value.stop), encode(value.step)]]
        if isinstance(value, Path):
            return ["path", str(value.absolute())]
        if is_dataclass(value) and not getattr(value, "stays_behind", False):
            return ["record", name_of(type(value)), [encode(getattr(value, field.name)) for field in fields(value)]]
        return ["other", stand_in(value)]

    text = json.dumps([encode(message), [array.nbytes for array in arrays]]).encode()
    stream.write(_LENGTH.pack(len(text)) + text)
    for array in arrays:
        stream.write(array.reshape(-1).view(np.uint8).data)
    stream.flush()


def read(stream: Any, restore: Callable[[Any], Any] = refuse) -> Any:
    """Read one message, or raise EOFError if the stream ends first. `restore` undoes the writer's `stand_in`."""

    def take(size: int) -> np.ndarray:
        buffer = np.empty(size, np.uint8)
        if size and stream.readinto(buffer) != size:
            raise EOFError
        return buffer

    (length,) = _LENGTH.unpack(take(_LENGTH.size).data)
    message, sizes = json.loads(take(length).tobytes())
    buffers = [take(size) for size in sizes]

    def decode(tree: Any) -> Any:
        match tree:
            case ["array", index, kind, shape]:
                return buffers[index].view(kind).reshape(shape)
            case ["dict", pairs]:
                return {decode(key): decode(item) for key, item in pairs}
            case ["record", name, items] if is_dataclass(kind := named(name)) or hasattr(kind, "_fields"):
                return kind(*map(decode, items))
            case ["list", items]:
                return [decode(item) for item in items]
            case ["tuple", items]:
                return tuple(map(decode, items))
            case ["slice", ends]:
                return slice(*ends)
            case ["path", text]:
                return Path(text)
            case ["other", what]:
                return restore(what)
        return tree

    return decode(message)


def as_bytes(message: object) -> bytes:
    """The bytes that `write` would send for a message."""
    write(stream := io.BytesIO(), message)
    return stream.getvalue()


def from_bytes(packed: bytes) -> Any:
    """The message that `as_bytes` packed."""
    return read(io.BytesIO(packed))
