"""Magnetic and DC/IP readings as volumes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..engine import SILENT, InputError, Progress
from ..engine.inversion.dcip import ElectricalSettings, invert_voltages, of_one_kind
from ..engine.inversion.magnetics import MagneticSettings, invert_readings
from ..engine.inversion.meshes import Meshing
from ..engine.inversion.results import Inverted
from ..engine.inversion.surveys import InducingField
from ..engine.volumes.meshes import Volume
from ..files.rasters.grid import metres_in
from ..files.rasters.raster import RasterLike, require_geotiff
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
    """Where an inversion takes place.

    Parameters
    ----------
    mesh : path, optional
        A UBC mesh, in metres. By default one is designed.
    topography : path, optional
        A UBC topography file, an elevation raster, or points with X, Y and Z, in metres.
    crs : str
        The output's, and that of readings which have none. It must be projected.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> setting = workflows.Setting(topography="topography.xyz", crs="EPSG:32610")
    """

    mesh: FilePath | None = None
    topography: FilePath | None = None
    crs: str = ""

    def meshing(self, meshing: Meshing, crs: str) -> Meshing:
        """With this mesh, and its cell size in the unit of `crs`."""
        meshing = replace(meshing, cell_size=meshing.cell_size and meshing.cell_size / metres_in(crs))
        return replace(meshing, mesh=read_mesh(Path(self.mesh))) if self.mesh else meshing


def invert_magnetics(
    observations: Observations,
    output: FilePath,
    setting: Setting = Setting(),
    settings: MagneticSettings = MagneticSettings(),
    *,
    inducing: Mapping[str, float] | None = None,
    field: str = "",
    error_field: str = "",
    meanings: Mapping[str, str] | None = None,
    guide: RasterLike | None = None,
    sensitivity: FilePath | None = None,
    report: FilePath | None = None,
    provenance: Provenance = Provenance(),
    progress: Progress = SILENT,
) -> Inverted:
    """Turn total-field anomalies into a volume of susceptibility, in SI.

    The model is smooth and never negative, and all magnetization is taken to be induced, so remanence misleads it.

    Parameters
    ----------
    observations : path, Features or RasterSource
        A UBC observation file, points or a grid, in nT.
    output : path
        The GeoTIFF volume to write.
    setting : Setting
        The mesh, the topography and the CRS.
    settings : MagneticSettings
        The cell size and memory, the errors, the trend to remove, a grid's height in metres, and the most iterations.
    inducing : mapping of str to float, optional
        Any of "inclination" and "declination" in degrees and "strength" in nT, in place of a UBC file's own. Other
        readings need all three.
    field : str
        The column of anomalies, for points. By default, a usual name.
    error_field : str
        The column of their standard deviations, in nT. By default, a usual name.
    meanings : mapping of str to str, optional
        What a table's columns are, by heading, as in the parameter COLUMNS.
    guide : raster, optional
        A volume on any mesh, at whose edges the result may change sharply.
    sensitivity : path, optional
        A volume to write, of how well the readings see each cell, as a share of the best.
    report : path, optional
        An HTML file to write.
    provenance : Provenance
        The settings and command that the report quotes.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    Inverted
        The `volume`, its `misfit` as chi-squared for each reading, and whether that `reached` about one.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> quick = workflows.MagneticSettings(workflows.Meshing(cell_size=50), iterations=2)
    >>> result = workflows.invert_magnetics("magnetics.obs", "inverted.tif", settings=quick)
    >>> result.misfit < result.history[0]
    True
    """
    stage = progress.stages(invert=97, write=3)
    require_geotiff(*filter(None, (output, sensitivity)))
    survey, stated, crs = read_anomalies(observations, setting.crs, field, error_field, meanings or {}, progress)
    if stated is None and len(inducing or {}) < 3:
        raise InputError(f"'{survey.name}' gives no inducing field, so set INCLINATION, DECLINATION and STRENGTH.")
    given = dict(inducing or {})
    earth = replace(stated, **given) if stated else InducingField(**given)  # type: ignore[arg-type]
    structure = None if guide is None else read_volume(guide)
    if structure:
        crs = require_same_crs([structure, replace(structure, name=survey.name, crs=crs)])
    topography = read_topography(setting.topography, crs, survey.places) if setting.topography else None
    inputs = [observations, guide, setting.mesh, setting.topography]
    with staged_where_given(output, sensitivity, report, inputs=inputs) as paths:
        height = settings.height and settings.height / metres_in(crs)
        settings = replace(settings, meshing=setting.meshing(settings.meshing, crs), height=height)
        result = invert_readings(survey, earth, topography, structure, settings, stage["invert"])
        volumes = {output: result.volume, sensitivity: result.sensitivity}
        _deliver([result], volumes, report, paths, crs, provenance, stage["write"])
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
    """Turn DC readings into a volume of resistivity, and IP readings into one of chargeability.

    IP is solved as a linear problem on the resistivity, which holds while chargeabilities are small.

    Parameters
    ----------
    dc : path
        A UBC file of volts per ampere.
    resistivity : path
        The GeoTIFF volume to write, in ohm-metres.
    setting : Setting
        The mesh, the topography and the CRS.
    settings : ElectricalSettings
        The cell size and memory, the errors of each survey, and the most iterations.
    ip : path, optional
        A UBC file from the same electrodes.
    chargeability : path, optional
        The GeoTIFF volume to write, in the unit of the IP readings. Give it together with `ip`.
    sensitivity : path, optional
        A volume to write, of how well the readings see each cell, as a share of the best.
    report : path, optional
        An HTML file to write.
    provenance : Provenance
        The settings and command that the report quotes.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    list of Inverted
        For DC, and for IP if it is given: the `volume`, its `misfit`, and whether that `reached` about one.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> quick = workflows.ElectricalSettings(workflows.Meshing(cell_size=50), iterations=1)
    >>> dc, ip = workflows.invert_dc_ip("dc.obs", "rho.tif", settings=quick, ip="ip.obs", chargeability="eta.tif")
    >>> dc.misfit < dc.history[0]
    True
    """
    stage = progress.stages(invert=98, write=2)
    require_geotiff(*filter(None, (resistivity, chargeability, sensitivity)))
    if bool(ip) != bool(chargeability):
        raise InputError("IP readings and an output for their chargeability go together, so give both or neither.")
    voltages, _ = read_electrical(Path(dc), progress)
    crs = flat_crs(setting.crs, Path(dc).name)
    charges, secondary = of_one_kind(*read_electrical(Path(ip), progress), voltages, progress) if ip else (None, False)
    if charges and np.array_equal(charges.values, voltages.values):
        raise InputError(f"'{charges.name}' holds the DC readings again, and not IP readings.")
    topography = read_topography(setting.topography, crs, voltages.places[:, 2]) if setting.topography else None
    inputs = [dc, ip, setting.mesh, setting.topography]
    with staged_where_given(resistivity, chargeability, sensitivity, report, inputs=inputs) as paths:
        settings = replace(settings, meshing=setting.meshing(settings.meshing, crs))
        results = invert_voltages(voltages, charges, secondary, topography, settings, stage["invert"], metres_in(crs))
        volumes = {
            resistivity: results[0].volume,
            chargeability: results[-1].volume,
            sensitivity: results[0].sensitivity,
        }
        _deliver(results, volumes, report, paths, crs, provenance, stage["write"])
    return results


def _deliver(
    results: Sequence[Inverted],
    volumes: Mapping[FilePath | None, Volume],
    report: FilePath | None,
    paths: Mapping[FilePath, Path],
    crs: str,
    provenance: Provenance,
    progress: Progress,
) -> None:
    for result in results:
        (progress.info if result.reached else progress.warn)(result.in_words())
    for output, volume in volumes.items():
        if output:
            write_volume(paths[output], replace(volume, crs=crs))
    if report:
        from ..report.inversion import write_inversion_report

        write_inversion_report(paths[report], results, provenance)
