"""HOLDOUT_SCORE between drillholes, where the grade is a smooth field that has nothing to do with the volumes."""

import numpy as np

from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.drillholes.composites import composite
from geoselect_qgis.drillholes.spectral.features import fit_features
from geoselect_qgis.drillholes.spectral.holdout import search_features
from geoselect_qgis.drillholes.spectral.procedure import SpectralSettings
from geoselect_qgis.drillholes.spectral.wavelets import Wavelets
from geoselect_qgis.synthetic.deposits import DepositPlan, synthetic_deposit

for seed in range(2):
    deposit = synthetic_deposit(DepositPlan((16, 64, 72), holes=24, related=False), seed)
    values = np.stack(list(deposit.properties.values()), 1).astype(np.float32)
    source = fit_features(deposit.mesh, "", list(deposit.properties), values, Wavelets(), None, seed, SILENT)
    known = composite(
        deposit.mesh, deposit.places, deposit.holes, deposit.assays[:, None], np.ones(len(deposit.holes)), {}
    )
    honest, leaky = (
        search_features(source, known, "grade", SpectralSettings(split=split), seed, "", None, SILENT).findings
        for split in ("holes", "random")
    )
    print(f"Seed {seed}: {honest.score} on unseen holes, and {leaky.score.value:.2f} by a random split", flush=True)
