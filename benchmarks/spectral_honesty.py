"""HOLDOUT_SCORE between drillholes, where the grade is a smooth field that has nothing to do with the volumes."""

import numpy as np

from geoselect_qgis.engine.progress import SILENT
from geoselect_qgis.engine.synthetic.deposits import DepositPlan, synthetic_deposit
from geoselect_qgis.engine.volumes.estimation.composites import composite
from geoselect_qgis.engine.volumes.estimation.holdout import search_features
from geoselect_qgis.engine.volumes.estimation.procedure import SpectralSettings
from geoselect_qgis.engine.volumes.spectral.features import learn_features
from geoselect_qgis.engine.volumes.spectral.wavelets import Wavelets

for seed in range(2):
    deposit = synthetic_deposit(DepositPlan((16, 64, 72), holes=24, related=False), seed)
    values = np.stack(list(deposit.properties.values()), 1).astype(np.float32)
    source = learn_features(deposit.mesh, "", list(deposit.properties), values, Wavelets(), None, seed, SILENT)
    known = composite(
        deposit.mesh, deposit.places, deposit.holes, deposit.assays[:, None], np.ones(len(deposit.holes)), {}
    )
    honest, leaky = (
        search_features(source, known, "grade", SpectralSettings(split=split), seed, "", None, SILENT).findings
        for split in ("holes", "random")
    )
    print(f"Seed {seed}: {honest.score} on unseen holes, and {leaky.score.value:.2f} by a random split", flush=True)
