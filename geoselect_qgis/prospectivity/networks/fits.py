"""The networks that a run has trained, which the searches and the ensembles share, and a journal lets it resume."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...core.gpu import Gpu, describe_device
from ...core.progress import Progress
from ...hosting.cluster import HERE, Workers
from ...search.journal import Journal
from .tasks import Fit, NetworkData, Task

CLUSTER_BATCH = 256  # fits that a search sends out at once
MOST_IN_PARCEL = 16  # fits in one task for a worker, all of which are lost if it dies


class NetworkFits(Mapping[Task, Fit]):
    """Each finished fit, by its task. torch is not loaded, and no journal is opened, until one is needed."""

    def __init__(self, data: NetworkData, journals: str = "", workers: Workers = HERE) -> None:
        """`journals` is the folder in which to keep a journal, if any."""
        self.data = data
        self.trained = 0  # in this run
        self.resumed = 0
        self.device = ""  # "cpu" or "cuda", once it has been chosen
        self.jobs_at_once: int | None = None  # by default, what suits the device
        self.journal: Journal | None = None
        self._journals = journals
        self._workers = workers
        self._fits: dict[Task, Fit] = {}

    def __getitem__(self, task: Task) -> Fit:
        return self._fits[task]

    def __iter__(self) -> Iterator[Task]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def start(self, progress: Progress) -> None:
        """Choose the device, and take up the fits of an earlier run that was stopped. Only the first call counts."""
        if self.device:
            return
        gpu = Gpu.proven()
        gpu.report(progress)
        self.device = gpu.device or "cpu"
        progress.info(f"Training networks for {self.data.epochs} epochs, on {describe_device(self.device)}.")
        if self._journals:
            self.journal = Journal(self._journals, self.data.fingerprint(self.device, progress.still))
            self._fits = _read(self.journal)
            self.resumed = len(self._fits)
        if self.resumed:
            progress.info(f"Resuming an earlier run, with {self.resumed} finished fits.")

    def batch_size(self) -> int:
        """How many fits take little longer than one, whichever groups they read."""
        if self._workers is not HERE:
            return CLUSTER_BATCH
        from .training import batch_size

        return batch_size(self.data, self.data.evidence.groups, self)

    def train(self, tasks: Iterable[Task], progress: Progress, keep_weights: bool = True) -> None:
        """Make whichever of these fits are lacking, here or on the cluster. Each is kept as soon as it is finished."""
        tasks = list(dict.fromkeys(tasks))
        if tasks:
            self.start(progress)
        lacking = [task for task in tasks if task not in self or (keep_weights and not self[task].weights)]
        if not lacking:
            return
        if self._workers is HERE:
            batches = _train(self.data, lacking, keep_weights, self, progress)
        else:
            # A parcel's fits share their scaled layers, or a GPU's batch. Each worker should still get several parcels.
            size = min(max(1, len(lacking) // (2 * self._workers.count())), MOST_IN_PARCEL)
            parcels = [(lacking[start : start + size], keep_weights) for start in range(0, len(lacking), size)]
            batches = (fits for _, fits in self._workers.map(_train_on_a_worker, self.data, parcels, progress))
        for fits in batches:
            self._fits |= fits
            self.trained += len(fits)
            if self.journal:
                _record(self.journal, fits)


def _train(
    data: NetworkData, tasks: Sequence[Task], keep_weights: bool, hardware: NetworkFits, progress: Progress
) -> Iterator[dict[Task, Fit]]:
    from .training import train_in_batches

    for fits in train_in_batches(data, tasks, hardware, progress):
        yield {task: fit if keep_weights else replace(fit, weights={}) for task, fit in fits.items()}


def _train_on_a_worker(data: NetworkData, parcel: tuple[list[Task], bool], progress: Progress) -> dict[Task, Fit]:
    tasks, keep_weights = parcel
    fits = NetworkFits(data)
    fits.train(tasks, progress, keep_weights)
    return dict(fits)


def _read(journal: Journal) -> dict[Task, Fit]:
    fits = {}
    for entry in journal.entries():
        for number, (groups, withheld, repeat, names) in enumerate(json.loads(str(entry["index"]))):
            weights = {name: entry[f"{number}.{name}"] for name in names}
            logits = {fold: entry[f"{number}.{fold}"] for fold in withheld}
            fits[Task(tuple(groups), tuple(withheld), repeat)] = Fit(weights, logits)
    return fits


def _record(journal: Journal, fits: Mapping[Task, Fit]) -> None:
    index = [(*task, list(fit.weights)) for task, fit in fits.items()]
    arrays = {"index": np.array(json.dumps(index))}
    for number, fit in enumerate(fits.values()):
        arrays |= {f"{number}.{name}": array for name, array in [*fit.weights.items(), *fit.logits.items()]}
    journal.record(arrays)
