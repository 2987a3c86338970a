"""Finds the known deposit that is nearest to a target, with its name and its distance along the ground."""

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints, Mask, Window, cell_centres
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..files.columns import Columns
from ..files.features import Features
from ..files.geometries import parts_on
from ..files.grid import Geodesy, Grid
from ..prospectivity.labelling import sites_on


class KnownDeposits:
    """Known deposits of any geometry, indexed for searches from the cells of `grid`.

    Those beyond the map count too, since one of them may be the nearest. For drawing, `places` has a row of (x, y) for
    each deposit, and `labels` has its name, which may be empty.
    """

    def __init__(self, features: Features, grid: Grid, geodesy: Geodesy, progress: Progress) -> None:
        sites, site_owners = sites_on(features, grid, SILENT)
        paths = [(part.feature, path) for part in parts_on(features, grid, progress) for path in part.paths]
        points = np.vstack([grid.to_map(sites.positions), *(path for _, path in paths)])
        owners = np.concatenate([site_owners, *(np.full(len(path), feature) for feature, path in paths)])
        places = geodesy.of_points(points)
        placed = np.isfinite(places).all(1)
        if not placed.any():
            raise InputError(f"'{features.name}' has no deposit with a place on the map.")
        self._geodesy = geodesy
        self._tree = KDTree(places[placed])
        self._owners = owners[placed]
        self._cells = np.column_stack(sites.cells)
        self._cell_owners = site_owners
        title = Columns(features).name_column()
        given = features.names(title) if title else [""] * len(features.shapes)
        self._names = [name or f"{features.name}, {features.row(index)}" for index, name in enumerate(given)]
        drawn, first = np.unique(self._owners, return_index=True)
        self.places: Floats = points[placed][first]
        self.labels = [given[index] for index in drawn.tolist()]

    def nearest(self, window: Window, cells: Mask) -> tuple[Floats, Ints]:
        """For each of the `cells` of a window, return the ground metres to the nearest deposit, and its feature."""
        chords, found = self._tree.query(self._geodesy.of_cells(*cell_centres(window))[cells])
        return self._geodesy.along_surface(chords), self._owners[found]

    def closest_to(self, window: Window, cells: Mask) -> tuple[float, str]:
        """Return the distance in whole metres from a target's `cells` to the nearest deposit, and its name.

        The distance is zero if a deposit lies in those cells.
        """
        within = self._cells - [part.start for part in window]
        inside = np.flatnonzero(((within >= 0) & (within < cells.shape)).all(1))
        if len(held := inside[cells[tuple(within[inside].T)]]):
            return 0.0, self._names[self._cell_owners[held[0]]]
        metres, features = self.nearest(window, cells)
        return float(round(metres.min())), self._names[features[metres.argmin()]]
