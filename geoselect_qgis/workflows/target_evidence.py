"""What the evidence is at each target, for its sheet."""

from collections.abc import Sequence

import numpy as np

from ..engine import Progress
from ..engine.arrays import Floats, Mask, Window, percentiles
from ..engine.evidence.layers import group_members
from ..files.rasters.sampling import even_sample
from ..files.rasters.stack import Stack
from ..report.sheets import GroupAtTarget, LayerAtTarget

LEAST_CLASS = 0.05  # of a target
MOST_LAYERS = 3  # that are shown of a group


class TargetEvidence:
    def __init__(self, stack: Stack, progress: Progress) -> None:
        """The stack is on the map's grid."""
        self._stack = stack
        self._bands = stack.bands(stack.layers)
        sample = even_sample(stack, self._bands, progress)
        self._ground = [np.sort(layer[~np.isnan(layer)]) for layer in sample]

    def groups_at(self, window: Window, cells: Mask) -> list[GroupAtTarget]:
        """Values are the medians over the target's cells."""
        values = self._stack.read(self._bands, window)[:, cells]
        groups = []
        for group, members in group_members(self._stack.layers).items():
            covered = float((~np.isnan(values[members])).any(0).mean())
            layers = self._most_unusual(members, values)
            groups.append(GroupAtTarget(group, None, covered, layers))
        return groups

    def _most_unusual(self, members: Sequence[int], values: Floats) -> list[LayerAtTarget]:
        found = []
        for index in members:
            own = values[index][~np.isnan(values[index])]
            ground = self._ground[index]
            if not (len(own) and len(ground)):
                continue
            name = self._stack.layers[index].name
            if "=" in name and ground[0] >= 0 and ground[-1] <= 1:
                if own.mean() >= LEAST_CLASS:
                    found.append(
                        (1 + own.mean(), LayerAtTarget(name, float(own.mean()), "", float(ground.mean()), True))
                    )
            else:
                median = np.median(own, keepdims=True)
                rank = float(percentiles(median, ground)[0])
                unit = self._stack.band(self._bands[index]).GetUnitType()
                found.append((abs(rank - 0.5), LayerAtTarget(name, float(median[0]), unit, rank, False)))
        return [layer for _, layer in sorted(found, key=lambda each: -each[0])[:MOST_LAYERS]]
