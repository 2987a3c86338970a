"""DC voltages to resistivity, and then apparent chargeabilities to chargeability on the same mesh."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Floats, Ints, Mask
from ..errors import InputError
from ..execution.portable import portable
from ..process_settings import warnings_ignored
from ..progress import Progress
from ..volumes.air import above_ground, ground_at
from ..volumes.meshes import OHM_METRES, Mesh
from .meshes import Layout, Meshing, nice, require_inside, surface_of, thinnest_level
from .results import Inverted, as_volume, rock_volumes, sensitivity_volume
from .surveys import ErrorModel, Survey, down_holes, span

SAME_PLACE = 0.05  # map units
MOST_COLUMNS = 4000  # in a default mesh's core
BYTES_FOR_A_CELL = 3000
SMOOTH_CELLS = 4.0
WEAKEST_WEIGHT = 0.01  # so that cells which no reading sees are still held to the background
ERROR_PERCENT = 5  # of a reading that comes without an error
CONDUCTIVITIES = (1e-6, 1e3)  # S/m


@dataclass(frozen=True)
class ElectricalSettings:
    meshing: Meshing = Meshing()  # noqa: RUF009 - it is frozen
    dc_errors: ErrorModel = ErrorModel()  # noqa: RUF009
    ip_errors: ErrorModel = ErrorModel()  # noqa: RUF009
    iterations: int = 20


def half_space(places: Floats, ground: float | None = None) -> Floats:
    """Volts for an ampere in an ohm-metre, from (reading, ABMN, xyz), below flat ground or else on its surface."""
    total = np.zeros(len(places))
    for source, receiver in np.ndindex(2, 2):
        here, there = places[:, source], places[:, 2 + receiver]
        image = here if ground is None else here * (1, 1, -1) + (0, 0, 2 * ground)
        potential = sum(1 / np.linalg.norm(each - there, axis=1) for each in (here, image)) / (4 * np.pi)
        # A pole's B or N is written as a copy of its A or M, and is really too far away to count.
        remote = ((here == places[:, 0]).all(1) & bool(source)) | ((there == places[:, 2]).all(1) & bool(receiver))
        total += np.where(remote, 0, (-1) ** (source + receiver) * potential)
    return total


def numbered(survey: Survey) -> tuple[Floats, Ints]:
    """The distinct electrodes as rows of (x, y, z), and the indices among them of each reading's A, B, M and N."""
    places = survey.places.reshape(-1, 3)
    rounded = np.nan_to_num(places / SAME_PLACE).round()
    _, first, arrays = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
    arrays = arrays.reshape(-1, 4)
    if len(shared := np.flatnonzero((arrays[:, :2, None] == arrays[:, None, 2:]).any((1, 2)))):
        raise InputError(f"'{survey.name}', reading {shared[0] + 1}: one electrode both carries current and measures.")
    return places[first], arrays


