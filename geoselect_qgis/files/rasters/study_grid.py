"""The raster whose cells an output is to have, and which may also mark a study area."""

from functools import cached_property

import numpy as np

from ...engine import InputError
from ...engine.arrays import Mask, Window
from .common_grid import MOST_CELLS
from .raster import Raster, RasterLike


class StudyGrid(Raster):
    def __init__(self, raster: RasterLike, fallback_crs: str = "", is_evidence: bool = False) -> None:
        """If it `is_evidence` too, its zeros are readings."""
        super().__init__(raster, fallback_crs)
        self._may_be_a_mask = len(self.descriptions) == 1 and not is_evidence and not self.groups[0]
        if self.grid.cells > MOST_CELLS:
            raise InputError(
                f"The grid '{self.name}' has {self.grid.cells:,} cells, over the limit of {MOST_CELLS:,}, so use a "
                "coarser or smaller one."
            )

    @cached_property
    def _inside(self) -> float | None:
        """A study area holds one value, or is a mask of that and zeros. Any other raster's gaps are a survey's."""
        found = set[float]()
        for window in self.windows(1):
            values = self.read([0], window)
            found.update(np.unique(values[~np.isnan(values)])[:3].tolist())
            if len(found) > 1 and not (self._may_be_a_mask and found in ({0, 1}, {0, 255})):
                return None
        return max(found, default=None)

    def outside_study_area(self, window: Window) -> Mask | bool:
        return self._inside is not None and self.read([0], window)[0] != self._inside
