"""The known deposits near a target, by name."""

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
    """Those beyond the map count, since one may be the nearest."""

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
        title = Columns(features).of_names()
        given = features.names(title) if title else [""] * len(features.shapes)
        self._names = [name or f"{features.name}, {features.row(index)}" for index, name in enumerate(given)]
        # One place for each, to draw.
        drawn, first = np.unique(self._owners, return_index=True)
        self.places: Floats = points[placed][first]
        self.labels = [given[index] for index in drawn.tolist()]

    def nearest(self, window: Window, cells: Mask) -> tuple[Floats, Ints]:
        """For each of those cells, the ground metres to the nearest, and its feature."""
        chords, found = self._tree.query(self._geodesy.of_cells(*cell_centres(window))[cells])
        return self._geodesy.along_surface(chords), self._owners[found]

    def closest_to(self, window: Window, cells: Mask) -> tuple[float, str]:
        """Whole metres, which are zero if one lies in those cells, and its name."""
        within = self._cells - [part.start for part in window]
        inside = np.flatnonzero(((within >= 0) & (within < cells.shape)).all(1))
        if len(held := inside[cells[tuple(within[inside].T)]]):
            return 0.0, self._names[self._cell_owners[held[0]]]
        metres, features = self.nearest(window, cells)
        return float(round(metres.min())), self._names[features[metres.argmin()]]
