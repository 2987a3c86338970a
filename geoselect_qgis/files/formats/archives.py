"""NumPy archives of plain arrays and one JSON text. Loading one can run no code."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...engine import reported_as
from ...engine.arrays import Floats
from ..staging import FilePath
from .documents import header, parse, reading


def write_archive(path: FilePath, kind: str, document: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    # Volumes of floats barely shrink, and trying is slow.
    save = np.savez if kind == "features" else np.savez_compressed
    with reported_as(f"'{Path(path).name}' cannot be written"), Path(path).open("wb") as file:
        save(file, document=np.array(json.dumps(header(kind) | dict(document))), **arrays)


@dataclass(frozen=True)
class Archive:
    entries: Mapping[str, np.ndarray]
    document: dict[str, Any]

    def names(self) -> list[str]:
        return [name for name in self.entries if name != "document"]

    def array(self, key: str, *shape: int, gaps: bool = False) -> Floats:
        """Of the given shape, if there is one, in which -1 is any length."""
        values = self.entries[key]
        fits = not shape or all(wanted in (-1, size) for wanted, size in zip(shape, values.shape, strict=True))
        if not (fits and values.dtype.kind == "f" and (gaps or np.isfinite(values).all())):
            raise ValueError(key)
        return values


@contextmanager
def open_archive(path: FilePath, kind: str) -> Iterator[Archive]:
    """Whatever the block finds wrong is reported as damage to the file."""
    name = Path(path).name
    with reading(kind, name), Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as entries:
        yield Archive(entries, parse(str(entries["document"]), kind, name))
