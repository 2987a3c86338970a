"""What the inversions share: where they take place, their reference, and what they write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..engine import InputError, Progress
from ..engine.inversion.controls import Reference
from ..engine.inversion.meshes import Meshing
from ..engine.inversion.results import Inverted
from ..engine.volumes.meshes import Mesh, Volume
from ..files.rasters.grid import metres_in
from ..files.rasters.raster import RasterLike
from ..files.staging import FilePath
from ..files.volumes.geotiff import read_volume, write_volume
from ..files.volumes.ubc import read_mesh
from ..files.volumes.ubc_sections import is_2d_mesh, read_2d_mesh
from ..report.provenance import Provenance
from .volumes import require_same_crs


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
        """With this mesh, and its cell size in the unit of `crs`."""
        metres = metres_in(crs)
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
    """As `read_beside`, where a number will do too."""
    if source is None or isinstance(source, int | float):
        return source, crs
    return read_beside(source, crs, name)


def read_beside(source: RasterLike, crs: str, name: str) -> tuple[Volume, str]:
    """A volume, and the CRS that it shares with the survey `name`."""
    volume = read_volume(source)
    return volume, require_same_crs([volume, replace(volume, name=name, crs=crs)])


def delivered(
    results: Sequence[Inverted],
    outputs: Sequence[FilePath | None],
    sensitivity: FilePath | None,
    report: FilePath | None,
    paths: Mapping[FilePath, Path],
    crs: str,
    provenance: Provenance,
    progress: Progress,
) -> list[Inverted]:
    """Tells how they fitted, writes an output for each to its staged path, and returns them with their CRS."""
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
        from ..report.inversion import write_inversion_report

        write_inversion_report(paths[report], results, provenance)
    return results
