"""Weights of evidence: each layer is cut in two where that best parts the deposits from the ground."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ...arrays import Floats
from ...evidence.layers import Layer
from ..training.fits import Arrays, shaped
from .per_cell import Examples, PerCellLearner

CUTS = np.linspace(0.1, 0.9, 9)  # shares of the background
LEAST_STUDENTISED = 2  # a weaker contrast is left out


class WeightsOfEvidence(PerCellLearner):
    name = "weights"
    title = "weights of evidence"
    gap = np.nan  # which is on neither side of a cut, and so has no weight

    def __init__(self, arrays: Arrays, layers: Sequence[Layer]) -> None:
        super().__init__(arrays, layers)
        self._tables = [shaped(arrays, f"{n}.table", 3, len(layers))[..., None] for n in range(self.members)]

    @staticmethod
    def fit_member(examples: Examples, rng: np.random.Generator) -> Arrays:
        """Rows of each layer's cut, and of its weights above and below that."""
        count = len(examples.deposits)
        cuts = np.quantile(examples.background, CUTS, axis=0, method="lower")
        # Half a deposit on each side keeps every logarithm finite.
        deposits = (count * np.tensordot(examples.weights, examples.deposits[:, None] > cuts, 1) + 0.5) / (count + 1)
        area = (examples.background[:, None] > cuts).mean(0)
        usable = area > 0
        area = area.clip(min=1e-6)
        contrast = np.abs(special.logit(deposits) - special.logit(area))
        usable &= contrast * np.sqrt((count + 1) * deposits * (1 - deposits)) >= LEAST_STUDENTISED
        choices = np.array([cuts, usable * np.log(deposits / area), usable * np.log((1 - deposits) / (1 - area))])
        return {"table": choices[:, (contrast * usable).argmax(0), np.arange(cuts.shape[1])]}

    def predict_table(self, standardised: Floats) -> Floats:
        return np.array(
            [
                ((standardised > cuts) * above + (standardised <= cuts) * below).sum(0)
                for cuts, above, below in self._tables
            ]
        )
