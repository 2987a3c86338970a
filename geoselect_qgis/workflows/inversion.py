"""Magnetic and DC/IP readings as volumes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..engine.errors import InputError
from ..engine.inversion.dcip import ElectricalSettings, invert_voltages
from ..engine.inversion.magnetics import MagneticSettings, invert_readings
from ..engine.inversion.meshes import Meshing
from ..engine.inversion.results import Inverted
from ..engine.inversion.surveys import InducingField
from ..engine.progress import SILENT, Progress
from ..engine.volumes.meshes import Volume
from ..files.rasters.raster import RasterLike, RasterSource, require_geotiff
from ..files.staging import FilePath, staged_where_given
from ..files.surveys.anomalies import Observations, read_anomalies
from ..files.surveys.observations import read_electrical
from ..files.surveys.topography import read_topography
from ..files.volumes.geotiff import flat_crs, read_volume, write_volume
from ..files.volumes.ubc import read_mesh
from ..report.provenance import Provenance
from .volumes import require_same_crs


@dataclass(frozen=True)
class Setting:
    """Where an inversion takes place."""

    mesh: FilePath | None = None  # a UBC mesh; by default one is designed
    topography: FilePath | None = None
    crs: str = ""  # the output's, and that of readings which have none

    def meshing(self, meshing: Meshing) -> Meshing:
        return replace(meshing, mesh=read_mesh(Path(self.mesh))) if self.mesh else meshing

    def files(self) -> list[FilePath]:
        return [path for path in (self.mesh, self.topography) if path]


def invert_magnetics(
    observations: Observations,
    output: FilePath,
    setting: Setting = Setting(),
    settings: MagneticSettings = MagneticSettings(),
    *,
    inducing: Mapping[str, float] | None = None,
    field: str = "",
    error_field: str = "",
    guide: RasterLike | None = None,
    sensitivity: FilePath | None = None,
    report: FilePath | None = None,
    provenance: Provenance = Provenance(),
    progress: Progress = SILENT,
) -> Inverted:
    """`inducing` gives any of inclination, declination and strength, in place of a UBC file's own."""
    require_geotiff(*filter(None, (output, sensitivity)))
    survey, stated, crs = read_anomalies(observations, setting.crs, field, error_field, progress)
    if stated is None and len(inducing or {}) < 3:
        raise InputError(f"'{survey.name}' gives no inducing field, so set INCLINATION, DECLINATION and STRENGTH.")
    given = dict(inducing or {})
    earth = replace(stated, **given) if stated else InducingField(**given)  # type: ignore[arg-type]
    structure = None if guide is None else read_volume(guide)
    if structure:
        crs = require_same_crs([structure, replace(structure, name=survey.name, crs=crs)])
    topography = read_topography(setting.topography, crs, survey.places) if setting.topography else None
    rasters = [each for each in (guide, observations) if isinstance(each, RasterSource | str | Path)]
    inputs = [*setting.files(), *(RasterSource.of(each).path for each in rasters)]
    with staged_where_given(output, sensitivity, report, inputs=inputs) as paths:
        settings = replace(settings, meshing=setting.meshing(settings.meshing))
        result = invert_readings(survey, earth, topography, structure, settings, progress.part(0, 0.97))
        _deliver([result], [(output, result.volume), (sensitivity, result.sensitivity)], paths, crs, progress)
        if report:
            from ..report.inversion import write_inversion_report

            write_inversion_report(paths[report], [result], provenance)
    return result


def invert_dc_ip(
    dc: FilePath,
    resistivity: FilePath,
    setting: Setting = Setting(),
    settings: ElectricalSettings = ElectricalSettings(),
    *,
    ip: FilePath | None = None,
    chargeability: FilePath | None = None,
    sensitivity: FilePath | None = None,
    report: FilePath | None = None,
    provenance: Provenance = Provenance(),
    progress: Progress = SILENT,
) -> list[Inverted]:
    """The results for DC, and for IP if it is given."""
    require_geotiff(*filter(None, (resistivity, chargeability, sensitivity)))
    if bool(ip) != bool(chargeability):
        raise InputError("IP readings and an output for their chargeability go together, so give both or neither.")
    (voltages, _), crs = read_electrical(Path(dc)), flat_crs(setting.crs, Path(dc).name)
    charges, secondary = read_electrical(Path(ip)) if ip else (None, False)
    if charges and np.array_equal(charges.values, voltages.values):
        raise InputError(f"'{charges.name}' holds the DC readings again, and not IP readings.")
    topography = read_topography(setting.topography, crs, voltages.places[:, 2]) if setting.topography else None
    inputs = [dc, *setting.files(), *([ip] if ip else [])]
    with staged_where_given(resistivity, chargeability, sensitivity, report, inputs=inputs) as paths:
        settings = replace(settings, meshing=setting.meshing(settings.meshing))
        results = invert_voltages(voltages, charges, secondary, topography, settings, progress.part(0, 0.98))
        volumes = [
            (resistivity, results[0].volume),
            (chargeability, results[-1].volume),
            (sensitivity, results[0].sensitivity),
        ]
        _deliver(results, volumes, paths, crs, progress)
        if report:
            from ..report.inversion import write_inversion_report

            write_inversion_report(paths[report], results, provenance)
    return results


def _deliver(
    results: Sequence[Inverted],
    volumes: Sequence[tuple[FilePath | None, Volume]],
    paths: Mapping[FilePath, Path],
    crs: str,
    progress: Progress,
) -> None:
    for result in results:
        (progress.info if result.reached else progress.warn)(result.in_words())
    for output, volume in volumes:
        if output:
            write_volume(paths[output], replace(volume, crs=crs))
