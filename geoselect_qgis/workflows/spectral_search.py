"""What lies between the drillholes: the search for a model, and its volumes."""

import re
from pathlib import Path

from ..engine.errors import InputError
from ..engine.execution.journal import discarding
from ..engine.execution.workers import Cluster
from ..engine.progress import SILENT, Progress
from ..engine.volumes.estimation.findings import Findings
from ..engine.volumes.estimation.holdout import search_features
from ..engine.volumes.estimation.prediction import VolumeModel, predict_cells
from ..engine.volumes.estimation.procedure import SpectralSettings
from ..engine.volumes.meshes import Volume
from ..engine.volumes.spectral.features import FeatureSet
from ..files.formats.spectral import read_feature_set, read_volume_model, write_findings, write_volume_model
from ..files.rasters.raster import require_geotiff
from ..files.staging import FilePath, staged, staged_where_given
from ..files.tables.headings import Placing
from ..files.vectors.layers import FeaturesLike, as_features
from ..files.volumes.geotiff import write_volume
from ..report.provenance import Provenance
from .composites import composites_of


def search_spectral(
    features: FilePath,
    samples: FeaturesLike,
    field: str,
    hole_field: str,
    model: FilePath,
    *,
    selection: FilePath | None = None,
    report: FilePath | None = None,
    target: str = "automatic",
    settings: SpectralSettings = SpectralSettings(),
    journal: FilePath | None = None,
    cluster: Cluster | None = None,
    seed: int = 0,
    provenance: Provenance = Provenance(),
    progress: Progress = SILENT,
) -> Findings:
    """`target` is "grade" or "classes", or is told from the field. The model is refitted on all holes once scored."""
    source = read_feature_set(features)
    composites = composites_of(as_features(samples, Placing(metric=True)), source, field, hole_field, target, progress)
    with staged_where_given(model, selection, report, inputs=[features]) as paths:
        result = search_features(
            source, composites, field, settings, seed, str(journal or ""), cluster, progress.part(0, 0.95)
        )
        *lines, verdict = result.findings.in_words()
        for line in lines:
            progress.info(line)
        (progress.info if result.findings.skilful and settings.split == "holes" else progress.warn)(verdict)
        with discarding(result.journal):
            write_volume_model(paths[model], result.model)
            if selection:
                write_findings(paths[selection], result.findings)
            if report:
                from ..report.spectral import write_spectral_report

                prediction, uncertainty = _volumes(result.model, source, False, progress.part(0.95, 1))
                write_spectral_report(paths[report], result, composites, prediction, uncertainty, provenance)
    return result.findings


def predict_volume(
    features: FilePath,
    model: FilePath,
    prediction: FilePath,
    uncertainty: FilePath,
    probabilities: FilePath | None = None,
    progress: Progress = SILENT,
) -> list[Path]:
    """`probabilities` is a folder for a volume of each rock type's. Returns the paths of those."""
    require_geotiff(prediction, uncertainty)
    source, loaded = read_feature_set(features), read_volume_model(model)
    if probabilities and not loaded.classes:
        raise InputError(f"'{Path(model).name}' predicts a grade, and only rock types have probabilities.")
    names = [re.sub(r"[^-\w]+", "_", f"{code}_{name[:60]}") + ".tif" for code, name in loaded.classes.items()]
    chances = [Path(probabilities, name) for name in names] if probabilities else []
    with staged(prediction, uncertainty, *chances, inputs=[features, model]) as paths:
        for path, volume in zip(paths, _volumes(loaded, source, bool(chances), progress), strict=True):
            write_volume(path, volume)
    return chances


def _volumes(model: VolumeModel, source: FeatureSet, probabilities: bool, progress: Progress) -> list[Volume]:
    first, *others = predict_cells(model, source, probabilities, progress)
    named = zip(["Uncertainty", *model.classes.values()], others, strict=False)
    return [
        Volume(model.field, source.mesh, first, source.crs, model.classes),
        *(Volume(name, source.mesh, values, source.crs) for name, values in named),
    ]
