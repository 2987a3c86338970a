"""What a guide is worth to the magnetic inversion of synthetic deposits, and what an unrelated one costs."""

import numpy as np

from geoselect_qgis.engine.arrays import generator
from geoselect_qgis.engine.inversion.dcip import ElectricalSettings, invert_voltages
from geoselect_qgis.engine.inversion.magnetics import MagneticSettings, invert_readings
from geoselect_qgis.engine.inversion.meshes import Meshing
from geoselect_qgis.engine.inversion.synthetic import FIELD, electrical_readings, magnetic_readings, topography_of
from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.synthetic_deposit import DepositPlan, synthetic_deposit
from geoselect_qgis.engine.volumes import Volume

PLAN, SEEDS = DepositPlan((14, 32, 32), (25, 20), body=180), range(4)


def volumes(seed: int) -> dict[str, Volume]:
    deposit = synthetic_deposit(PLAN, seed)
    return {name: Volume(name, deposit.mesh, values) for name, values in deposit.properties.items()}


def main() -> None:
    rows = []
    for seed in SEEDS:
        truth, random = volumes(seed), generator(seed, "readings")
        wanted, ground = truth["susceptibility"], topography_of(truth["susceptibility"])
        readings = magnetic_readings(wanted, 40, 40, random)
        dc, ip = electrical_readings(truth["resistivity"], truth["chargeability"], 100, 100, random)
        guides = {
            "no guide": None,
            "inverted chargeability": invert_voltages(dc, ip, False, ground, ElectricalSettings(), SILENT)[1].volume,
            "true chargeability": truth["chargeability"],
            "another deposit's chargeability": volumes(seed + 100)["chargeability"],
        }
        for guide in guides.values():
            result = invert_readings(readings, FIELD, ground, guide, MagneticSettings(Meshing(cell_size=40)), SILENT)
            pair = np.array([result.volume.onto(wanted.mesh).values.ravel(), wanted.values.ravel()])
            pair = pair[:, ~np.isnan(pair).any(0)]
            rows.append((np.sqrt(np.mean(np.diff(pair, axis=0) ** 2)), np.corrcoef(pair)[0, 1], result.misfit))
    for name, each in zip(guides, np.reshape(rows, (len(SEEDS), len(guides), -1)).swapaxes(0, 1), strict=True):
        error, correlation, misfit = each.T
        print(f"With {name}: RMS error {error.mean():.4f} SI {error.round(4)}")
        print(f"  correlation {correlation.mean():.2f} {correlation.round(2)}, misfits {misfit.round(2)}")


if __name__ == "__main__":
    main()
