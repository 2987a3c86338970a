"""Total-field anomalies to susceptibility, with induced magnetisation alone."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError

from ..arrays import Floats, Mask
from ..errors import InputError
from ..execution.portable import portable
from ..process_settings import warnings_ignored
from ..progress import Progress
from ..volumes.air import above_ground, ground_at
from ..volumes.desurvey import directions
from ..volumes.meshes import Mesh, Volume, spans_decades, to_cell_order
from .meshes import Layout, Meshing, nice, require_inside, surface_of, thinnest_level
from .results import Inverted, as_volume, rock_volumes, sensitivity_volume
from .surveys import ErrorModel, InducingField, Survey, down_holes, regional_trend, span, thinned

MANY_READINGS = 2500  # with more, they are thinned to one for each column of cells
BYTES_FOR_A_CELL = 1500
SMOOTH_CELLS = 5.0
DEPTH_POWER = 2.0  # as a whole survey's sensitivity falls; more would fill the floor of the mesh
ERROR_PERCENT = 2  # of a reading that comes without an error
TRENDS = ("none", "level", "plane")


@dataclass(frozen=True)
class MagneticSettings:
    meshing: Meshing = Meshing()  # noqa: RUF009 - it is frozen
    errors: ErrorModel = ErrorModel()  # noqa: RUF009
    trend: str = "none"
    height: float | None = None  # of the sensor above the ground
    iterations: int = 40


def magnetic_matrix(mesh: Mesh, rock: Mask, places: Floats, field: InducingField, progress: Progress) -> Floats:
    """(reading, rock cell): nT for a unit of susceptibility. A row at a time, so that it can be cancelled."""
    from simpeg import maps
    from simpeg.potential_fields import magnetics

    components = ["tmi"] if field.projection is None else ["bx", "by", "bz"]
    projection = np.ones(1) if field.projection is None else directions(*np.array(field.projection)[:, None])[0]
    sensors = [magnetics.Point(places, components)]
    source = magnetics.UniformBackgroundField(sensors, field.strength, field.inclination, field.declination)
    simulation = magnetics.Simulation3DIntegral(
        mesh.to_discretize(),
        survey=magnetics.Survey(source),
        active_cells=to_cell_order(rock),
        chiMap=maps.IdentityMap(nP=int(rock.sum())),
    )
    matrix = np.empty((len(places), rock.sum()), np.float32)
    for row, _ in progress.each(range(len(places))):
        matrix[row] = np.einsum("c,cm->m", projection, simulation.evaluate_integral(places[row], components))
    return matrix


@portable("simpeg")
def invert_readings(
    survey: Survey,
    field: InducingField,
    topography: Floats | None,
    guide: Volume | None,
    settings: MagneticSettings,
    progress: Progress,
) -> Inverted:
    """Susceptibility in SI, from readings in nT.

    `topography` is rows of (x, y, z), in the survey's map units. The model may change sharply where `guide` does.
    """
    from .tikhonov import Linear, Smoothing, column_squares, solve

    stage = progress.stages(matrix=1, solve=1)
    survey = _without_boreholes(survey, topography, progress)
    survey = _without_regional(survey, field, settings.trend, progress)
    given = settings.meshing.mesh
    cell = _default_cell(survey)
    survey, topography = _with_elevations(survey, topography, settings, settings.meshing.cell_size or cell, progress)
    extent = np.ptp(survey.places[:, :2], axis=0)
    depth = float(np.clip(extent.min() / 2, extent.max() / 6, extent.max() / 2.5))
    layout = Layout(survey.places, topography, depth, extent.max() / 4, on_nodes=False)

    def kept(mesh: Mesh) -> Survey:
        return survey.of(thinned(survey.places, min(mesh.cell_size))) if len(survey.values) > MANY_READINGS else survey

    def bytes_for(mesh: Mesh) -> float:
        return mesh.cells * (4.0 * len(kept(mesh).values) + BYTES_FOR_A_CELL)

    if given:
        require_inside(given, survey.places, f"readings of '{survey.name}'", slack=extent.max() / 4)
    mesh, memory = settings.meshing.fitted(layout, cell, bytes_for, progress)
    if len((fewer := kept(mesh)).values) < len(survey.values):
        progress.info(f"Thinned {len(survey.values):,} readings to {len(fewer.values):,}, one to a column of cells.")
    survey = settings.errors.applied(fewer, ERROR_PERCENT, span(fewer.values) / 100, "nT", progress)
    rock = ~above_ground(mesh, topography)
    structure = _structure(guide, mesh)
    survey = _clear_of_rock(survey, mesh, rock, progress)
    with warnings_ignored():
        matrix = magnetic_matrix(mesh, rock, survey.places, field, stage["matrix"])
        strengths = np.sqrt(column_squares(matrix, np.ones(len(matrix)))) / rock_volumes(mesh, rock)
        smoothing = Smoothing(mesh, rock, _depth_weights(mesh, rock, survey.places), SMOOTH_CELLS, structure)
        zero = np.zeros(matrix.shape[1])
        start = zero + 1e-5  # just off the lower bound
        fit = solve(Linear(matrix), survey, smoothing, zero, start, (0, np.inf), settings.iterations, stage["solve"])
    core = layout.core(mesh, given)
    volume = as_volume("Susceptibility", fit.model, mesh, rock, core)
    sensitivity = sensitivity_volume(strengths, mesh, rock, core)
    return Inverted(volume, "nT", survey, fit.predicted, fit.history, sensitivity, memory)


def _depth_weights(mesh: Mesh, rock: Mask, places: Floats) -> Floats:
    """Distance weighting, after Li and Oldenburg: a far cell has little effect, so it must cost little too."""
    cells = to_cell_order(np.arange(mesh.cells).reshape(mesh.shape))[to_cell_order(rock)]
    distances = KDTree(places).query(mesh.centres(cells))[0] + min(mesh.cell_size) / 2
    return (distances.min() / distances) ** DEPTH_POWER


def _without_boreholes(survey: Survey, topography: Floats | None, progress: Progress) -> Survey:
    """The formulae hold only outside the rock, and such a reading would mislead if it were moved to the surface."""
    places = survey.places
    if np.isnan(places).any():
        return survey
    buried = down_holes(places)
    if topography is not None:
        depths = ground_at(topography, places[:, :2]) - places[:, 2]
        far_below = depths > 1.5 * _default_cell(survey)
        # If most are, the elevations are at fault, and that is said later.
        buried = (buried & (depths > 0)) | (far_below & (far_below[~buried].mean() < 0.5))
    if not buried.any():
        return survey
    x, y, z = places[buried][0]
    fact = f"{buried.sum():,} readings of '{survey.name}' are underground, as at {x:.0f}, {y:.0f}, {z:.0f}"
    if buried.mean() > 0.5:
        raise InputError(f"{fact}, and only readings above the ground can be inverted.")
    progress.warn(f"{fact}. Those down boreholes cannot be inverted, so they are left out.")
    return survey.of(np.flatnonzero(~buried))


def _without_regional(survey: Survey, field: InducingField, trend: str, progress: Progress) -> Survey:
    if trend not in TRENDS:
        raise InputError(f"There is no trend '{trend}', only {', '.join(TRENDS)}.")
    if np.median(survey.values) > field.strength / 2:
        progress.info(f"The readings are of the whole field, so the inducing {field.strength:g} nT is taken off.")
        survey = replace(survey, values=survey.values - field.strength)
    if trend == "none":
        return survey
    regional = regional_trend(survey, TRENDS.index(trend) - 1)
    progress.info(f"Removed a regional {trend} of {regional.min():.4g} to {regional.max():.4g} nT.")
    return replace(survey, values=survey.values - regional)


def _default_cell(survey: Survey) -> float:
    """About one column of cells to a reading, within what a laptop inverts in minutes."""
    extent = np.ptp(survey.places[:, :2], axis=0)
    if extent.max() == 0:
        raise InputError(f"The readings of '{survey.name}' are all at one place.")
    try:
        area = ConvexHull(survey.places[:, :2] - survey.places[0, :2]).volume
    except QhullError:  # a single line
        area = 0
    for_each_reading = np.sqrt(area / np.clip(len(survey.values), 600, MANY_READINGS))
    least_affordable = max(np.sqrt(extent.prod() / 2 / MANY_READINGS), extent.max() / 120)
    return nice(max(for_each_reading, least_affordable))


def _with_elevations(
    survey: Survey, topography: Floats | None, settings: MagneticSettings, cell: float, progress: Progress
) -> tuple[Survey, Floats]:
    """The readings with their elevations, and the ground. The sensor's height gives either from the other."""
    places = survey.places.copy()
    mesh = settings.meshing.mesh
    height = settings.height
    if np.isnan(places[:, 2]).all():
        if height is None:
            raise InputError(f"'{survey.name}' has no elevations, so give the sensor's HEIGHT above the ground.")
        if topography is None:
            topography = np.array([[*places[0, :2], mesh.z[0] if mesh else 0]])
            progress.warn(f"There is no topography, so the ground is taken to be flat, at {topography[0, 2]:g}.")
        places[:, 2] = ground_at(topography, places[:, :2]) + height
    elif topography is None and mesh and height is None and places[:, 2].min() >= mesh.z[0]:
        topography = np.array([[*places[0, :2], mesh.z[0]]])
    elif topography is None:
        if height is None:
            height = (min(mesh.cell_size) if mesh else cell) / 2
            progress.warn(
                f"There is no topography or sensor height, so the ground is put {height:g} below the readings."
            )
        topography = places - (0, 0, height)
    return replace(survey, places=places), topography


