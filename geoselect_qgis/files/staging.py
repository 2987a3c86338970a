"""Outputs appear whole and together, or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..engine import InputError, reported_as

FilePath = str | os.PathLike[str]
STALE_SIDECARS = (".aux.xml", ".ovr", ".msk")  # they would describe the file that is being replaced


@contextmanager
def staged(*outputs: FilePath, inputs: Iterable[FilePath] = ()) -> Iterator[list[Path]]:
    """Yield a scratch path for each output, and move them all into place if the block succeeds.

    Entering proves that each folder can be written, so that a long job cannot fail at its last step.
    """
    targets = [Path(output).resolve() for output in outputs]
    taken = {Path(path).resolve() for path in inputs}
    with ExitStack() as folders:
        scratch = []
        for target in targets:
            if target in taken:
                raise InputError(f"'{target}' is already an input or output of this run, so choose another file.")
            if target.is_dir():
                raise InputError(f"'{target}' is a folder, and the output needs a file name.")
            taken.add(target)
            with reported_as(f"'{target}' cannot be written"):
                target.parent.mkdir(parents=True, exist_ok=True)
                folder = TemporaryDirectory(prefix=".geoselect-", dir=target.parent, ignore_cleanup_errors=True)
            scratch.append(Path(folders.enter_context(folder), target.name))
        yield scratch
        for path, target in zip(scratch, targets, strict=True):
            with reported_as(f"'{target}' cannot be replaced"):
                path.replace(target)
                for suffix in STALE_SIDECARS:
                    Path(f"{target}{suffix}").unlink(missing_ok=True)


@contextmanager
def staged_where_given(*outputs: FilePath | None, inputs: Iterable[FilePath] = ()) -> Iterator[dict[FilePath, Path]]:
    """Like `staged`, where some outputs are optional. Each that is given is the key to its scratch path."""
    given = [output for output in outputs if output]
    with staged(*given, inputs=inputs) as paths:
        yield dict(zip(given, paths, strict=True))
