"""A trained ensemble, and its dense prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from .arrays import Floats, Mask, windows
from .cnn.recipe import Recipe, Weights, networks_of
from .evidence import Layer, group_members
from .patches import REACH
from .progress import SILENT, Progress
from .scaling import Scaling

TILE = {"cpu": 128, "cuda": 768}  # on the CPU, what fits the cache
NO_EVIDENCE_SPREAD = 0.5  # the most that scores between 0 and 1 can differ by


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    layers: tuple[Layer, ...]  # ordered by group
    scaling: Scaling
    members: Sequence[Sequence[Weights]]  # for each member, the weights of each network
    patch_metres: tuple[float, float]
    seed: int


def network_spans(recipe: Recipe, layers: Sequence[Layer]) -> list[slice]:
    """The layers that each of a member's networks reads."""
    members = group_members(layers)
    return [slice(members[groups[0]][0], members[groups[-1]][-1] + 1) for groups in networks_of(recipe, tuple(members))]


class Predictor:
    def __init__(self, model: Model, device: torch.device) -> None:
        self._model, self._device = model, device
        self._networks = [
            (span, model.recipe.load([[member[index]] for member in model.members], device))
            for index, span in enumerate(network_spans(model.recipe, model.layers))
        ]

    def __call__(self, values: Floats, progress: Progress = SILENT) -> Floats:
        """From (layer, row, column) with a halo to the members' mean score and its spread, without."""
        shape = (values.shape[1] - 2 * REACH, values.shape[2] - 2 * REACH)
        maps, side = np.empty((2, *shape), np.float32), TILE[self._device.type]
        for (rows, columns), _ in progress.each(windows(shape, side, side)):
            logits, known = self._logits(
                values[:, rows.start : rows.stop + 2 * REACH, columns.start : columns.stop + 2 * REACH]
            )
            scores = logits.sigmoid()
            mean = scores.mean(0)
            maps[0, rows, columns] = mean.cpu().numpy()
            spread = (scores - mean).square_().mean(0).sqrt_().cpu().numpy()
            maps[1, rows, columns] = np.where(known, spread, NO_EVIDENCE_SPREAD)
        return maps

    def _logits(self, tile: Floats) -> tuple[torch.Tensor, Mask]:
        """(member, row, column), and where any layer has a value. A network abstains where none of its own has."""
        centre = tile[:, REACH:-REACH, REACH:-REACH]
        total = torch.zeros((len(self._model.members), *centre.shape[1:]), device=self._device)
        any_known = np.zeros(centre.shape[1:], bool)
        for span, networks in self._networks:
            known = ~np.isnan(centre[span.start])
            if not known.all():
                known = ~np.isnan(centre[span]).all(0)
            if known.any():
                scaled = self._model.scaling.of(range(span.start, span.stop))(tile[span], self._device)
                total.addcmul_(networks.on_tile(scaled), torch.from_numpy(known).to(total))
                any_known |= known
        return total / len(self._networks), any_known
