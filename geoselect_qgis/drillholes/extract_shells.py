"""Extract shells: the bodies above a cut-off, ranked, with their tonnes and where to drill them.

This module reads the volumes, and measures each body. The surfaces and the grade-tonnage sums are in `shells`.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..files.features import Features
from ..files.grid import metres_per_unit
from ..files.headings import Placing
from ..files.rasters import RasterLike
from ..files.staging import FilePath, staged_optional
from ..files.vectors import FeaturesLike, as_features, point_coordinates
from ..report.text import Provenance, readable
from ..volumes.exchange import require_same_crs
from ..volumes.geotiff import read_volume
from ..volumes.mesh import Volume, ground_at, ground_of
from .samples import outside_error
from .shells import Blocks, multipolygon, ranked_bodies, surfaces_of, write_dxf, write_obj

_DEFAULT_DENSITY = 2.7  # t/m³
_DENSITY_RANGE = (0.8, 8.0)  # t/m³: from lignite to galena
_MAX_SHELLS = 200
_DISCLAIMER = (
    "This is an exploration aid. It is not a mineral resource estimate under JORC, NI 43-101 or any other code."
)
_FIELDS = (
    "rank", "volume_m3", "tonnes", "mean_grade", "max_grade", "exp_tonnes", "top_z", "bottom_z", "depth_m", "to_hole_m",
    "drill_x", "drill_y", "drill_z",
)  # fmt: skip


@dataclass(frozen=True)
class Shells:
    """The bodies above a cut-off, and the total tonnes."""

    bodies: Features  # those with the most metal first
    tonnes: float  # of all cells whose estimate reaches the cut-off
    expected_tonnes: float | None  # of all rock whose true grade does


def extract_shells(
    source: RasterLike,
    cutoff: float,
    *,
    uncertainty: RasterLike | None = None,
    density: float | RasterLike = _DEFAULT_DENSITY,
    samples: FeaturesLike | None = None,
    most: int = _MAX_SHELLS,
    dxf: FilePath | None = None,
    obj: FilePath | None = None,
    report: FilePath | None = None,
    provenance: Provenance = Provenance(),
    progress: Progress = SILENT,
) -> Shells:
    """Enclose the cells at or above a cut-off in closed bodies, ranked by their metal. This is no resource estimate.

    Parameters
    ----------
    source : raster
        A volume of grades, or of any other quantity.
    cutoff : float
        In the volume's unit.
    uncertainty : raster, optional
        Its expected error as a standard deviation, for the expected tonnes.
    density : float or raster
        In tonnes per cubic metre: one figure, or a volume.
    samples : path or Features, optional
        From `desurvey_drillholes`, for each body's distance from the holes.
    most : int
        The most bodies to keep. The totals count all.
    dxf : path, optional
        A DXF file of the surfaces to write.
    obj : path, optional
        The same as Wavefront OBJ.
    report : path, optional
        An HTML file to write.
    provenance : Provenance
        The settings and command that the report quotes.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    Shells
        The `bodies` as features of triangles with Z, the `tonnes`, and with an uncertainty the `expected_tonnes`.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> shells = workflows.extract_shells("susceptibility.tif", 0.03, density=2.8)
    >>> shells.bodies.columns["rank"][0]
    1
    """
    stage = progress.stages(read=2, surfaces=4, describe=1, write=3)
    volume = read_volume(source)
    if volume.classes:
        raise InputError(f"'{volume.name}' holds rock types, so give the volume of one type's probability instead.")
    rock = ~np.isnan(volume.values)
    if not rock.any() or not np.isfinite(cutoff):
        raise InputError(f"Shells need a cut-off, and some cells of '{volume.name}' with a value.")
    cutoff = float(np.float32(cutoff))  # as the cells are stored, so that one of exactly that grade passes
    metre = metres_per_unit(volume.crs)
    cell_volumes = -np.diff(volume.mesh.z)[:, None, None] * np.prod(volume.mesh.cell_size) * metre**3 * rock
    tonnes = cell_volumes * _read_densities(density, volume, progress)
    deviations = None if uncertainty is None else _read_deviations(uncertainty, volume)
    holes = None if samples is None else _read_holes(samples, volume, progress)
    stage["read"].update(1)
    blocks = Blocks(volume.values[rock], tonnes[rock], None if deviations is None else deviations[rock])
    cells, count = ranked_bodies(volume.values >= cutoff, tonnes * (volume.values - min(cutoff, 0)), most)
    surfaces = surfaces_of(volume.mesh, volume.values - cutoff, cells, stage["surfaces"])
    probabilities = np.zeros(volume.mesh.shape, np.float32)
    if deviations is not None:
        probabilities[rock] = blocks.exceedance(cutoff)[0]
    model = _BlockModel(volume, cutoff, cell_volumes, tonnes, deviations, probabilities, holes)
    columns = model.describe(cells, stage["describe"])
    bodies = Features("Shells", [multipolygon(surface) for surface in surfaces], volume.crs, columns)
    expected = None if deviations is None else float((probabilities * tonnes).sum())
    lines = _in_words(blocks, cutoff, count, len(cells))
    for line in lines:
        (progress.info if count else progress.warn)(line)
    with staged_optional(dxf, obj, report, inputs=[source, uncertainty, density, samples]) as paths:
        stage["write"].update(0)
        if dxf:
            write_dxf(paths[dxf], surfaces)
        if obj:
            write_obj(paths[obj], surfaces)
        if report:
            from .report import write_shells_report

            places = None if holes is None else holes.data
            write_shells_report(
                paths[report], volume.name, lines, blocks, cutoff, columns, surfaces, places, provenance
            )
    return Shells(bodies, blocks.above(cutoff)[0], expected)


def _on_the_mesh(source: RasterLike, volume: Volume) -> Volume:
    """Read another volume, and resample it onto the mesh of `volume`."""
    other = read_volume(source)
    require_same_crs([volume, other])
    return other.onto(volume.mesh)


def _read_densities(density: float | RasterLike, volume: Volume, progress: Progress) -> Floats:
    """Return each cell's density in t/m³, from one figure or from a volume. Gaps take the median."""
    rock = ~np.isnan(volume.values)
    values = np.full(rock.shape, density) if isinstance(density, Real | float) else _on_the_mesh(density, volume).values
    known = values[rock & ~np.isnan(values)]
    if not len(known):
        raise InputError(f"DENSITY has no value in any cell of '{volume.name}'.")
    if not _DENSITY_RANGE[0] <= known.min() <= known.max() <= _DENSITY_RANGE[1]:
        found = f"{known.min():g} to {known.max():g}" if np.ptp(known) else f"{known.min():g}"
        raise InputError(
            f"DENSITY is {found}, and must be the rock's own in t/m³, such as 2.7: not kg/m³ or a contrast."
        )
    if len(known) < rock.sum():
        progress.warn(
            f"{rock.sum() - len(known):,} cells have no density, and take the median, {np.median(known):.2f}."
        )
    progress.info(f"The mean density is {known.mean():.2f} t/m³.")
    return np.nan_to_num(values, nan=float(np.median(known)))


