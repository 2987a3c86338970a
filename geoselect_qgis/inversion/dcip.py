"""DC voltages to resistivity, and then apparent chargeabilities to chargeability on the same mesh."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.portable import portable
from ..core.process_settings import warnings_ignored
from ..core.progress import Progress
from ..volumes.lines import Trace
from ..volumes.mesh import OHM_METRES, SIEMENS, Mesh, Volume, ground_at
from .domains import Domain, block_under, section_under
from .meshes import Meshing
from .regularisation import CONDUCTORS, Roughness
from .results import Control, Fit, Inverted, Reference, Section, against_the_surface, reference_at, responses
from .solver import Linear, solve
from .surveys import SAME_PLACE, SECONDARY, ErrorModel, Survey, down_holes, numbered, on_dc_electrodes, with_ip_errors

WEAKEST_WEIGHT = 0.01  # so that cells which no reading sees are still held to the background
ERROR_PERCENT = 5  # of a reading that comes without an error
RESISTIVITIES = (1e-3, 1e6)  # ohm-m


@dataclass(frozen=True)
class ElectricalSettings:
    meshing: Meshing = Meshing()  # noqa: RUF009 - it is frozen
    dc_errors: ErrorModel = ErrorModel()  # noqa: RUF009
    ip_errors: ErrorModel = ErrorModel()  # noqa: RUF009
    iterations: int = 20
    dc_control: Control = Control()  # noqa: RUF009
    ip_control: Control = Control()  # noqa: RUF009


@portable("simpeg")
def invert_voltages(
    dc: Survey,
    ip: Survey | None,
    topography: Floats | None,
    settings: ElectricalSettings,
    progress: Progress,
    metres: float = 1.0,
    trace: Trace | None = None,
    references: tuple[Reference, Reference] = (None, None),
) -> list[Inverted]:
    """Resistivity in ohm-m, and chargeability if there is IP. Along a `trace` they are found in 2.5D, and else in 3D.

    `dc` is in volts per ampere, and `ip` in its own unit. `topography` is rows of (x, y, z), in the survey's map units,
    each of which is `metres` long. There is a reference for each of the two properties.
    """
    stage = progress.stages(resistivity=85, chargeability=15 if ip else 0)
    resistivities = settings.dc_control.bounds("resistivity", *RESISTIVITIES)
    if resistivities[0] <= 0:
        resistivities = RESISTIVITIES[0], resistivities[1]
    charges = settings.ip_control.bounds("chargeability", 0, 1 if ip and ip.unit in (SECONDARY, "V/V") else 1000)
    electrodes, arrays = numbered(dc)
    ip, ip_arrays = on_dc_electrodes(ip, dc, electrodes, progress) if ip else (None, arrays[:0])
    mesh = settings.meshing.mesh
    electrodes, topography = _with_elevations(electrodes, topography, None if trace else mesh, progress)
    given = electrodes, arrays, max(len(arrays), len(ip_arrays)), topography, settings.meshing, progress
    with warnings_ignored():
        domain = section_under(trace, *given) if trace else block_under(*given)
        physics = domain.physics
        if domain.exact is not None:
            physics.use(arrays, np.where((domain.exact > 0.5) & (domain.exact < 2), domain.exact, 1))
        # A model is the logarithm of conductivity, in siemens for a map unit.
        uniform = physics.predicted(np.zeros(len(domain.centres)))
        dc = settings.dc_errors.applied(dc, ERROR_PERCENT, np.quantile(np.abs(dc.values), 0.1) / 50, "V/A", progress)
        dc = replace(_with_array_signs(dc, uniform, progress), places=domain.electrodes[arrays], unit="V/A")
        background = _background_resistivity(dc, uniform, metres, progress)
        reference = np.log(metres / _resistivities(references[0], domain, background, progress).clip(*resistivities))
        # Each reading counts by its share of change, so that neither its error nor a wild value shapes the weights.
        sizes = np.abs(physics.predicted(reference))
        strengths = responses(
            physics.jacobian(reference), 1 / (sizes + np.quantile(sizes, 0.1)), domain.mesh, domain.rock
        )
        if trace:  # deep cells that cost little would make ripples under a line
            weights: Floats = np.ones(len(strengths))
        else:
            weights = np.sqrt(strengths / np.quantile(strengths, 0.99)).clip(WEAKEST_WEIGHT, 1)
        roughness = Roughness(domain.mesh, domain.rock, weights, domain.length, CONDUCTORS)
        sensitivity = against_the_surface(domain.gridded(strengths / strengths.max()))
        seen = domain.on_the_map(sensitivity)

        def inverted(gridded: Volume, survey: Survey, fit: Fit) -> Inverted:
            ground = ground_at(topography, survey.middles[:, :2])
            section = Section(gridded, sensitivity, trace) if trace else None
            return Inverted(domain.on_the_map(gridded), survey, fit, seen, domain.memory, ground, section)

        bounds = np.log(metres / resistivities[1]), np.log(metres / resistivities[0])
        model, fit = solve(
            physics, dc, roughness, reference, bounds, settings.dc_control, settings.iterations, stage["resistivity"]
        )
        logs = domain.gridded(model)
        values = (metres * np.exp(-logs.values)).clip(*resistivities)
        results = [inverted(replace(logs, name="Resistivity", values=values, unit=OHM_METRES), dc, fit)]
        if not ip:
            return results

        # Chargeability is linear in the Jacobian of the resistivity that was just found (Seigel, 1959).
        ip = with_ip_errors(replace(ip, places=domain.electrodes[ip_arrays]), settings.ip_errors, progress)
        physics.use(ip_arrays)
        physics.use(ip_arrays, -1 / (np.ones(len(ip_arrays)) if ip.unit == SECONDARY else physics.predicted(model)))
        linear = Linear(physics.jacobian(model))
        level = max(0, float(np.median(ip.values / linear.matrix.sum(1))))
        reference = reference_at(references[1], domain.centres, level, progress)
        model, fit = solve(
            linear,
            ip,
            roughness,
            reference,
            charges,
            settings.ip_control,
            2 * settings.iterations,
            stage["chargeability"],
        )
        return [*results, inverted(replace(domain.gridded(model), name="Chargeability"), ip, fit)]


def _resistivities(reference: Reference, domain: Domain, background: float, progress: Progress) -> Floats:
    """In ohm-m, for each rock cell."""
    if isinstance(reference, Volume) and reference.unit == SIEMENS:
        reference = replace(reference, values=1 / reference.values)
    values = reference_at(reference, domain.centres, background, progress)
    if not values.min() > 0:
        raise InputError("The REFERENCE must hold resistivities in ohm-m, all above zero, and not their logarithms.")
    return values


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
    """In ohm-m. `uniform` is what an earth of one ohm times a map unit would give."""
    background = metres * float(np.median(np.abs(dc.values / uniform)))
    if not RESISTIVITIES[0] < background < RESISTIVITIES[1]:
        raise InputError(
            f"'{dc.name}' implies a resistivity of {background:.3g} ohm-m, so check that it holds volts per ampere."
        )
    progress.info(f"The median apparent resistivity is {background:.3g} ohm-m.")
    return background
