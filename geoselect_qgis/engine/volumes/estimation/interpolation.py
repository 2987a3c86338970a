"""Interpolation between the holes, which uses no geophysics."""

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats
from ...process_settings import warnings_ignored

VARIOGRAM_SAMPLES = 400
KRIGING_SAMPLES = 3000
CHUNK = 4000


def nearest_neighbour(places: Floats, targets: Floats, wanted: Floats) -> Floats:
    """From (sample, target) at rows of (x, y, z) to the same at the `wanted` rows."""
    return targets[KDTree(places).query(wanted)[1]]


def kriging(places: Floats, targets: Floats, wanted: Floats, rng: np.random.Generator) -> Floats:
    """With an exponential variogram, a nugget and a range along each axis, all by maximum likelihood.

    Rock types are kriged as indicators.
    """
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    centre = places.mean(0)
    size = np.ptp(places, axis=0).max()
    places = (places - centre) / size
    wanted = (wanted - centre) / size
    order = rng.permutation(len(places))
    mean = targets.mean(0)
    spread = np.sqrt(targets.var(0).mean()) or 1
    structure = kernels.ConstantKernel(0.7, (1e-3, 30)) * kernels.Matern([0.2] * 3, (3e-3, 10), nu=0.5)
    unknown_mean = kernels.ConstantKernel(1, "fixed")
    kernel = structure + kernels.WhiteKernel(0.3, (1e-3, 3)) + unknown_mean
    with warnings_ignored():  # a range that reaches its bound is still the best one
        for rows, optimizer in ((order[:VARIOGRAM_SAMPLES], "fmin_l_bfgs_b"), (order[:KRIGING_SAMPLES], None)):
            process = GaussianProcessRegressor(kernel, optimizer=optimizer)
            kernel = process.fit(places[rows], (targets[rows] - mean) / spread).kernel_
    guesses = [process.predict(wanted[start : start + CHUNK]) for start in range(0, len(wanted), CHUNK)]
    return np.concatenate(guesses).reshape(len(wanted), -1) * spread + mean