@portable("simpeg")
def invert_voltages(
    dc: Survey,
    ip: Survey | None,
    secondary: bool,
    topography: Floats | None,
    settings: ElectricalSettings,
    progress: Progress,
    metres: float = 1.0,
) -> list[Inverted]:
    """Resistivity in ohm-m, and chargeability if there is IP.

    `dc` is in volts per ampere, and so is `ip` if `secondary`. Otherwise that is a ratio, in mV/V or V/V.
    `topography` is rows of (x, y, z), in the survey's map units, each of which is `metres` long.
    """
    from .potentials import Potentials
    from .tikhonov import Linear, Smoothing, column_squares, solve

    stage = progress.stages(resistivity=85, chargeability=15 if ip else 0)
    electrodes, arrays = numbered(dc)
    ip, ip_arrays = _on_dc_electrodes(ip, dc, electrodes, progress) if ip else (None, arrays[:0])
    electrodes, topography = _with_elevations(electrodes, topography, settings.meshing.mesh, progress)
    layout, cell = _layout(electrodes, arrays, topography)
    if settings.meshing.mesh:
        require_inside(settings.meshing.mesh, electrodes, f"electrodes of '{dc.name}'")

    def bytes_for(mesh: Mesh) -> float:
        narrow, middle, long = np.sort(mesh.shape) + 1.0
        band = 8 * narrow * middle  # of the system's Cholesky factor, for each node
        stored = 4.0 * max(len(arrays), len(ip_arrays)) + 16 * len(electrodes) + BYTES_FOR_A_CELL
        return float(narrow * middle * long * (band + stored))

    mesh, memory = settings.meshing.fitted(layout, cell, bytes_for, progress)
    rock = ~above_ground(mesh, topography)
    core = layout.core(mesh, settings.meshing.mesh)
    true_places = electrodes[arrays]
    electrodes = _on_the_mesh(electrodes, mesh, rock, topography)
    dc = settings.dc_errors.applied(dc, ERROR_PERCENT, np.quantile(np.abs(dc.values), 0.1) / 50, "V/A", progress)
    one_ohm_metre = np.zeros(rock.sum())  # a model is the logarithm of conductivity
    with warnings_ignored():
        physics = Potentials(mesh, rock, electrodes, arrays, progress.still)
        if np.ptp(ground_at(topography, electrodes[:, :2])) < thinnest_level(mesh) / 10:
            # On flat ground the mesh's own error is known exactly for a uniform earth, and is divided out.
            exact = half_space(true_places, ground_at(topography, electrodes[:1, :2])[0])
            ratios = exact / physics.predicted(one_ohm_metre)
            physics.use(arrays, np.where((ratios > 0.5) & (ratios < 2), ratios, 1))
        uniform = physics.predicted(one_ohm_metre)
        dc = replace(_with_array_signs(dc, uniform, progress), places=true_places)
        reference = np.full(rock.sum(), -np.log(_background_resistivity(dc, uniform, metres, progress)))
        strengths = np.sqrt(column_squares(physics.jacobian(reference), 1 / dc.errors)) / rock_volumes(mesh, rock)
        weights = np.sqrt(strengths / np.quantile(strengths, 0.99)).clip(WEAKEST_WEIGHT, 1)
        smoothing = Smoothing(mesh, rock, weights, SMOOTH_CELLS)
        bounds = np.log(CONDUCTIVITIES).tolist()
        fit = solve(physics, dc, smoothing, reference, reference, bounds, settings.iterations, stage["resistivity"])
        sensitivity = sensitivity_volume(strengths, mesh, rock, core)
        resistivity = replace(as_volume("Resistivity", metres * np.exp(-fit.model), mesh, rock, core), unit=OHM_METRES)
        results = [Inverted(resistivity, "V/A", dc, fit.predicted, fit.history, sensitivity, memory)]
        if not ip:
            return results

        # Chargeability is linear in the Jacobian of the resistivity that was just found (Seigel, 1959).
        ip, unit = _with_ip_errors(replace(ip, places=electrodes[ip_arrays]), secondary, settings.ip_errors, progress)
        physics.use(ip_arrays)
        physics.use(ip_arrays, -1 / (np.ones(len(ip_arrays)) if secondary else physics.predicted(fit.model)))
        linear = Linear(physics.jacobian(fit.model))
        level = np.full(rock.sum(), max(0, np.median(ip.values / linear.matrix.sum(1))))
        highest = 1000 if unit == "mV/V" else 1
        start = level + 1e-4 * highest  # just off the lower bound
        fit = solve(linear, ip, smoothing, level, start, (0, highest), 2 * settings.iterations, stage["chargeability"])
        chargeability = as_volume("Chargeability", fit.model, mesh, rock, core)
        return [*results, Inverted(chargeability, unit, ip, fit.predicted, fit.history, sensitivity, memory)]


def of_one_kind(ip: Survey, secondary: Mask, dc: Survey, progress: Progress) -> tuple[Survey, bool]:
    """Also whether they are secondary voltages. In a mixture, those become chargeabilities by their DC readings."""
    if secondary.all() or not secondary.any():
        return ip, bool(secondary.all())
    dc_arrays, ip_arrays = (np.nan_to_num(each.places).reshape(-1, 12) for each in (dc, ip))
    apart, nearest = KDTree(dc_arrays).query(ip_arrays)
    voltages = np.where(apart <= 4 * SAME_PLACE, dc.values[nearest], 0)
    if lacking := np.sum(secondary & (voltages == 0)):
        raise InputError(
            f"'{ip.name}' mixes IPTYPE 1 and 2, and {lacking:,} of its secondary voltages have no reading in "
            f"'{dc.name}' to turn them into chargeabilities."
        )
    scales = np.ones(len(secondary))
    scales[secondary] = (1000 if _is_in_millivolts(ip.values[~secondary]) else 1) / voltages[secondary]
    progress.info(
        f"{secondary.sum():,} secondary voltages of '{ip.name}' are turned into chargeabilities like the rest."
    )
    return replace(ip, values=ip.values * scales, errors=ip.errors * np.abs(scales)), False


def _is_in_millivolts(chargeabilities: Floats) -> bool:
    return bool(np.quantile(np.abs(chargeabilities), 0.95) > 1)


def _with_ip_errors(ip: Survey, secondary: bool, errors: ErrorModel, progress: Progress) -> tuple[Survey, str]:
    """Also the unit that the readings seem to be in."""
    unit = "V/A" if secondary else "mV/V" if _is_in_millivolts(ip.values) else "V/V"
    progress.info(f"The IP readings are in {unit}, and the chargeability in {'V/V' if secondary else unit}.")
    floor = np.quantile(np.abs(ip.values), 0.1) / 10 if secondary else span(ip.values) / 50
    return errors.applied(ip, ERROR_PERCENT, floor, unit, progress), unit


