"""Ground metres from a grid's cells to the nearest of some segments."""

import numpy as np

from ...engine.arrays import Floats, Window, cell_centres
from ...engine.evidence.distances import NearestPiece, short_pieces
from .geodesy import Geodesy
from .grid import Grid


class GroundDistance:
    def __init__(self, segments: Floats, grid: Grid, geodesy: Geodesy) -> None:
        """`segments` are (segment, end, 2) in rows and columns. A point is one of no length."""
        ends = short_pieces(segments, grid.shape).reshape(-1, 2)
        pieces = geodesy.of_points(grid.to_map(ends)).reshape(-1, 2, 3)
        pieces = pieces[np.isfinite(pieces).all((1, 2))]
        self.cells_away = np.linalg.norm(ends - ends.clip(0, grid.shape), axis=1).min() if len(pieces) else np.inf
        self._nearest = NearestPiece(pieces)
        self._geodesy = geodesy

    def __call__(self, window: Window) -> Floats:
        places = self._geodesy.of_cells(*cell_centres(window))
        return self._geodesy.along_surface(self._nearest(places.reshape(-1, 3))).reshape(places.shape[:2])
