"""A trained ensemble, and its dense prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from scipy import special

from ..arrays import Floats, Mask, windows
from ..evidence.layers import Layer, group_members
from ..progress import SILENT, Progress
from .applicability import Familiarity
from .learners.networks.architecture import Recipe, Weights, networks_of
from .learners.per_cell import CellModels
from .patches import REACH
from .training.scaling import Scaling

PARTS = ("networks", "forest", "logistic")
TILE = {"cpu": (64, 256), "cuda": (512, 512)}  # on the CPU, what fits the cache
NO_EVIDENCE_SPREAD = 0.5  # the most that scores between 0 and 1 can differ by


@dataclass(frozen=True)
class Blend:
    """For each of PARTS."""

    shares: tuple[float, ...]  # of the map's contrast
    weights: tuple[float, ...]  # on its logit, which bring those shares about


NETWORKS_ONLY = Blend((1, 0, 0), (1, 0, 0))


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    layers: tuple[Layer, ...]  # ordered by group
    scaling: Scaling
    members: Sequence[Sequence[Weights]]  # for each member, the weights of each network
    cell_models: Sequence[Weights]  # for each member
    blend: Blend
    patch_metres: tuple[float, float]
    seed: int
    familiarity: Familiarity | None = None


def network_spans(recipe: Recipe, layers: Sequence[Layer]) -> list[slice]:
    """The layers that each of a member's networks reads."""
    members = group_members(layers)
    return [slice(members[groups[0]][0], members[groups[-1]][-1] + 1) for groups in networks_of(recipe, tuple(members))]


class Predictor:
    def __init__(self, model: Model, device: torch.device, with_parts: bool = False) -> None:
        self._model, self._device, self._with_parts = model, device, with_parts
        self._cell_models = CellModels(model.cell_models)
        self._networks = [
            (span, model.recipe.load([[member[index]] for member in model.members], device))
            for index, span in enumerate(network_spans(model.recipe, model.layers))
        ]

    def __call__(self, values: Floats, progress: Progress = SILENT) -> Floats:
        """From (layer, row, column) with a halo to maps without: the mean score, its spread, and any parts' logits."""
        shape = (values.shape[1] - 2 * REACH, values.shape[2] - 2 * REACH)
        maps, size = np.empty((2 + len(PARTS) * self._with_parts, *shape), np.float32), TILE[self._device.type]
        for (rows, columns), _ in progress.each(windows(shape, *size)):
            tile = values[:, rows.start : rows.stop + 2 * REACH, columns.start : columns.stop + 2 * REACH]
            networks, known = self._logits(tile)
            parts = [networks.cpu().numpy(), *self._cell_logits(tile[:, REACH:-REACH, REACH:-REACH], known)]
            scores = special.expit(
                sum(weight * part for weight, part in zip(self._model.blend.weights, parts, strict=True))
            )
            maps[0, rows, columns] = scores.mean(0)
            maps[1, rows, columns] = np.where(known, scores.std(0), NO_EVIDENCE_SPREAD)
            if self._with_parts:
                maps[2:, rows, columns] = np.mean(parts, 1)
        return maps

    def attribution(self, values: Floats, progress: Progress) -> Floats:
        """(group, row, column): how far the members' mean logit falls when the group's layers are taken away."""
        shape, groups = (values.shape[1] - 2 * REACH, values.shape[2] - 2 * REACH), group_members(self._model.layers)
        maps, weights = np.empty((len(groups), *shape), np.float32), np.array(self._model.blend.weights)[:, None, None]
        for (rows, columns), _ in progress.each(windows(shape, *TILE[self._device.type])):
            tile = values[:, rows.start : rows.stop + 2 * REACH, columns.start : columns.stop + 2 * REACH]
            known = np.asarray(~np.isnan(tile[:, REACH:-REACH, REACH:-REACH]).all(0))
            whole = self._cell_logits(tile[:, REACH:-REACH, REACH:-REACH], known)
            for index, members in enumerate(groups.values()):
                without = tile.copy()
                without[members] = np.nan
                if self._model.recipe.per_group:  # the networks add up, so a group's part is its own network's
                    networks = self._logits(tile, slice(index, index + 1))[0]
                else:
                    networks = self._logits(tile)[0] - self._logits(without)[0]
                cells = np.subtract(whole, self._cell_logits(without[:, REACH:-REACH, REACH:-REACH], known))
                maps[index, rows, columns] = (weights * np.mean([networks.cpu().numpy(), *cells], 1)).sum(0)
        return maps

    def _cell_logits(self, values: Floats, known: Mask) -> Floats:
        """(part, member, row, column), for the forest and the logistic model."""
        logits = np.zeros((2, len(self._model.members), *known.shape), np.float32)
        wanted = [self._with_parts or weight > 0 for weight in self._model.blend.weights[1:]]
        if any(wanted) and known.any():
            table = self._model.scaling.standardised(values[:, known])
            table[np.isnan(table)] = 0
            for part, score in compress(
                zip(logits, (self._cell_models.forest, self._cell_models.linear), strict=True), wanted
            ):
                part[:, known] = score(table)
        return logits

    def _logits(self, tile: Floats, which: slice = slice(None)) -> tuple[torch.Tensor, Mask]:
        """(member, row, column), and where any layer has a value. A network abstains where none of its own has."""
        centre = tile[:, REACH:-REACH, REACH:-REACH]
        total = torch.zeros((len(self._model.members), *centre.shape[1:]), device=self._device)
        any_known = np.zeros(centre.shape[1:], bool)
        for span, networks in self._networks[which]:
            known = ~np.isnan(centre[span.start])
            if not known.all():
                known = ~np.isnan(centre[span]).all(0)
            if known.any():
                scaled = self._model.scaling.of(range(span.start, span.stop))(tile[span], self._device)
                total.addcmul_(networks.on_tile(scaled), torch.from_numpy(known).to(total))
                any_known |= known
        return total / len(self._networks), any_known