def _read_deviations(source: RasterLike, volume: Volume) -> Floats:
    """Return each cell's standard deviation, from an uncertainty volume that must cover all the rock."""
    other = _on_the_mesh(source, volume)
    if not (other.values[~np.isnan(volume.values)] >= 0).all():
        raise InputError(f"'{other.name}' must give an uncertainty of zero or more for every cell of '{volume.name}'.")
    return other.values


def _read_holes(source: FeaturesLike, volume: Volume, progress: Progress) -> KDTree:
    """Return a search tree of the samples' places."""
    table = as_features(source, Placing(metric=True), progress.still)
    places = point_coordinates(table, volume.crs)
    if (volume.mesh.cells_at(places) < 0).all():
        raise outside_error(table.name, places, volume.mesh)
    return KDTree(places[~np.isnan(places).any(1)])


@dataclass(frozen=True)
class _BlockModel:
    """What is measured of the bodies. Each array is (level, row, column), on the mesh of `volume`."""

    volume: Volume
    cutoff: float
    cell_volumes: Floats  # cubic metres
    tonnes: Floats
    deviations: Floats | None
    probabilities: Floats  # of reaching the cut-off
    holes: KDTree | None

    def describe(self, bodies: list[Ints], progress: Progress) -> dict[str, list[object]]:
        """Return the attribute table of the bodies, which are given as flat cell indices, best first."""
        mesh = self.volume.mesh
        ground = ground_at(ground_of(self.volume), mesh.columns())
        rows = [(rank, *self._row(cells, ground)) for rank, (cells, _) in enumerate(progress.each(bodies), 1)]
        return {name: [row[index] for row in rows] for index, name in enumerate(_FIELDS)}

    def _row(self, cells: Ints, ground: Floats) -> list[float | None]:
        """Return one body's fields after its rank. `ground` is the elevation over each column of cells."""
        mesh = self.volume.mesh
        metre = metres_per_unit(self.volume.crs)
        grades, tonnes, probabilities = (
            each.ravel()[cells] for each in (self.volume.values, self.tonnes, self.probabilities)
        )
        levels, columns = np.divmod(cells, len(ground))
        centres = mesh.centres(cells)
        from_holes = self.holes.query(centres)[0] if self.holes else None
        is_drilled = self.holes and np.isin(mesh.cells_at(self.holes.data), cells).any()
        # A hole teaches most where the rock is likely to pass, and little is known of it.
        if self.deviations is not None:
            merit = probabilities * self.deviations.ravel()[cells]
        else:
            merit = (grades - self.cutoff) * (1 if from_holes is None else from_holes)
        values = [
            self.cell_volumes.ravel()[cells].sum(),
            tonnes.sum(),
            tonnes @ grades / tonnes.sum(),
            grades.max(),
            None if self.deviations is None else tonnes @ probabilities,
            mesh.z[levels.min()],
            mesh.z[levels.max() + 1],
            max(0, (ground[columns] - mesh.z[levels]).min()) * metre,
            None if from_holes is None else from_holes.min() * metre * (not is_drilled),
            *centres[merit.argmax()],
        ]
        return [None if value is None else float(value) for value in values]


def _in_words(blocks: Blocks, cutoff: float, count: int, kept: int) -> list[str]:
    """Return the summary's sentences, for `count` bodies of which `kept` are written."""
    tonnes, grade = blocks.above(cutoff)
    if count:
        bodies = f"{count:,} bodies" if count > 1 else "1 body"
        if kept < count:
            bodies += f", of which the best {kept} are kept"
        lines = [f"{readable(tonnes / 1e6)} Mt at {readable(grade)} reach the cut-off of {cutoff:g}, in {bodies}."]
    else:
        lines = [f"No cell reaches the cut-off of {cutoff:g}. The highest is {readable(float(blocks.grades.max()))}."]
    if blocks.deviations is None:
        lines.append("An estimate is smoother than the rock, so give its UNCERTAINTY for the expected tonnes.")
    else:
        tonnes, grade = blocks.expected_above(cutoff)
        amount = f"{readable(tonnes / 1e6)} Mt" + (f" at {readable(grade)}" if tonnes else "")
        lines.append(
            f"Allowing for the estimate's smoothing, expect {amount} above it. That counts chances all through the "
            "volume, and cannot say where those tonnes lie. "
            "With a few dozen holes it can be out by a factor of two."
        )
    return [*lines, _DISCLAIMER]