def _on_dc_electrodes(ip: Survey, dc: Survey, electrodes: Floats, progress: Progress) -> tuple[Survey, Ints]:
    """IP may lack some of DC's readings, or have others, but it must come from the same electrodes."""
    numbered(ip)
    axes = 2 if np.isnan(electrodes[:, 2]).any() or np.isnan(ip.places).any() else 3
    distances, arrays = KDTree(electrodes[:, :axes]).query(ip.places[..., :axes])
    known = (distances <= 4 * SAME_PLACE).all(1)
    if known.mean() < 0.9:
        raise InputError(
            f"'{ip.name}' and '{dc.name}' are not of the same survey: {np.sum(~known):,} of {len(known):,} IP readings "
            "use electrodes that no DC reading does."
        )
    if not known.all():
        progress.warn(f"{np.sum(~known)} IP readings use electrodes that no DC reading does, and are left out.")
    return ip.of(np.flatnonzero(known)), arrays[known]


def _with_elevations(
    electrodes: Floats, topography: Floats | None, mesh: Mesh | None, progress: Progress
) -> tuple[Floats, Floats]:
    """Electrodes with elevations, and the ground. Each gives the other where it is missing."""
    unknown = np.isnan(electrodes[:, 2]).any()
    if topography is None:
        in_holes = len(np.unique((electrodes[:, :2] / SAME_PLACE).round(), axis=0)) < len(electrodes)
        if not unknown and (buried := down_holes(electrodes)).any():
            progress.info(f"{buried.sum():,} electrodes are down holes, and the ground runs through the others.")
            return electrodes, electrodes[~buried]
        if not (unknown or in_holes):
            return electrodes, electrodes
        top = mesh.z[0] if mesh else 0 if unknown else electrodes[:, 2].max()
        progress.warn(f"There is no topography, so the ground is taken to be flat, at {top:g}.")
        topography = np.array([[*electrodes[0, :2], top]])
    ground = ground_at(topography, electrodes[:, :2])
    # Files write zero where no elevation was measured.
    draped = unknown or not electrodes[:, 2].any()
    return np.column_stack([electrodes[:, :2], ground if draped else np.minimum(ground, electrodes[:, 2])]), topography


def _layout(electrodes: Floats, arrays: Ints, topography: Floats) -> tuple[Layout, float]:
    """Two cells between neighbouring electrodes, down to about a third of the longest arrays."""
    spacing = np.median(KDTree(electrodes).query(electrodes, 2)[0][:, 1])
    places = electrodes[arrays]
    reach = np.quantile(np.linalg.norm(places[:, :2, None] - places[:, None, 2:], axis=-1).min(1).max(1), 0.95)
    buried = (ground_at(topography, electrodes[:, :2]) - electrodes[:, 2]).max()
    # A remote electrode that is written out in full needs padding, not fine cells.
    receivers = electrodes[np.unique(arrays[:, 2:])]
    away = KDTree(receivers).query(electrodes)[0]
    near = electrodes[away <= 2 * reach]
    cell = nice(max(spacing / 2, np.sqrt(np.ptp(near[:, :2], axis=0).prod() / MOST_COLUMNS)))
    depth = buried + max(reach / 2.5, 2 * spacing)
    return Layout(near, topography, depth, padding=2 * max(reach, away.max()), on_nodes=True), cell


def _on_the_mesh(electrodes: Floats, mesh: Mesh, rock: Mask, topography: Floats) -> Floats:
    """Those at the surface go onto the top of their column's rock."""
    top = surface_of(mesh, rock, electrodes)
    if (top <= mesh.z[-1]).any() or np.median(electrodes[:, 2] - top) > 2 * min(mesh.cell_size):
        raise InputError(
            "The electrodes lie outside the mesh, far above or below its rock, so check the elevations of both."
        )
    buried = ground_at(topography, electrodes[:, :2]) - electrodes[:, 2] > thinnest_level(mesh) / 2
    return np.column_stack([electrodes[:, :2], np.where(buried, np.minimum(top, electrodes[:, 2]), top)])


def _with_array_signs(dc: Survey, uniform: Floats, progress: Progress) -> Survey:
    """Some files give only the voltages' sizes, or reverse them all. `uniform` is what a uniform earth would give."""
    against = dc.values * uniform < 0
    count = against.sum()
    unsigned = dc.values.min() >= 0
    if against.mean() > (0.05 if unsigned else 0.9):
        progress.warn(f"'{dc.name}' gives {count:,} voltages without the sign of their array, which was put right.")
        return replace(dc, values=np.where(against, -dc.values, dc.values) if unsigned else -dc.values)
    if count:
        progress.warn(f"{count:,} voltages of '{dc.name}' have the opposite sign to a uniform earth's, and are kept.")
    return dc


def _background_resistivity(dc: Survey, uniform: Floats, metres: float, progress: Progress) -> float:
    """In ohms times map units. `uniform` is what an earth of one of those would give."""
    background = metres * float(np.median(np.abs(dc.values / uniform)))
    if not 1 / CONDUCTIVITIES[1] < background < 1 / CONDUCTIVITIES[0]:
        raise InputError(
            f"'{dc.name}' implies a resistivity of {background:.3g} ohm-m, so check that it holds volts per ampere."
        )
    progress.info(f"Starting from the median apparent resistivity, {background:.3g} ohm-m.")
    return background / metres
