"""Synthetic readings over a known volume, with noise, for the tests and the benchmarks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Floats
from ..inversion.meshes import surface_of
from ..inversion.prisms import gravity_matrix, magnetic_matrix
from ..inversion.surveys import InducingField, Survey, span
from ..progress import SILENT
from ..volumes.air import ground_at
from ..volumes.meshes import Mesh, Volume, to_cell_order

FIELD = InducingField(72, 17, 55_000)


def topography_of(volume: Volume) -> Floats:
    """Rows of (x, y, z) for the top of the rock in each column."""
    columns = volume.mesh.columns()
    return np.column_stack([columns, surface_of(volume.mesh, ~np.isnan(volume.values), columns)])


def _noisy(name: str, places: Floats, values: Floats, errors: Floats, rng: np.random.Generator) -> Survey:
    return Survey(name, places, values + errors * rng.normal(size=len(values)), errors)


def magnetic_readings(truth: Volume, spacing: float, height: float, rng: np.random.Generator) -> Survey:
    """In nT, on a square grid of `spacing` map units, at `height` above the ground. `truth` is in SI."""
    return _gridded("magnetics", partial(magnetic_matrix, field=FIELD), truth, spacing, height, rng)


def gravity_readings(truth: Volume, spacing: float, rng: np.random.Generator) -> Survey:
    """In mGal, on a square grid of `spacing` metres, just above the ground. `truth` is in g/cm³."""
    return _gridded("gravity", partial(gravity_matrix, metres=1), truth, spacing, 1, rng)


def _gridded(
    name: str, matrix: Callable[..., Floats], truth: Volume, spacing: float, height: float, rng: np.random.Generator
) -> Survey:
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
    """Pole-dipole lines that run east. IP, in mV/V, comes from two DC models and not from the inversion's Jacobian."""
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