def _clear_of_rock(survey: Survey, mesh: Mesh, rock: Mask, progress: Progress) -> Survey:
    """Steps of cells can stand above a sensor that was near the ground, and inside a cell the formulae fail."""
    if not rock.any():
        raise InputError("The whole mesh lies above the topography, so check the elevations of both.")
    cell = min(mesh.cell_size)
    clearance = thinnest_level(mesh) / 10
    corners = [np.array([east, north, 0]) * cell / 20 for east in (-1, 1) for north in (-1, 1)]
    lowest = np.max([surface_of(mesh, rock, survey.places + corner) for corner in corners], 0) + clearance
    depths = lowest - survey.places[:, 2]
    if np.median(depths) > 1.5 * cell:
        raise InputError(
            f"The readings of '{survey.name}' lie about {np.median(depths):.0f} below the ground, so check that they "
            "have elevations and not heights."
        )
    if raised := np.sum(depths > 0):
        progress.info(f"{raised:,} readings were raised by up to {depths.max():.3g}, to clear the top cells.")
    return replace(survey, places=np.column_stack([survey.places[:, :2], np.maximum(survey.places[:, 2], lowest)]))


def _structure(guide: Volume | None, mesh: Mesh) -> Floats | None:
    """The guide's values on the mesh, as logarithms if they span decades."""
    if guide is None:
        return None
    values = guide.onto(mesh).values.astype(float)
    known = values[~np.isnan(values)]
    if len(known) < 8 or np.ptp(known) <= 1e-6 * np.abs(known).max():
        raise InputError(f"The guide '{guide.name}' has no structure inside the mesh, so check where it lies.")
    return np.log(values + np.quantile(known, 0.98) / 3000) if spans_decades(known) else values
