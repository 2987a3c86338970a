"""The header that every GeoSelect format carries."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ... import __version__
from ...engine.errors import InputError

FORMAT_VERSIONS = {"labels": 1, "selection": 2, "model": 2, "features": 1, "volume-model": 2, "volume-selection": 1}
MADE_BY = {"model": "Train model", "volume-model": "Search spectral features", "selection": "Map prospectivity"}
SIGNS_OF_DAMAGE = (ValueError, LookupError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


def header(kind: str) -> dict[str, Any]:
    return {"format": f"geoselect-{kind}", "format_version": FORMAT_VERSIONS[kind], "geoselect": __version__}


def parse(text: str | bytes, kind: str, name: str) -> dict[str, Any]:
    """The JSON document of the file `name`, if it is of this kind and not too new. Call it within `reading`."""
    document: dict[str, Any] = json.loads(text)
    if document["format"] != f"geoselect-{kind}":
        if kind in MADE_BY and document["format"].removeprefix("geoselect-").split("-")[-1] == kind.split("-")[-1]:
            raise InputError(f"'{name}' is of the wrong kind: this step takes one from '{MADE_BY[kind]}'.")
        raise ValueError(document["format"])
    if document["format_version"] > FORMAT_VERSIONS[kind]:
        raise InputError(f"'{name}' was written by a newer GeoSelect ({document['geoselect']}), so update the plugin.")
    return document


@contextmanager
def reading(kind: str, name: str) -> Iterator[None]:
    """Whatever is wrong inside a file, the user needs to hear the same thing."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"The {kind} '{name}' cannot be opened: {error.strerror}.") from error
    except SIGNS_OF_DAMAGE as error:
        raise InputError(f"'{name}' is damaged, or is not a GeoSelect {kind} file.") from error
