"""How much rock passes a cut-off."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..arrays import Floats


@dataclass(frozen=True)
class Blocks:
    """One value for each cell of rock."""

    grades: Floats
    tonnes: Floats
    deviations: Floats | None

    def above(self, cutoff: float) -> tuple[float, float]:
        """The tonnes whose estimate reaches the cut-off, and their mean grade."""
        passing = self.tonnes * (self.grades >= cutoff)
        return float(passing.sum()), _mean(passing @ self.grades, passing.sum())

    def expected_above(self, cutoff: float) -> tuple[float, float]:
        """The same for the true grades, which vary more than a smooth estimate does."""
        chances, metal = self.chances(cutoff)
        return float(self.tonnes @ chances), _mean(self.tonnes @ metal, self.tonnes @ chances)

    def chances(self, cutoff: float) -> tuple[Floats, Floats]:
        """Each cell's chance of reaching the cut-off, and that times its expected grade if it does.

        Grades have a gamma distribution with the cell's mean and deviation. A quantity of either sign has a normal one.
        """
        grades = self.grades.astype(float)
        deviations = np.maximum(0 if self.deviations is None else self.deviations, 1e-4 * np.abs(grades) + 1e-30)
        if grades.min() >= 0:
            shape = np.square(grades / deviations).clip(min=1e-12)
            scaled = max(cutoff, 0) * shape / grades.clip(min=1e-30)
            return special.gammaincc(shape, scaled), grades * special.gammaincc(shape + 1, scaled)
        standard = ((grades - cutoff) / deviations).clip(-40, 40)
        chances = special.ndtr(standard)
        return chances, grades * chances + deviations * np.exp(-np.square(standard) / 2) / np.sqrt(2 * np.pi)

    def thinned(self, most: int) -> "Blocks":
        """A fair sample that weighs as much, for curves."""
        rows = np.random.default_rng(0).choice(len(self.grades), min(most, len(self.grades)), replace=False)
        tonnes = self.tonnes[rows] * self.tonnes.sum() / self.tonnes[rows].sum()
        return Blocks(self.grades[rows], tonnes, None if self.deviations is None else self.deviations[rows])


def _mean(metal: Floats | float, tonnes: Floats | float) -> float:
    return float(metal / tonnes) if tonnes > 0 else np.nan
