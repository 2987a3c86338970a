"""Volumes from and to other programs' files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import numpy as np

from ..engine import SILENT, InputError, Progress
from ..engine.evidence.assays import Negatives
from ..engine.volumes.air import above_ground, marked_air
from ..engine.volumes.meshes import OHM_METRES, SIEMENS, Volume, shared_mesh
from ..files.rasters.grid import same_crs
from ..files.rasters.raster import RasterLike, require_geotiff
from ..files.staging import FilePath, staged
from ..files.suffixes import TABLE_SUFFIXES
from ..files.surveys.topography import read_topography
from ..files.tables.headings import Placing, unit_in
from ..files.tables.roles import Role, role_by_heading
from ..files.volumes.block_tables import read_block_table, write_block_table
from ..files.volumes.geoh5 import read_geoh5, write_geoh5
from ..files.volumes.geotiff import flat_crs, read_volume, write_volume
from ..files.volumes.ubc import read_ubc, write_ubc
from ..files.volumes.ubc_sections import is_2d_mesh
from ..files.volumes.vtk import write_vtk
from .line_models import line_model
from .survey_lines import Ends

UBC_SUFFIXES = (".mod", ".sus", ".den", ".con", ".res", ".chg", ".msh")
UBC_UNITS = {".con": SIEMENS, ".res": OHM_METRES}
MOST_SIEMENS = 3  # sea water's, which a model's median does not reach
WRITERS = {".geoh5": write_geoh5, ".csv": write_block_table, ".xyz": write_block_table}
WRITERS |= {".vtk": write_vtk, ".vtr": write_vtk}


def import_volume(
    model: FilePath,
    output: FilePath,
    *,
    mesh: FilePath | None = None,
    topography: FilePath | None = None,
    crs: str = "",
    field: str = "",
    air_value: float | None = None,
    like: RasterLike | None = None,
    ends: Ends | None = None,
    meanings: Mapping[str, str] | None = None,
    negatives: Negatives = None,
    progress: Progress = SILENT,
) -> None:
    """Write another program's model as a volume: a GeoTIFF with a band for each level, top first.

    The mesh's regular core is kept, and its padding on the sides is left out.

    Parameters
    ----------
    model : path
        A UBC 2D or 3D model, a geoh5 file, or a table of blocks with X, Y and Z. Values keep their unit.
    output : path
        The GeoTIFF to write.
    mesh : path, optional
        The UBC mesh. By default, the .msh file of the model's name.
    topography : path, optional
        A UBC topography file, an elevation raster, or points. Cells above it are air.
    crs : str
        Assigned to the volume. Without one, it is on a local grid.
    field : str
        The property, in a geoh5 file or table that holds several.
    air_value : float, optional
        The value that marks air. By default, a usual one such as -100 or 1e-8.
    like : raster, optional
        A volume whose mesh is copied.
    ends : mapping of str to four floats, or lines, optional
        Of a UBC 2D model: the x and y of its line's lowest station and of its highest, under any name.
    meanings : mapping of str to str, optional
        What a table's columns are, by heading, as in the parameter COLUMNS.
    negatives : bool or "missing", optional
        Whether -2 in a table means "below 2", is a reading, or stands for no result. By default, the others decide.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    None
        The result is in `output`.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> workflows.import_volume("susceptibility.mod", "imported.tif", crs="EPSG:32610")
    """
    stage = progress.stages(read=6, write=4)
    require_geotiff(output)
    reference = None if like is None else read_volume(like)
    crs = flat_crs(crs, Path(model).name) or (reference.crs if reference else "")
    with staged(output, inputs=[model, mesh, topography, like, ends]) as (path,):
        is_table = mesh is None and Path(model).suffix.lower() in (*TABLE_SUFFIXES, ".dat")
        if is_table:
            placing = Placing(metric=True, meanings=meanings or {})
            volume = read_block_table(Path(model), field, crs, placing, negatives, stage["read"])
        elif (own := Path(mesh or Path(model).with_suffix(".msh"))).is_file() and is_2d_mesh(own):
            volume = line_model(Path(model), own, topography, ends, crs, progress)
            crs, topography = volume.crs, None
        else:
            volume = _read(Path(model), mesh, field)
        volume = replace(volume, crs=crs)
        # A table leaves air out, unless it is a geophysical model's. A grade of zero is rock in any file.
        role = role_by_heading(field or volume.name, unit_in(field or volume.name))
        zero_is_rock = role is Role.CONCENTRATION or (is_table and role is not Role.READING)
        stage["read"].update(1)
        volume = _without_air(volume, topography, air_value, zero_is_rock, progress)
        if reference:
            require_same_crs([reference, volume])
        target = reference.mesh if reference else volume.mesh.regular()
        if not target.matches(volume.mesh):
            progress.info(f"The file has {volume.mesh.describe()}. A raster needs even cells, and padding is left out.")
        volume = volume.onto(target)
        if np.isnan(volume.values).all():
            raise InputError(f"No cell of '{Path(model).name}' is rock, so check its elevations and any topography.")
        progress.info(
            f"The volume has {target.describe()}. {np.isnan(volume.values).mean():.0%} is air, and the values run from "
            f"{np.nanmin(volume.values):g} to {np.nanmax(volume.values):g}."
        )
        write_volume(path, replace(volume, unit=UBC_UNITS.get(Path(model).suffix.lower(), "")))


def require_same_crs(volumes: list[Volume]) -> str:
    """The CRS that they share. One that has none is taken to be in the others'."""
    placed = [volume for volume in volumes if volume.crs]
    for volume in placed[1:]:
        if not same_crs(volume.crs, placed[0].crs):
            raise InputError(
                f"'{volume.name}' and '{placed[0].name}' are in different CRSs, so warp one to the other's."
            )
    return placed[0].crs if placed else ""


