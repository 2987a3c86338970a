"""Volumes from and to other programs' files.

A volume as a VTK rectilinear grid, for ParaView: XML (.vtr) or legacy (.vtk). Air is NaN.
"""

import base64
import html
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import numpy as np

from ..core.errors import InputError, reported_as
from ..core.progress import SILENT, Progress
from ..files.assays import Negatives
from ..files.grid import metres_in, same_crs
from ..files.headings import Placing, Role, role_by_heading, unit_in
from ..files.rasters import RasterLike, require_geotiff
from ..files.sources import TABLE_SUFFIXES
from ..files.staging import FilePath, staged
from .block_tables import read_block_table, write_block_table
from .geoh5 import read_geoh5, write_geoh5
from .geotiff import flat_crs, read_volume, write_volume
from .line_ends import Ends, ends_by_name, trace_of
from .lines import Trace, ribbon
from .mesh import (
    OHM_METRES,
    SIEMENS,
    Mesh,
    Volume,
    above_ground,
    ground_at,
    marked_air,
    middles,
    shared_mesh,
    to_cell_order,
)
from .topography import read_profile, read_topography
from .ubc import is_2d_mesh, read_2d_model, read_ubc, write_ubc

AIR_CONDUCTIVITY = 1e-5  # of the median. UBC gives air 1e-8 of the rock's under it, which is no fixed marker

UBC_SUFFIXES = (".mod", ".sus", ".den", ".con", ".res", ".chg", ".msh")
UBC_UNITS = {".con": SIEMENS, ".res": OHM_METRES}
MOST_SIEMENS = 3  # sea water's, which a model's median does not reach
WRITERS = {".geoh5": write_geoh5, ".csv": write_block_table, ".xyz": write_block_table}


def write_vtk(path: Path, *volumes: Volume) -> None:
    mesh = volumes[0].mesh
    axes = {"X": mesh.x, "Y": mesh.y[::-1], "Z": mesh.z[::-1]}
    encode = _xml if path.suffix.lower() == ".vtr" else _legacy
    with reported_as(f"'{path.name}' cannot be written"):
        path.write_bytes(encode(axes, {volume.name: to_cell_order(volume.values) for volume in volumes}))


def _xml(axes: dict[str, np.ndarray], properties: dict[str, np.ndarray]) -> bytes:
    def array(title: str, numbers: np.ndarray, size: int) -> str:
        raw = numbers.astype(f"<f{size}").tobytes()
        text = base64.b64encode(struct.pack("<I", len(raw)) + raw).decode()
        return f'<DataArray type="Float{8 * size}" Name="{html.escape(title)}" format="binary">{text}</DataArray>\n'

    extent = " ".join(f"0 {len(edges) - 1}" for edges in axes.values())
    cell_data = "".join(array(name, values, 4) for name, values in properties.items())
    return (
        '<?xml version="1.0"?>\n<VTKFile type="RectilinearGrid" version="0.1" byte_order="LittleEndian">\n'
        f'<RectilinearGrid WholeExtent="{extent}">\n<Piece Extent="{extent}">\n'
        f'<CellData Scalars="{html.escape(next(iter(properties)))}">\n{cell_data}</CellData>\n'
        f"<Coordinates>\n{''.join(array(axis, edges, 8) for axis, edges in axes.items())}</Coordinates>\n"
        "</Piece>\n</RectilinearGrid>\n</VTKFile>\n"
    ).encode()


def _legacy(axes: dict[str, np.ndarray], properties: dict[str, np.ndarray]) -> bytes:
    sizes = " ".join(str(len(edges)) for edges in axes.values())
    parts = [f"# vtk DataFile Version 3.0\nGeoSelect\nBINARY\nDATASET RECTILINEAR_GRID\nDIMENSIONS {sizes}".encode()]
    for axis, edges in axes.items():
        parts += [f"{axis}_COORDINATES {len(edges)} double".encode(), edges.astype(">f8").tobytes()]
    parts.append(f"CELL_DATA {len(next(iter(properties.values())))}".encode())
    for name, values in properties.items():
        word = re.sub(r"\W", "_", name)
        parts += [f"SCALARS {word} float 1\nLOOKUP_TABLE default".encode(), values.astype(">f4").tobytes()]
    return b"\n".join([*parts, b""])


def line_model(
    model: Path, mesh_path: Path, topography: FilePath | None, ends: Ends | None, crs: str, progress: Progress
) -> Volume:
    """Without `ends` it has no CRS, and its x is the station. The top of its mesh is that of the `topography`."""
    section = read_2d_model(model, mesh_path)
    values = section.values
    is_faint = (values > 0) & (values < AIR_CONDUCTIVITY * np.median(values)) & (values.min() > 0)
    air = marked_air(values)[0] | np.logical_and.accumulate(is_faint, 0)
    named, crs = ends_by_name(ends, crs, progress)
    crs = flat_crs(crs, model.name) if named else ""
    metres = metres_in(crs)
    mesh = Mesh(section.mesh.z / metres, section.mesh.y, section.mesh.x / metres)
    core = mesh.regular()
    trace = trace_of(model.name, core.x, named, True, progress) if named else Trace()
    top = 0.0
    if topography is not None:
        if profile := read_profile(topography):
            ground, top = np.interp(middles(mesh.x), *profile[0].T / metres), profile[1] / metres
        else:
            ground = ground_at(read_topography(topography, crs, trace.at(core.x)), trace.at(middles(mesh.x)))
            top = ground[(middles(mesh.x) > core.x[0]) & (middles(mesh.x) < core.x[-1])].max()
        air |= top + middles(mesh.z)[:, None, None] > ground
    section = Volume(section.name, replace(mesh, z=mesh.z + top), np.where(air, np.float32("nan"), values), crs)
    return ribbon(section.onto(replace(core, z=core.z + top)), trace, 2 * core.cell_size[1])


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
