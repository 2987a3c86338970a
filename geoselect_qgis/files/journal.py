"""A folder of finished fits, named by the fingerprint of their data and settings."""

import json
import re
import shutil
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.errors import InputError
from ..engine.fits import Draw, Fit, FitKey
from .documents import reading
from .gdal_errors import failing_as
from .staging import FilePath

KEPT_SECONDS = 30 * 24 * 3600
NAME = re.compile(r"journal-[0-9a-f]{32}")


class FolderJournal:
    def __init__(self, parent: FilePath, fingerprint: str) -> None:
        self._folder = Path(parent) / f"journal-{fingerprint[:32]}"
        self._problem = f"The journal cannot be written in '{parent}'"
        with failing_as(self._problem):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._folder.touch()
        for other in self._folder.parent.iterdir():
            with suppress(FileNotFoundError):  # another run may be clearing up
                if NAME.fullmatch(other.name) and other.stat().st_mtime < time.time() - KEPT_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)

    def load(self) -> dict[FitKey, Fit]:
        fits = {}
        for path in sorted(self._folder.glob("*.npz")):
            # An entry that a power cut has spoilt is simply trained again.
            with suppress(InputError), reading("journal", path.name), path.open("rb") as file:
                archive = dict(np.lib.npyio.NpzFile(file))
                for number, (withheld, repeat, groups, names) in enumerate(json.loads(str(archive["index"]))):
                    weights = {name: archive[f"{number}.{name}"] for name in names}
                    logits = {fold: archive[f"{number}.{fold}"] for fold in withheld}
                    fits[Draw(tuple(withheld), repeat), tuple(groups)] = Fit(weights, logits)
        return fits

    def record(self, fits: Mapping[FitKey, Fit]) -> None:
        index = [(*draw, groups, list(fit.weights)) for (draw, groups), fit in fits.items()]
        arrays: dict[str, Any] = {"index": np.array(json.dumps(index))}
        for number, fit in enumerate(fits.values()):
            arrays |= {f"{number}.{name}": array for name, array in [*fit.weights.items(), *fit.logits.items()]}
        unfinished = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex}.part"
        # An identical run that finishes first removes the folder, and then nothing needs keeping.
        with failing_as(self._problem), suppress(FileNotFoundError):
            with unfinished.open("wb") as file:
                np.savez(file, **arrays)
            unfinished.replace(unfinished.with_suffix(".npz"))

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
