"""A synthetic epithermal gold deposit whose truth is known in every cell, with drillholes and geophysical surveys."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage, special

from ..core.arrays import Floats, Ints, generator
from ..core.progress import SILENT
from ..inversion.meshes import surface_of
from ..inversion.prisms import gravity_matrix, magnetic_matrix
from ..inversion.surveys import InducingField, Survey, span
from ..volumes.mesh import Mesh, Volume, directions, ground_at, middles, to_cell_order

ROCKS = {1: "Diorite", 2: "Felsic volcanics", 3: "Mafic volcanics"}
_WEST, _NORTH, _TOP = 455_000.0, 5_740_000.0, 1200.0
INTERVAL = 5.0  # metres: the length of a sample

FIELD = InducingField(72, 17, 55_000)


@dataclass(frozen=True)
class DepositPlan:
    """The size, drilling and difficulty of a synthetic deposit."""

    shape: tuple[int, int, int] = (24, 64, 72)  # levels, rows and columns
    cell: tuple[float, float] = (25.0, 15.0)  # metres across and down
    holes: int = 40
    contact: float = 1.0  # how much of the grade follows the rocks' contacts, which only edges show
    noise: float = 0.15  # of an assay, as a share of the grades' spread
    related: bool = True  # otherwise the grade is a smooth field of its own
    hidden: float = 0.0  # the share of the grade's variance that no property shows
    body: float = 150.0  # metres: the size of its rock bodies


@dataclass(frozen=True)
class Deposit:
    """A synthetic deposit and its drilling. The volumes are (level, row, column) on `mesh`, with NaN in air."""

    mesh: Mesh
    ground: Floats  # elevations, as (row, column)
    properties: dict[str, Floats]  # susceptibility in SI, resistivity in ohm-metres, and chargeability in mV/V
    grade: Floats  # g/t
    rock: Floats  # the codes in ROCKS
    collars: Floats  # rows of x, y, z, dip below the horizontal, azimuth and length
    holes: Ints  # the row of `collars` that each sample is from
    depths: Floats  # of each sample's middle
    places: Floats  # of each sample, as rows of (x, y, z)
    assays: Floats  # g/t, with noise


def synthetic_deposit(plan: DepositPlan, seed: int) -> Deposit:
    """Make and drill a deposit, in which gold follows sulphides in felsic rock, and the contacts.

    The geology is made of Gaussian random fields, and each physical property is a blurred, noisy view of it.
    """
    rng = generator(seed, "deposit")
    across, down = plan.cell
    steps = zip((_TOP, _NORTH, _WEST), (-down, -across, across), plan.shape, strict=True)
    mesh = Mesh(*(start + step * np.arange(count + 1) for start, step, count in steps))

    def smooth(metres: float) -> Floats:
        """Draw a standardised Gaussian random field, smoothed over so many metres."""
        widths = metres / np.array([down, across, across])
        field = ndimage.gaussian_filter(rng.standard_normal(plan.shape, np.float32), widths, mode="wrap")
        return (field - field.mean()) / field.std()

    ground = _TOP - 2.2 * down + 0.8 * down * smooth(2 * plan.body)[0].clip(-2.5, 2.5)
    felsic = special.expit(6 * smooth(0.6 * plan.body))
    diorite = special.expit(6 * (smooth(0.7 * plan.body) - 0.8))
    felsic = felsic * (1 - diorite)  # the diorite intrudes it
    sulphide = special.expit(2 * smooth(0.5 * plan.body))
    rock = np.argmax([diorite, felsic, 1 - diorite - felsic], 0).astype(np.float32) + 1

    def blurred(values: Floats) -> Floats:
        return ndimage.gaussian_filter(values, 0.7) + 0.12 * values.std() * smooth(0.3 * plan.body)

    properties = {
        "susceptibility": blurred(0.03 * (1 - 0.85 * felsic) * (1 - 0.3 * sulphide) + 0.02 * diorite).clip(min=0),
        "resistivity": 10 ** blurred(2.6 + 0.7 * diorite + 0.3 * felsic - 1.1 * sulphide),
        "chargeability": blurred(4 + 36 * sulphide * (0.5 + 0.5 * felsic)).clip(min=0),
    }
    contacts = np.hypot(*np.gradient(ndimage.gaussian_filter(felsic, (0, 1.5, 1.5)), axis=(1, 2)))
    grade = 0.05 + 2.5 * felsic * sulphide**2 + plan.contact * 1.6 * sulphide * contacts / np.quantile(contacts, 0.95)
    grade = grade * np.exp(0.15 * smooth(0.25 * plan.body)) if plan.related else np.exp(0.6 * smooth(0.5 * plan.body))
    if plan.hidden:
        unseen = np.exp(0.5 * smooth(0.6 * plan.body))
        grade = np.sqrt(1 - plan.hidden) * grade + np.sqrt(plan.hidden) * unseen * grade.std() / unseen.std()
    for volume in (*properties.values(), grade, rock):
        volume[middles(mesh.z)[:, None, None] > ground] = np.nan
    return Deposit(mesh, ground, properties, grade, rock, *_drill(mesh, ground, grade, plan, rng))


def _drill(
    mesh: Mesh, ground: Floats, grade: Floats, plan: DepositPlan, rng: np.random.Generator
) -> tuple[Floats, Ints, Floats, Floats, Floats]:
    """Drill straight holes at random and assay them. Return the fields of a `Deposit` from `collars` on."""
    x, y = (edges[0] + (edges[-1] - edges[0]) * rng.uniform(0.1, 0.9, plan.holes) for edges in (mesh.x, mesh.y))
    columns = mesh.cells_at(np.column_stack([x, y, np.full(plan.holes, _TOP)]))
    tops = np.column_stack([x, y, ground.ravel()[columns]])
    length = 0.85 * (_TOP - mesh.z[-1])
    dips = rng.uniform(60, 90, plan.holes).round()
    azimuths = rng.uniform(0, 360, plan.holes).round()
    along = np.arange(INTERVAL / 2, length, INTERVAL)
    holes = np.repeat(np.arange(plan.holes), len(along))
    depths = np.tile(along, plan.holes)
    places = tops[holes] + depths[:, None] * directions(dips, azimuths)[holes]
    cells = mesh.cells_at(places)
    assays = np.where(cells < 0, np.nan, grade.ravel()[cells])
    kept = ~np.isnan(assays)
    assays = (assays + plan.noise * np.nanstd(grade) * rng.normal(size=len(assays))).clip(min=0.005)
    collars = np.column_stack([tops, dips, azimuths, np.full(plan.holes, length)])
    return collars, holes[kept], depths[kept], places[kept], assays[kept]


def topography_of(volume: Volume) -> Floats:
    """Return a row of (x, y, z) for the top of the rock in each column of a volume."""
    columns = volume.mesh.columns()
    return np.column_stack([columns, surface_of(volume.mesh, ~np.isnan(volume.values), columns)])


def _noisy(name: str, places: Floats, values: Floats, errors: Floats, rng: np.random.Generator) -> Survey:
    """Return a survey of `values` with Gaussian noise, whose standard deviations are `errors`."""
    return Survey(name, places, values + errors * rng.normal(size=len(values)), errors)


def magnetic_readings(truth: Volume, spacing: float, height: float, rng: np.random.Generator) -> Survey:
    """Simulate the total-field anomaly in nT of `truth`, a susceptibility in SI, with noise.

    The stations are on a square grid of `spacing` map units, at `height` above the ground.
    """
    return _gridded_survey("magnetics", partial(magnetic_matrix, field=FIELD), truth, spacing, height, rng)


def gravity_readings(truth: Volume, spacing: float, rng: np.random.Generator) -> Survey:
    """Simulate the gravity anomaly in mGal of `truth`, a density contrast in g/cm³, with noise.

    The stations are on a square grid of `spacing` metres, a metre above the ground.
    """
    return _gridded_survey("gravity", partial(gravity_matrix, metres=1), truth, spacing, 1, rng)


def _gridded_survey(
    name: str, matrix: Callable[..., Floats], truth: Volume, spacing: float, height: float, rng: np.random.Generator
) -> Survey:
    """Simulate a gridded potential-field survey, with `matrix` as its forward operator."""
    mesh = truth.mesh
    rock = ~np.isnan(truth.values)
    axes = (np.arange(edges.min() + 1 - spacing, edges.max() + 2 * spacing, spacing) for edges in (mesh.x, mesh.y))
    plan = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    places = np.column_stack([plan, ground_at(topography_of(truth), plan) + height])
    sources = np.nan_to_num(truth.values) != 0
    strengths = to_cell_order(truth.values)[to_cell_order(sources & rock)]
    parts = np.array_split(places, len(places) // 300 + 1)
    values = np.concatenate([matrix(mesh, sources, part, progress=SILENT) @ strengths for part in parts])
    return _noisy(name, places, values, 0.02 * np.abs(values) + span(values) / 100, rng)


def electrical_readings(
    resistivity: Volume, chargeability: Volume, dipole: float, line_spacing: float, rng: np.random.Generator
) -> tuple[Survey, Survey]:
    """Simulate DC and IP surveys with noise, on pole-dipole lines that run east. Lengths are in metres.

    The IP, in mV/V, is the difference between two DC models (Seigel, 1959). So it does not share the linearisation that
    the inversion uses.
    """
    from ..inversion.potentials import Potentials

    inner = resistivity.mesh
    outer = min(resistivity.mesh.cell_size) * (1.6 ** np.arange(1, 7)).cumsum()
    x, y = (np.r_[edges.min() - outer[::-1], np.sort(edges), edges.max() + outer] for edges in (inner.x, inner.y))
    mesh = Mesh(np.r_[inner.z, inner.z[-1] - outer], y[::-1], x)
    rho, eta = (np.pad(each.values, [(0, 6), (6, 6), (6, 6)], "edge") for each in (resistivity, chargeability))
    stations = np.arange(inner.x[0], inner.x[-1] + 1, dipole)
    plan = np.array([(x, y) for y in np.arange(inner.y[-1] + dipole / 2, inner.y[0], line_spacing) for x in stations])
    rock = ~np.isnan(rho)
    count = len(stations)
    electrodes = np.column_stack([plan, surface_of(mesh, rock, plan)])
    one_line = [
        (source, source, source + way * gap, source + way * (gap + 1))
        for source in range(count)
        for way in (1, -1)
        for gap in range(1, 7)
        if 0 <= source + way * (gap + 1) < count
    ]
    arrays = np.vstack([np.array(one_line) + start for start in range(0, len(plan), count)])
    physics = Potentials(mesh, rock, electrodes, arrays, SILENT)
    active = to_cell_order(rock)
    plain = physics.predicted(-np.log(to_cell_order(rho)[active].astype(float)))
    charged = physics.predicted(-np.log(to_cell_order(rho / (1 - eta / 1000))[active].astype(float)))
    ratios = 1000 * (charged - plain) / charged
    dc = _noisy("dc", electrodes[arrays], plain, 0.05 * np.abs(plain), rng)
    ip = _noisy("ip", electrodes[arrays], ratios, 0.03 * np.abs(ratios) + span(ratios) / 50, rng)
    return dc, replace(ip, unit="mV/V")