def _read(model: Path, mesh: FilePath | None, field: str) -> Volume:
    suffix = model.suffix.lower()
    if suffix == ".geoh5":
        return read_geoh5(model, field)
    if suffix == ".msh":
        raise InputError(f"'{model.name}' is a mesh, so give it as MESH, and the file of values as MODEL.")
    if mesh is None and not model.with_suffix(".msh").is_file():
        raise InputError(f"The UBC model '{model.name}' needs its MESH.")
    return read_ubc(model, Path(mesh or model.with_suffix(".msh")))


def _without_air(
    volume: Volume, topography: FilePath | None, air_value: float | None, zero_is_rock: bool, progress: Progress
) -> Volume:
    air, markers = marked_air(volume.values, zero_is_rock)
    if air_value is not None:
        air = ~np.isfinite(volume.values) | np.isclose(volume.values, air_value, 1e-6, 0)
        markers = [air_value]
    if markers:
        progress.info(f"Cells that hold {' or '.join(f'{marker:g}' for marker in markers)} are air.")
    if topography is not None:
        corners = np.column_stack([volume.mesh.x[[0, -1]], volume.mesh.y[[0, -1]]])
        air |= above_ground(volume.mesh, read_topography(topography, volume.crs, corners))
    elif not (air.any() or zero_is_rock) and (volume.values[0] == 0).any():
        progress.warn("Zeros lie in the rock as well as at the top, so all are kept. Give TOPOGRAPHY to mark the air.")
    return replace(volume, values=np.where(air, np.float32("nan"), volume.values))


def _in_the_unit_of(suffix: str, volume: Volume, progress: Progress) -> Volume:
    """UBC's programs take a .con file for conductivity and a .res file for resistivity."""
    wanted = UBC_UNITS.get(suffix)
    if not wanted or volume.classes or not np.nanmin(volume.values) > 0:
        return volume
    unit = volume.unit or (OHM_METRES if np.nanmedian(volume.values) > MOST_SIEMENS else SIEMENS)
    if unit == wanted:
        return volume
    progress.info(f"'{volume.name}' is in {unit}, and is written in {wanted}.")
    return replace(volume, values=1 / volume.values)


def _for_one_file(volumes: list[Volume], progress: Progress) -> list[Volume]:
    """On the first one's mesh, and each with a name of its own."""
    require_same_crs(volumes)
    mesh = volumes[0].mesh
    taken = {"x", "y", "z", "dx", "dy", "dz"} if len(volumes) > 1 else set()
    ready = []
    for volume in volumes:
        if not mesh.matches(volume.mesh):
            shared_mesh([volumes[0], volume])  # refuses one that lies elsewhere
            progress.warn(f"'{volume.name}' is resampled onto the mesh of '{volumes[0].name}'.")
        names = chain([volume.name], (f"{volume.name}_{number}" for number in count(2)))
        name = next(each for each in names if each.casefold() not in taken)
        taken.add(name.casefold())
        ready.append(replace(volume.onto(mesh), name=name))
    return ready


def export_volume(
    source: RasterLike, output: FilePath, progress: Progress = SILENT, *, others: Sequence[RasterLike] = ()
) -> Path | None:
    """Write a volume for another program.

    geoh5 and tables keep the names of rock types. UBC and VTK keep only their codes.

    Parameters
    ----------
    source : raster
        A volume, as from `import_volume`, an inversion or a prediction.
    output : path
        Its suffix chooses the format: .mod or the like for UBC, .geoh5, .csv, .xyz, .vtk or .vtr.
    progress : Progress
        Takes the log and the share done, and can cancel.
    others : sequence of raster
        Further volumes for the same file, each under its own name, on the mesh of `source`. UBC holds only one.

    Returns
    -------
    Path or None
        For UBC, the mesh that was written beside the model.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> workflows.export_volume("susceptibility.tif", "exported.mod").name
    'exported.msh'
    """
    stage = progress.stages(read=2, write=8)
    output = Path(output)
    suffix = output.suffix.lower()
    if suffix not in (*UBC_SUFFIXES, *WRITERS):
        raise InputError(f"'{output.name}' must end in one of {', '.join([*UBC_SUFFIXES, *WRITERS])}.")
    volume = read_volume(source)
    stage["read"].update(1)
    if suffix in WRITERS:
        volumes = _for_one_file([volume, *map(read_volume, others)], progress)
        with staged(output, inputs=[source, *others]) as (path,):
            WRITERS[suffix](path, *volumes)
        return None
    if others:
        raise InputError("A UBC file holds one volume, so export several as .geoh5, .csv or .vtr.")
    model = output.with_suffix(".mod") if suffix == ".msh" else output
    mesh = output.with_suffix(".msh")
    with staged(model, mesh, inputs=[source]) as (model_path, mesh_path):
        air = write_ubc(model_path, mesh_path, _in_the_unit_of(suffix, volume, progress))
        # Models often share one mesh file, and another mesh in its place would spoil the others.
        sharing = [each for each in map(mesh.with_suffix, UBC_SUFFIXES[:-1]) if each != model and each.exists()]
        if sharing and mesh.exists() and mesh.read_bytes() != mesh_path.read_bytes():
            raise InputError(
                f"'{mesh.name}' is the mesh of '{sharing[0].name}', so choose another name for this model."
            )
    progress.info(f"Wrote the model '{model.name}', with {air:g} for air, and its mesh '{mesh.name}'.")
    if volume.classes:
        progress.info("UBC keeps codes alone: " + ", ".join(f"{code} {name}" for code, name in volume.classes.items()))
    return mesh
