"""Interpolation between the holes, which uses no geophysics."""

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats
from ..kriging.local import Kriging, possible


def nearest_neighbour(places: Floats, targets: Floats, wanted: Floats) -> Floats:
    """From (sample, target) at rows of (x, y, z) to the same at the `wanted` rows."""
    return targets[KDTree(places).query(wanted)[1]]


def kriging(places: Floats, targets: Floats, wanted: Floats, rng: np.random.Generator) -> Floats:
    """As 'Krige samples' does it."""
    return possible(Kriging.fit(places, targets, rng)(wanted)[0], targets)
