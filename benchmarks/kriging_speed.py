"""Local kriging of 20,000 synthetic composites onto a million cells, against PyKrige's.

PyKrige is helped: it gets the variogram, takes only 24 neighbours, and works in tiles, without which it needs a
matrix of all samples.
"""

import resource
import time
from unittest.mock import patch

import numpy as np
from pykrige.ok3d import OrdinaryKriging3D
from scipy import ndimage

from geoselect_qgis.drillholes.kriging import Kriging
from geoselect_qgis.volumes.mesh import Mesh

SIDE = 100  # cells of 10 m
HOLES = 200
TILE, MARGIN = 200, 70  # metres


def main() -> None:
    rng = np.random.default_rng(0)
    edges = 10.0 * np.arange(SIDE + 1)
    mesh = Mesh(edges[::-1], edges[::-1], edges)
    truth = ndimage.gaussian_filter(rng.normal(size=mesh.shape), 5).ravel()
    truth /= truth.std()
    drilled = (rng.choice(SIDE**2, HOLES, replace=False) + SIDE**2 * np.arange(SIDE)[:, None]).ravel()
    places = mesh.centres(drilled) + rng.uniform(-1, 1, (len(drilled), 3))
    values = truth[drilled] + rng.normal(0, 0.3, len(drilled))
    cells = mesh.centres(np.arange(mesh.cells))

    start = time.perf_counter()
    kriging = Kriging.fit(places, values[:, None], rng)
    estimates = kriging.predict(cells)[0][:, 0]
    ours = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"GeoSelect, with its fit: {ours:.1f} s, {peak:.2f} GB, R² {1 - np.var(estimates - truth):.3f}", flush=True)

    variogram = kriging.variogram
    theirs = 0.0
    for corner in np.ndindex(*[10 * SIDE // TILE] * 3):
        centre = (np.array(corner) + 0.5) * TILE
        inside = np.abs(cells - centre).max(1) < TILE / 2
        near = np.abs(places - centre).max(1) < TILE / 2 + MARGIN
        # Its set-up cross-validates every sample, which would take hours, and is not timed anyway.
        with patch("pykrige.ok3d._find_statistics", return_value=[np.ones(3)] * 3):
            model = OrdinaryKriging3D(
                *(places[near] @ variogram.anisotropy).T,
                values[near],
                "custom",
                [],
                lambda _, apart: variogram.sill - variogram.covariance(apart),
            )
        wanted = cells[inside] @ variogram.anisotropy
        start = time.perf_counter()
        estimates[inside] = model.execute("points", *wanted.T, backend="loop", n_closest_points=24)[0]
        theirs += time.perf_counter() - start
    print(
        f"PyKrige: {theirs:.1f} s, R² {1 - np.var(estimates - truth):.3f}. That is {theirs / ours:.1f} times as long."
    )


if __name__ == "__main__":
    main()
