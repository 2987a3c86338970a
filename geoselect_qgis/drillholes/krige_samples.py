"""Krige samples: from a table of drillhole samples to a block model of a grade or rock type, and its uncertainty.

This module reads the samples, applies the top cut, lays out the mesh and writes the results. The estimation itself is
in `estimation`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Floats, Ints, Mask
from ..core.errors import InputError
from ..core.progress import SILENT, Progress
from ..files.assays import Negatives
from ..files.columns import Columns, require_known
from ..files.features import Features
from ..files.headings import Placing
from ..files.rasters import RasterLike, require_geotiff
from ..files.staging import FilePath, staged_optional
from ..files.vectors import FeaturesLike, as_features, point_coordinates
from ..report.text import Provenance
from ..volumes.geotiff import projected_crs, read_volume, write_volume
from ..volumes.mesh import Mesh, Volume, above_ground, ground_at, ground_of, ground_through_holes, require_room
from ..volumes.topography import read_topography
from .composites import Composites
from .estimation import Kriged, KrigingFindings, cross_validate_kriging
from .samples import Samples, hole_names, outside_error, read_samples
from .validation import FOLDS, estimate_and_uncertainty

_MAX_DOMAINS = 30
_MAX_DEFAULT_CELLS = 2_000_000  # the most that the default cell size puts in the box around the holes
_GROUND_POINTS = 40  # along each side of the topography that the volume records
_CHUNK = 500_000  # cells that are estimated at once

# A top cut is suggested where one grade in the upper tail jumps above the next lower one.
_TAIL_SHARE = 0.02
_TAIL_JUMP = 1.15
_MIN_SAMPLES_FOR_TOP_CUT = 50


@dataclass(frozen=True)
class KrigingSettings:
    """How to krige. Lengths are in map units.

    Parameters
    ----------
    cell_size : float, optional
        The side of a cell. By default about a third of the distance between holes.
    max_distance : float, optional
        Ground farther than this from every sample is left empty. By default, as far as the hidden holes tested.
    top_cut : float, optional
        Samples above this grade are lowered to it. The log suggests one, and by default none is applied.
    domain_field : str
        A column of domains, such as rock types, across whose boundaries no grade is carried.
    target : str
        "grade", "classes", or "automatic" to tell from the field.
    negatives : bool or "missing", optional
        Whether -2 means "below 2", is a reading, or stands for no result. By default, the other values decide.
    crs : str
        The output's, and that of samples which have none.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> by_rock = workflows.KrigingSettings(cell_size=20, domain_field="Rock")
    """

    cell_size: float | None = None
    max_distance: float | None = None
    top_cut: float | None = None
    domain_field: str = ""
    target: str = "automatic"
    negatives: Negatives = None
    crs: str = ""


def krige_samples(
    samples: FeaturesLike,
    field: str,
    hole_field: str,
    prediction: FilePath,
    uncertainty: FilePath,
    settings: KrigingSettings = KrigingSettings(),
    *,
    like: RasterLike | None = None,
    topography: FilePath | None = None,
    report: FilePath | None = None,
    seed: int = 0,
    provenance: Provenance = Provenance(),
    progress: Progress = SILENT,
) -> KrigingFindings:
    """Estimate a grade or rock type from drillhole samples alone, with a fitted, anisotropic variogram.

    Parameters
    ----------
    samples : path or Features
        From `desurvey_drillholes`, or a table with X, Y and Z.
    field : str
        The column of grades, in any unit, or of rock types.
    hole_field : str
        The column that names each sample's hole. If it is empty, a usual name.
    prediction : path
        The GeoTIFF volume to write: a grade in the samples' unit, or the codes of rock types.
    uncertainty : path
        The GeoTIFF volume to write: a grade's expected error as a standard deviation, or the chance of another rock.
    settings : KrigingSettings
        The cells, the reach, a top-cut and domains.
    like : raster, optional
        A volume whose mesh and air are copied.
    topography : path, optional
        A UBC topography file, an elevation raster, or points. By default, the ground runs through the holes' tops.
    report : path, optional
        An HTML file to write.
    seed : int
        The same seed gives the same result.
    provenance : Provenance
        The settings and command that the report quotes.
    progress : Progress
        Takes the log and the share done, and can cancel.

    Returns
    -------
    KrigingFindings
        The `score` on unseen holes with its 95 % interval, its `rivals`, and the `coverage` of the 90 % interval.

    Examples
    --------
    >>> from geoselect_qgis import workflows
    >>> samples = workflows.desurvey_drillholes("collars.csv", "surveys.csv", "intervals.csv")
    >>> found = workflows.krige_samples(samples, "Au_gpt", "HoleID", "kriged.tif", "kriged_error.tif")
    >>> found.coverage > 0.8
    True
    """
    stage = progress.stages(holdout=4, volume=5, write=1)
    require_geotiff(prediction, uncertainty)
    for name in ("cell_size", "max_distance", "top_cut"):
        if getattr(settings, name) is not None and not 0 < getattr(settings, name) < math.inf:
            raise InputError(f"{name.upper()} must be above zero.")
    reference = None if like is None else read_volume(like)
    table = as_features(samples, Placing(settings.crs, metric=True), progress.still)
    crs = projected_crs((reference and reference.crs) or settings.crs or table.crs, table.name)
    require_known(table.meanings, [table])
    columns = Columns(table, settings.negatives)
    places = point_coordinates(table, crs, columns=columns)
    placed = np.isfinite(places.sum(1))
    if not placed.all():
        progress.warn(f"{np.sum(~placed):,} samples lack X, Y or Z, and are left out.")
    uncut = read_samples(columns, places, placed, field, hole_field, settings.target, progress)
    domains, domain_names = _domains(table, settings.domain_field, uncut.rows, progress)
    # Holes that were never assayed show where the ground is too.
    holes = np.unique(hole_names(table, hole_field)[placed], return_inverse=True)[1]
    tops = ground_through_holes(places[placed], holes)
    if reference and (reference.mesh.cells_at(uncut.places) < 0).all():
        raise outside_error(table.name, uncut.places, reference.mesh)
    cell = settings.cell_size or (min(reference.mesh.cell_size) if reference else _default_cell_size(uncut))
    compositing_mesh = _mesh_around(uncut.places, cell, 0)
    composites = _apply_top_cut(uncut, settings.top_cut, progress).composited(compositing_mesh, progress, domains)
    observed = uncut.composited(compositing_mesh, SILENT, domains).targets if settings.top_cut else composites.targets
    with staged_optional(prediction, uncertainty, report, inputs=[samples, like, topography]) as paths:
        kriged = cross_validate_kriging(composites, observed, seed, stage["holdout"])
        reach = settings.max_distance or max(kriged.findings.reach, 2 * cell)
        mesh = reference.mesh if reference else _mesh_around(uncut.places, cell, reach)
        ground, rock = _ground_and_rock(mesh, crs, uncut, tops, reference, topography)
        values = _estimate_cells(kriged, composites, mesh, rock, reach, stage["volume"])
        volumes = [
            Volume(field, mesh, values[0], crs, composites.classes, ground=ground),
            Volume("Uncertainty", mesh, values[1], crs, ground=ground),
        ]
        names = [domain_names[number] for number in kriged.model.domains]
        for name, kriging in zip(names, kriged.model.within, strict=True):
            subject = f"The variogram of {name}" if name else "The variogram"
            progress.info(f"{subject} has {kriging.variogram.in_words()}.")
        progress.info(f"The volume has {mesh.describe()}. Ground over {reach:,.0f} from every sample is left empty.")
        verdict, *lines = kriged.findings.in_words()
        for line in lines:
            progress.info(line)
        (progress.info if kriged.findings.skilful else progress.warn)(f"Verdict: {verdict}")
        stage["write"].update(0)
        write_volume(paths[prediction], volumes[0])
        write_volume(paths[uncertainty], volumes[1])
        if report:
            from .report import write_kriging_report

            write_kriging_report(paths[report], kriged, composites, names, volumes, provenance)
    return kriged.findings


def _domains(table: Features, field: str, rows: Ints, progress: Progress) -> tuple[Ints, list[str]]:
    """Return the domain number of each of the table's `rows`, and the domains' names by number."""
    if not field:
        return np.zeros(len(rows), int), [""]
    names, codes = table.classes(field)
    if len(names) > _MAX_DOMAINS:
        raise InputError(f"'{field}' has {len(names):,} values, over the limit of {_MAX_DOMAINS} domains.")
    if blank := np.isnan(codes[rows]).sum():
        progress.warn(f"{blank:,} samples have no '{field}', and make a domain of their own.")
    return np.nan_to_num(codes[rows]).astype(int), ["(none)", *names.values()]


def _apply_top_cut(samples: Samples, top_cut: float | None, progress: Progress) -> Samples:
    """Cap the grades at `top_cut`, if there is one. Log a suggested cut, and the metal that each would remove."""
    if samples.classes:
        if top_cut:
            raise InputError("A top-cut is for a grade, and this field holds rock types.")
        return samples
    grades = samples.targets[:, 0]

    def effect(cut: float) -> str:
        metal = samples.lengths @ (grades - cut).clip(min=0) / (samples.lengths @ np.abs(grades))
        return f"{np.sum(grades > cut):,} samples, and {metal:.1%} of the metal"

    if suggested := suggested_top_cut(grades):
        progress.info(f"The highest grades stand apart. A TOP_CUT of {suggested:g} would cut {effect(suggested)}.")
    else:
        progress.info("No grades stand apart from the rest, so no top-cut is suggested.")
    if not top_cut:
        return samples
    if top_cut <= grades.min():
        raise InputError(f"A top-cut of {top_cut:g} is below every grade.")
    progress.info(f"The top-cut of {top_cut:g} cuts {effect(top_cut)}. Scores are against the uncut grades.")
    return replace(samples, targets=samples.targets.clip(max=top_cut))


def suggested_top_cut(grades: Floats) -> float | None:
    """Return the grade at which the upper tail of `grades` first breaks up, or None if it holds together."""
    tail = np.sort(grades)[-max(2, round(_TAIL_SHARE * len(grades))) :]
    if len(grades) < _MIN_SAMPLES_FOR_TOP_CUT or grades.min() < 0:
        return None
    breaks = np.flatnonzero((tail[1:] > _TAIL_JUMP * tail[:-1]) & (tail[:-1] > 0))
    return float(tail[breaks[0]]) if len(breaks) else None


def _default_cell_size(samples: Samples) -> float:
    """Choose a round cell size, near a third of the distance from a sample to the nearest other holes."""
    fold = samples.holes % FOLDS == 0
    spacing = 0 if fold.all() else np.median(KDTree(samples.places[~fold]).query(samples.places[fold])[0])
    size = max(spacing / 3, (np.prod(np.ptp(samples.places, axis=0).clip(min=1)) / _MAX_DEFAULT_CELLS) ** (1 / 3), 1e-3)
    if size > 2 * spacing > 0:
        x, y, _ = samples.places[np.abs(samples.places - np.median(samples.places, 0)).sum(1).argmax()]
        raise InputError(
            f"The samples spread too far for one volume: most holes are {spacing:,.0f} apart, and one lies at {x:.0f}, "
            f"{y:.0f}. Mend its place, select one prospect's holes, or give CELL_SIZE."
        )
    decade = 10.0 ** math.floor(math.log10(size))
    return decade * min((1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10), key=lambda each: abs(each * decade - size))


def _mesh_around(places: Floats, cell: float, margin: float) -> Mesh:
    """Lay cubic cells over `places` and a `margin` around them, with edges at multiples of the cell size."""
    first = np.floor((places.min(0) - margin) / cell)
    last = np.floor((places.max(0) + margin) / cell) + 1
    require_room(float(np.prod(last - first)), f"cells of {cell:g} around the samples")
    x, y, z = (cell * np.arange(low, high + 1) for low, high in zip(first, last, strict=True))
    return Mesh(z[::-1], y[::-1], x)


def _ground_and_rock(
    mesh: Mesh, crs: str, samples: Samples, tops: Floats, reference: Volume | None, topography: FilePath | None
) -> tuple[Floats, Mask]:
    """Return the topography to record, as rows of (x, y, z), and the mask of the cells beneath it.

    The ground is `topography` if that is given, or else that of the `reference` volume, or else the holes' `tops`.
    """
    if topography is not None:
        ground = read_topography(topography, crs, np.column_stack([mesh.x[[0, -1]], mesh.y[[0, -1]]]))
    else:
        ground = ground_of(reference) if reference else tops
    rock = ~above_ground(mesh, ground)
    if reference and reference.ground is None:
        rock = ~np.isnan(reference.values) & (rock if topography is not None else True)
    elif topography is None:  # a cell with a sample in it is rock
        cells = mesh.cells_at(samples.places)
        rock.ravel()[cells[cells >= 0]] = True
    sides = (np.linspace(edges[0], edges[-1], _GROUND_POINTS) for edges in (mesh.x, mesh.y))
    recorded = np.stack(np.meshgrid(*sides), -1).reshape(-1, 2)
    return np.column_stack([recorded, ground_at(ground, recorded)]), rock


def _estimate_cells(
    kriged: Kriged, composites: Composites, mesh: Mesh, rock: Mask, max_distance: float, progress: Progress
) -> Floats:
    """Return the estimate and its uncertainty as (2, level, row, column), in the rock that is near a composite."""
    volumes = np.full((2, mesh.cells), np.nan, np.float32)
    tree = KDTree(composites.places)
    for start, part in progress.each(range(0, mesh.cells, _CHUNK)):
        cells = start + np.flatnonzero(rock.ravel()[start : start + _CHUNK])
        cells = cells[np.isfinite(tree.query(mesh.centres(cells), distance_upper_bound=max_distance)[0])]
        estimates, variances = kriged.model.predict(mesh.centres(cells), part)
        volumes[:, cells] = estimate_and_uncertainty(estimates, variances, composites.classes, kriged.errors)
    if np.isnan(volumes[0]).all():
        raise InputError(
            f"No cell of rock lies within {max_distance:g} of a sample, so check the topography and MAX_DISTANCE."
        )
    return volumes.reshape(2, *mesh.shape)
