"""Local kriging of 20,000 synthetic composites onto a million cells, against PyKrige's.

PyKrige gets the variogram, and only 24 neighbours, which is in its favour. It needs about 13 GB.
"""

import resource
import time

import numpy as np
from pykrige.ok3d import OrdinaryKriging3D
from scipy import ndimage

from geoselect_qgis.engine.volumes.kriging.local import Kriging
from geoselect_qgis.engine.volumes.meshes import Mesh

SIDE = 100  # cells of 10 m
HOLES = 200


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
    estimates = kriging(cells)[0][:, 0]
    ours = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"GeoSelect, with its fit: {ours:.1f} s, {peak:.2f} GB, R² {1 - np.var(estimates - truth):.3f}", flush=True)

    variogram = kriging.variogram
    known, wanted = places @ variogram.stretch, cells @ variogram.stretch
    model = OrdinaryKriging3D(
        *known.T, values, "custom", [], lambda _, apart: variogram.sill - variogram.covariance(apart), nlags=1
    )
    start = time.perf_counter()  # its set-up is not counted
    estimates = model.execute("points", *wanted.T, backend="loop", n_closest_points=24)[0]
    theirs = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"PyKrige: {theirs:.1f} s, {peak:.2f} GB, R² {1 - np.var(estimates - truth):.3f}. {theirs / ours:.1f}× slower."
    )


if __name__ == "__main__":
    main()
