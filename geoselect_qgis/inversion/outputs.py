"""What every inversion from files to files shares: its mesh and topography, its reference model, and its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.progress import Progress
from ..files.features import Features
from ..files.grid import metres_per_unit
from ..files.rasters import RasterLike
from ..files.staging import FilePath
from ..files.vectors import point_z
from ..report.text import Provenance
from ..volumes.exchange import require_same_crs
from ..volumes.geotiff import read_volume, write_volume
from ..volumes.mesh import Mesh, Volume
from ..volumes.ubc import is_2d_mesh, read_2d_mesh, read_mesh
from .anomaly_files import INDUCING
from .electrical_files import electrode_columns
from .meshes import Meshing
from .regularisation import Reference
from .results import Inverted
from .surveys import SECONDARY, geometric_factors, match_arrays, pseudo_depths


@dataclass(frozen=True)
class Setting:
    """Where an inversion takes place.

    Parameters
    ----------
    mesh : path, optional
        A UBC mesh, or for a line a 2D one. By default one is designed.
    topography : path, optional
        A UBC topography file, an elevation raster, geoh5, or points with X, Y and Z. For a line, also its profile.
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

    def meshing(self, meshing: Meshing, crs: str, on_a_line: bool = False) -> Meshing:
        """Return `meshing` with this setting's mesh, and its cell size turned from metres to the units of `crs`."""
        metres = metres_per_unit(crs)
        meshing = replace(meshing, cell_size=meshing.cell_size and meshing.cell_size / metres)
        if not self.mesh:
            return meshing
        path = Path(self.mesh)
        if not is_2d_mesh(path):
            return replace(meshing, mesh=read_mesh(path))
        if not on_a_line:
            raise InputError(f"'{path.name}' is a 2D mesh, which suits only one straight line of DC readings.")
        mesh = read_2d_mesh(path)
        return replace(meshing, mesh=Mesh(mesh.z / metres, mesh.y, mesh.x / metres))


def read_reference(source: float | RasterLike | None, crs: str, name: str) -> tuple[Reference, str]:
    """Read a reference model: a number, a volume or None. Also returns the CRS, as `read_in_survey_crs` does."""
    if source is None or isinstance(source, int | float):
        return source, crs
    return read_in_survey_crs(source, crs, name)


def read_in_survey_crs(source: RasterLike, crs: str, name: str) -> tuple[Volume, str]:
    """Read a volume, and return it with the CRS that it shares with the survey `name`. Two that differ are refused."""
    volume = read_volume(source)
    return volume, require_same_crs([volume, replace(volume, name=name, crs=crs)])


def write_outputs(
    results: Sequence[Inverted],
    outputs: Sequence[FilePath | None],
    sensitivity: FilePath | None,
    report: FilePath | None,
    paths: Mapping[FilePath, Path],
    crs: str,
    provenance: Provenance,
    progress: Progress,
) -> list[Inverted]:
    """Log how each result fitted, write the volumes and the report, and return the results with their CRS.

    `outputs` has a file for each result, and `paths` maps every output to the staged path that is written.
    """
    results = [replace(each, volume=replace(each.volume, crs=crs)) for each in results]
    for result in results:
        if wild := result.wild_in_words():
            progress.warn(wild)
        (progress.info if result.reached else progress.warn)(result.in_words())
    volumes: list[Volume] = [replace(results[0].sensitivity, crs=crs), *(each.volume for each in results)]
    for output, volume in zip([sensitivity, *outputs], volumes, strict=False):
        if output:
            write_volume(paths[output], volume)
    if report:
        from .report import write_inversion_report

        write_inversion_report(paths[report], results, provenance)
    return results


def predicted_points(results: Inverted | Sequence[Inverted]) -> Features:
    """List an inversion's readings beside what its model predicts, as points with Z.

    They can be filtered, and given back as the readings of another run.

    Parameters
    ----------
    results : Inverted or sequence of Inverted
        What `invert_gravity`, `invert_magnetics` or `invert_dc_ip` returned.

    Returns
    -------
    Features
        With `observed`, `predicted`, `error`, their difference in errors as `misfit`, and 1 in `wild` for a reading
        that was left out. Those of IP start with `ip`, and DC readings lie at their arrays' depths of investigation.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> quick = workflows.MagneticSettings(workflows.Meshing(cell_size=50), iterations=2)
    >>> points = workflows.predicted_points(workflows.invert_magnetics("magnetics.obs", "again.tif", settings=quick))
    >>> list(points.columns)[:4]
    ['observed', 'predicted', 'error', 'misfit']
    """
    first, *others = [results] if isinstance(results, Inverted) else results
    places = first.survey.places
    columns = _fit_columns(first, ("observed", "predicted", "error", "misfit", "wild"))
    if places.ndim == 2:
        columns["clearance"] = places[:, 2] - first.ground
        for name in INDUCING if first.inducing else ():
            columns[name] = np.full(len(places), float(getattr(first.inducing, name)))
        return _features(places, columns, first.volume.crs)
    ground = first.ground
    factors = geometric_factors(places, metres_per_unit(first.volume.crs))
    columns |= {"rho": columns["observed"] * factors, "rho_pred": columns["predicted"] * factors}
    for ip in others:
        rows, signs = match_arrays(ip.survey.places, places)
        # A repeated reading, or one that DC lacks, gets a row of its own.
        alone = (rows < 0) | ~np.isin(np.arange(len(rows)), np.unique(rows, return_index=True)[1])
        rows[alone], signs[alone] = len(places) + np.arange(alone.sum()), 1
        places, ground = np.vstack([places, ip.survey.places[alone]]), np.r_[ground, ip.ground[alone]]
        columns = {name: np.r_[values, np.full(alone.sum(), np.nan)] for name, values in columns.items()}
        for name, values in _fit_columns(ip, ("ip", "ip_pred", "ip_error", "ip_misfit", "ip_wild")).items():
            columns[name] = np.full(len(places), np.nan)
            columns[name][rows] = values * (
                signs if ip.unit == SECONDARY and name in ("ip", "ip_pred", "ip_misfit") else 1
            )
        columns["ip_unit"] = np.full(len(places), ip.unit)
    columns |= electrode_columns(places)
    middles = places.mean(1)
    middles[:, 2] = np.minimum(middles[:, 2], ground) - pseudo_depths(places)
    return _features(middles, columns, first.volume.crs)


def _fit_columns(result: Inverted, names: Sequence[str]) -> dict[str, Floats]:
    """Return the observed, predicted, error, residual and outlier columns, under these five names."""
    survey = result.survey
    values = survey.values, result.predicted, survey.errors, result.residuals, result.fit.wild.astype(float)
    return dict(zip(names, values, strict=True))


def _features(places: Floats, columns: dict[str, Floats], crs: str) -> Features:
    """Make points at rows of (x, y, z), with NaN as NULL and the outliers' flags as integers."""
    cells = {
        name: [None if each != each else int(each) if name.endswith("wild") else each for each in values.tolist()]
        for name, values in columns.items()
    }
    return Features("predicted", [point_z(*place) for place in places.tolist()], crs, cells)
