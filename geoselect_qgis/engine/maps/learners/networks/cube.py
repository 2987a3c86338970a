"""Scaled evidence on the device, laid out for cutting patches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ....arrays import Ints, Mask, windows
from ....evidence.layers import Evidence, Subset, group_coverage, mirrored
from ....progress import Progress
from ...patches import REACH
from ...training.scaling import Scaling

SIDE = 2 * REACH + 1
CHUNK_VALUES = 1_000_000


@dataclass(frozen=True)
class Cube:
    values: torch.Tensor  # (row, column, layer), with a halo, and the layers ordered by group
    known: Mask  # (group, row, column)
    sizes: dict[str, int]  # layers in each group

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        groups: Subset,
        scaling: Scaling,
        device: torch.device,
        progress: Progress,
        dtype: torch.dtype = torch.float32,
    ) -> "Cube":
        indices, (height, width) = evidence.indices(groups), evidence.values.shape[1:]
        layers, scale = [evidence.layers[index] for index in indices], scaling.of(indices)
        values = torch.empty((height + 2 * REACH, width + 2 * REACH, len(indices)), dtype=dtype, device=device)
        known = np.empty((len(groups), height, width), bool)
        for (rows, _), _ in progress.each(
            windows((height, width), max(1, CHUNK_VALUES // width // len(layers)), width)
        ):
            raw = evidence.values[indices, rows]
            known[:, rows] = group_coverage(raw, layers)
            values[REACH + rows.start : REACH + rows.stop, REACH:-REACH] = scale(raw, device).permute(1, 2, 0)
        for view, size in ((values, height), (values.transpose(0, 1), width)):
            source = torch.from_numpy(mirrored(slice(0, size), size) + REACH).to(device)
            view[:REACH], view[-REACH:] = view[source[:REACH]], view[source[-REACH:]]
        return cls(values, known, {group: len(evidence.members[group]) for group in groups})

    def corners(self, cells: Ints) -> torch.Tensor:
        """Where each cell's patch starts, for `patches`."""
        return torch.from_numpy(cells[..., 0] * self.values.shape[1] + cells[..., 1]).to(self.values.device)

    @cached_property
    def _offsets(self) -> torch.Tensor:
        return self.corners(np.moveaxis(np.indices((SIDE, SIDE, 1))[:2], 0, -1))

    def patches(self, corners: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
        """(row, column, cell, layer), an order in which mixing layers and averaging rings are one product each."""
        flat, index = self.values.flatten(0, 1), (self._offsets + corners).flatten()
        found = torch.index_select(flat, 0, index, out=None if out is None else out.flatten(0, 2))
        return found.view(SIDE, SIDE, len(corners), -1)
