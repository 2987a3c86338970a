"""One run's data, with all that its learners share: samplers, scalings, finished fits and the budget."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from ...arrays import Ints, Mask, generator
from ...errors import InputError
from ...evidence.layers import Evidence
from ...execution.budget import Budget
from ...execution.journal import Journal
from ...execution.workers import HERE, Workers
from ..labelling.labels import Folds, Labels
from ..labelling.sampling import Sampler
from ..labelling.validation_cells import Validation, ValidationCells
from .fits import Fit, FitKey, read_fits, record_fits
from .outlines import muted_layers
from .scaling import Scaling

ORDINARY_CELLS = 1500

Made = TypeVar("Made")


class Keeper:
    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Whatever was made under this key before, or else a new one."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


@dataclass(eq=False)
class Trainer(Keeper):
    """Only its fields travel to a cluster's workers, and each of those then keeps its own work."""

    evidence: Evidence
    labels: Labels
    epochs: int
    seed: int

    def __post_init__(self) -> None:
        super().__init__()
        self.fits: dict[FitKey, Fit] = {}  # the networks'
        self.count = self.resumed = 0
        self.workers: Workers = HERE
        self.budget = Budget()
        self.jobs_at_once: int | None = None  # by default, what suits the device
        self.latest: tuple[Folds | None, Any] = (None, None)  # a context table, and the folds that it is without
        self.examples: tuple[object, Any] = (None, None)  # likewise, what the per-cell learners were last fitted to
        self._journal: Journal | None = None

    @cached_property
    def device(self) -> str:
        """Where networks run. Asking loads torch."""
        from .device import choose_device

        return choose_device()

    def sampler(self, withheld: Folds) -> Sampler:
        return self.once(("sampler", withheld), lambda: Sampler(self.labels, self.labels.training_ground(withheld)))

    def muted(self, withheld: Folds) -> Mask:
        """For each layer, whether it must count for nothing on this training ground."""
        rng = generator(self.seed, "outlines", withheld)
        return self.once(("muted", withheld), lambda: muted_layers(self.evidence.values, self.sampler(withheld), rng))

    def scaling(self, withheld: Folds) -> Scaling:
        def learnt() -> Scaling:
            rng = generator(self.seed, "scaling", withheld)
            return Scaling.learn(self.evidence, self.sampler(withheld).ground, rng).without(self.muted(withheld))

        return self.once(("scaling", withheld), learnt)

    def ordinary_cells(self, withheld: Folds) -> Ints:
        """An even sample of the training ground, as rows of (row, column)."""
        return self.sampler(withheld).anywhere(ORDINARY_CELLS, generator(self.seed, "ordinary", withheld))

    @cached_property
    def cells(self) -> dict[int, ValidationCells]:
        return {fold: ValidationCells(self.labels, fold, self.seed) for fold in self.labels.fold_numbers}

    def validation(self, holdout: int | None) -> Validation:
        hidden = () if holdout is None else (holdout,)

        def made() -> Validation:
            withheld = {fold: self.labels.withheld(fold, *hidden) for fold in self.labels.search_folds(holdout)}
            return Validation(self.cells, withheld, holdout, self.labels.withheld(*hidden))

        return self.once(("validation", holdout), made)

    def resume(self, journal: Journal) -> None:
        self._journal = journal
        self.fits = read_fits(journal)
        self.resumed = len(self.fits)

    def keep(self, fits: dict[FitKey, Fit]) -> None:
        self.fits |= fits
        self.count += len(fits)
        if self._journal:
            record_fits(self._journal, fits)

    def affords(self, fits: int) -> bool:
        return self.budget.allows(self.count + self.resumed, self.count, fits)

    def require(self, fits: int) -> None:
        if self.budget.fits is not None and fits > self.budget.fits:
            raise InputError(f"A budget of {self.budget.fits} fits is too small, as an honest score here takes {fits}.")
