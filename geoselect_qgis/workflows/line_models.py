"""A UBC 2D model as a volume along its line."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..engine import Progress
from ..engine.inversion.lines import Trace, ribbon
from ..engine.volumes.air import ground_at, marked_air
from ..engine.volumes.meshes import Mesh, Volume, middles
from ..files.rasters.grid import metres_in
from ..files.staging import FilePath
from ..files.surveys.topography import read_profile, read_topography
from ..files.volumes.geotiff import flat_crs
from ..files.volumes.ubc_sections import read_2d_model
from .survey_lines import Ends, ends_by_name, trace_of

AIR_CONDUCTIVITY = 1e-5  # of the median. UBC gives air 1e-8 of the rock's under it, which is no fixed marker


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
