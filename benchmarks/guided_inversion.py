"""What a guide is worth to the magnetic inversion of synthetic deposits, and what an unrelated one costs."""

from collections.abc import Callable

import numpy as np

from geoselect_qgis.core.arrays import generator
from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.inversion.dcip import ElectricalSettings, invert_voltages
from geoselect_qgis.inversion.meshes import Meshing
from geoselect_qgis.inversion.potential_fields import MagneticSettings, invert_readings
from geoselect_qgis.synthetic.deposits import (
    FIELD,
    DepositPlan,
    electrical_readings,
    magnetic_readings,
    synthetic_deposit,
    topography_of,
)
from geoselect_qgis.volumes.mesh import Volume

PLAN, SEEDS = DepositPlan((14, 32, 32), (25, 20), body=180), range(4)


def epithermal(seed: int) -> dict[str, Volume]:
    """Susceptibility follows the rock type and chargeability the sulphides, so they share few edges."""
    deposit = synthetic_deposit(PLAN, seed)
    return {name: Volume(name, deposit.mesh, values) for name, values in deposit.properties.items()}


def lenses(seed: int) -> dict[str, Volume]:
    """Three tilted bodies. Each has its own three properties, drawn at random, so only their shapes are shared."""
    like, random = epithermal(seed)["susceptibility"], generator(seed, "lenses")
    places = like.mesh.centres(np.arange(like.mesh.cells))
    values = np.tile([[0.0], [300], [4]], like.mesh.cells)
    for _ in range(3):
        centre = places.min(0) + np.ptp(places, axis=0) * random.uniform((0.2, 0.2, 0.35), (0.8, 0.8, 0.6))
        turn = np.linalg.qr(np.eye(3) + 0.4 * random.normal(size=(3, 3)))[0]
        inside = np.linalg.norm((places - centre) @ turn / random.uniform((110, 70, 45), (190, 120, 70)), axis=1) < 1
        values[:, inside] = random.uniform((0.02, 60, 40), (0.08, 250, 120))[:, None]
    named = zip(("susceptibility", "resistivity", "chargeability"), values, strict=True)
    return {name: Volume(name, like.mesh, each.reshape(like.mesh.shape) + 0 * like.values) for name, each in named}


def compare(volumes: Callable[[int], dict[str, Volume]]) -> None:
    rows = []
    for seed in SEEDS:
        truth, random = volumes(seed), generator(seed, "readings")
        wanted, ground = truth["susceptibility"], topography_of(truth["susceptibility"])
        readings = magnetic_readings(wanted, 40, 40, random)
        dc, ip = electrical_readings(truth["resistivity"], truth["chargeability"], 100, 100, random)
        guides = {
            "no guide": None,
            "inverted chargeability": invert_voltages(dc, ip, ground, ElectricalSettings(), SILENT)[1].volume,
            "true chargeability": truth["chargeability"],
            "another deposit's chargeability": volumes(seed + 100)["chargeability"],
        }
        for guide in guides.values():
            result = invert_readings(readings, FIELD, ground, guide, MagneticSettings(Meshing(cell_size=40)), SILENT)
            errors = result.volume.onto(wanted.mesh).values - wanted.values
            rows.append((np.sqrt(np.nanmean(errors**2)), result.misfit))
    errors, misfits = np.reshape(rows, (len(SEEDS), len(guides), 2)).T
    print(f"{volumes.__name__}: RMS error against that with no guide, which is {errors[0].mean():.4f} SI")
    for name, ratios, own in zip(guides, errors / errors[0], misfits, strict=True):
        print(f"  With {name}: {ratios.mean():.2f} {ratios.round(2)}, at misfits {own.round(2)}", flush=True)


if __name__ == "__main__":
    compare(lenses)
    compare(epithermal)
