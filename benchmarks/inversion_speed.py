"""Each inversion against the recipe of SimPEG's tutorials, on the same mesh and to the same misfit.

SimPEG gets its quickest parts: choclo's compiled kernels, warmed up first, and Pardiso or MUMPS where one is installed,
as conda-forge's python-mumps is. Nothing here needs QGIS or GDAL, so it can run in such an environment.
"""

import contextlib
import io
import logging
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import discretize
import numpy as np
import simpeg
from baselines import require
from simpeg import directives, maps, optimization
from simpeg.electromagnetics.static import induced_polarization, resistivity
from simpeg.potential_fields import gravity, magnetics

from geoselect_qgis.core.progress import SILENT
from geoselect_qgis.inversion.dcip import ElectricalSettings, invert_voltages
from geoselect_qgis.inversion.meshes import Meshing, surface_of, thinnest_level
from geoselect_qgis.inversion.potential_fields import PotentialFieldSettings, invert_readings
from geoselect_qgis.inversion.results import ON_TARGET
from geoselect_qgis.inversion.surveys import InducingField, Survey, half_space
from geoselect_qgis.inversion.ubc_files import read_ubc_anomalies, read_ubc_electrical
from geoselect_qgis.synthetic.deposits import electrical_readings, gravity_readings
from geoselect_qgis.volumes.lines import Trace
from geoselect_qgis.volumes.mesh import Mesh, Volume, above_ground, to_cell_order

REPEATS = 3  # of which the quickest counts


@dataclass(frozen=True)
class Recording(Meshing):
    """Keeps the mesh that was designed, padding included."""

    meshes: list[Mesh] = field(default_factory=list)

    def fitted(self, *given: Any) -> tuple[Mesh, float]:
        mesh, memory = super().fitted(*given)
        self.meshes.append(mesh)
        return mesh, memory


def tutorial(
    simulation: Any,
    readings: Survey,
    active: np.ndarray,
    start: np.ndarray,
    optimiser: Any,
    cooling: tuple,
    **term: Any,
) -> tuple[np.ndarray, float]:
    """The model and its misfit. The tutorials' few iterations are lifted, so that the target is reached."""
    observed = simpeg.data.Data(simulation.survey, readings.values, standard_deviation=readings.errors)
    misfit = simpeg.data_misfit.L2DataMisfit(observed, simulation)
    cost = simpeg.regularization.WeightedLeastSquares(simulation.mesh, active, reference_model=start, **term)
    problem = simpeg.inverse_problem.BaseInvProblem(misfit, cost, optimiser)
    steps = [
        directives.UpdateSensitivityWeights(every_iteration=cooling[1] > 1),
        directives.BetaEstimate_ByEig(beta0_ratio=10, random_seed=0),
        directives.BetaSchedule(coolingFactor=cooling[0], coolingRate=cooling[1]),
        directives.UpdatePreconditioner(),
        directives.TargetMisfit(chifact=ON_TARGET[1]),
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        model = simpeg.inversion.BaseInversion(problem, steps).run(start)
    return model, float(np.mean(np.square((problem.dpred - readings.values) / readings.errors)))


def compare(title: str, ours: Callable[[], list[float]], theirs: Callable[[], list[float]]) -> None:
    seconds, misfits = [], []
    for job in (ours, theirs):
        times = []
        while len(times) < REPEATS and sum(times) < 25:
            start = time.perf_counter()
            found = job()
            times.append(time.perf_counter() - start)
        seconds.append(min(times))
        misfits.append(" and ".join(f"{each:.2f}" for each in found))
    print(
        f"{title}: {seconds[0]:.2f} s to {misfits[0]}; SimPEG {seconds[1]:.2f} s to {misfits[1]}; "
        f"{seconds[1] / seconds[0]:.1f} times as quick",
        flush=True,
    )


def potential_field(title: str, survey: Survey, earth: InducingField | None, ground: np.ndarray) -> None:
    meshing = Recording()

    def ours() -> list[float]:
        return [invert_readings(survey, earth, ground, None, PotentialFieldSettings(meshing), SILENT).misfit]

    def theirs() -> list[float]:
        mesh = meshing.meshes[0]
        rock = ~above_ground(mesh, ground)
        places = survey.places.copy()
        places[:, 2] = np.maximum(places[:, 2], surface_of(mesh, rock, places) + thinnest_level(mesh) / 10)
        shared = {"mesh": mesh.to_discretize(), "active_cells": to_cell_order(rock), "engine": "choclo"}
        identity = maps.IdentityMap(nP=int(rock.sum()))
        if earth:
            sensors = [magnetics.Point(places, "tmi")]
            source = magnetics.UniformBackgroundField(sensors, earth.strength, earth.inclination, earth.declination)
            simulation = magnetics.Simulation3DIntegral(survey=magnetics.Survey(source), chiMap=identity, **shared)
        else:
            stations = gravity.Survey(gravity.SourceField([gravity.Point(places, "gz")]))
            simulation = gravity.Simulation3DIntegral(survey=stations, rhoMap=identity, **shared)
        bounds = {"lower": 0, "upper": np.inf} if earth else {"lower": -1, "upper": 1}
        optimiser = optimization.ProjectedGNCG(
            maxIter=60, maxIterLS=20, cg_maxiter=10, cg_atol=1e-3, cg_rtol=0, **bounds
        )
        readings = survey if earth else replace(survey, values=-survey.values)  # SimPEG's gravity is upwards
        start = np.full(rock.sum(), 1e-4 if earth else 0)
        return [tutorial(simulation, readings, shared["active_cells"], start, optimiser, (5, 1))[1]]

    compare(title, ours, theirs)


def electrical(title: str, dc: Survey, ip: Survey, trace: Trace | None) -> None:
    """On flat ground."""
    meshing = Recording()

    def ours() -> list[float]:
        return [each.misfit for each in invert_voltages(dc, ip, None, ElectricalSettings(meshing), SILENT, trace=trace)]

    def by_source(readings: Survey, kind: str) -> tuple[Any, Survey]:
        places = readings.places[..., ::2] if trace else readings.places
        pairs, owners = np.unique(places[:, :2], axis=0, return_inverse=True)
        sources = []
        for index, (a, b) in enumerate(pairs):
            receivers = [
                resistivity.receivers.Dipole(*places[owners.ravel() == index, 2:].swapaxes(0, 1), data_type=kind)
            ]
            is_pole = np.array_equal(a, b)
            sources.append(
                resistivity.sources.Pole(receivers, a) if is_pole else resistivity.sources.Dipole(receivers, a, b)
            )
        return resistivity.Survey(sources), readings.of(np.argsort(owners.ravel(), kind="stable"))

    def theirs() -> list[float]:
        mesh = meshing.meshes[0]
        flat = discretize.TensorMesh([np.diff(mesh.x), -np.diff(mesh.z)[::-1]], [mesh.x[0], mesh.z[-1]])
        tensor, name = (flat, "Simulation2DNodal") if trace else (mesh.to_discretize(), "Simulation3DNodal")
        active = np.ones(tensor.n_cells, bool)
        term = {f"length_scale_{axis}": 10 for axis in "xyz"[: tensor.dim]}
        survey, readings = by_source(dc, "volt")
        simulation = getattr(resistivity, name)(tensor, survey=survey, sigmaMap=maps.ExpMap(tensor), storeJ=True)
        start = np.full(tensor.n_cells, -np.log(np.median(np.abs(dc.values / half_space(dc.places)))))
        model, dc_misfit = tutorial(
            simulation, readings, active, start, optimization.InexactGaussNewton(maxIter=40), (3, 2), **term
        )
        survey, readings = by_source(ip, "apparent_chargeability")
        known = {"sigma": np.exp(model), "etaMap": maps.IdentityMap(tensor), "storeJ": True}
        simulation = getattr(induced_polarization, name)(tensor, survey=survey, **known)
        optimiser = optimization.ProjectedGNCG(maxIter=40, lower=0, upper=1000, cg_maxiter=30, cg_atol=1e-2, cg_rtol=0)
        return [dc_misfit, tutorial(simulation, readings, active, 0 * start + 1e-3, optimiser, (2, 1), **term)[1]]

    compare(title, ours, theirs)


def main() -> None:
    shared = require("data").parent
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(f"SimPEG {simpeg.__version__}, with {simpeg.utils.get_default_solver().__name__}")
    random = np.random.default_rng(0)
    mesh = Mesh(np.arange(0.0, -301, -25), np.arange(800.0, -1, -25), np.arange(0.0, 801, 25))
    body = (np.abs(mesh.centres(np.arange(mesh.cells)) - (450, 350, -100)) < (75, 75, 50)).all(1).reshape(mesh.shape)

    def block(inside: float, outside: float) -> Volume:
        return Volume("block", mesh, np.where(body, inside, outside).astype(np.float32))

    level = np.zeros((1, 3))
    laguna, _ = read_ubc_anomalies(shared / "data/laguna_del_maule/LdM_grav_obs.grv")
    potential_field("Gravity, Laguna del Maule", laguna, None, laguna.places)
    potential_field("Gravity, a synthetic block", gravity_readings(block(0.5, 0), 20, random), None, level)
    potential_field("Magnetics, a synthetic block", *read_ubc_anomalies(shared / "faults/block.mag"), level)
    milligan = shared / "data/mt_milligan"
    ground = np.loadtxt(milligan / "topo.dat", skiprows=1, comments="!")
    potential_field("Magnetics, Mt Milligan", *read_ubc_anomalies(milligan / "obs.mag"), ground)
    dc, ip = (read_ubc_electrical(shared / f"data/century_2d/46800{kind}.OBS")[0] for kind in ("POT", "IP"))
    dc, ip = (replace(each, places=np.nan_to_num(each.places), unit="mV/V") for each in (dc, ip))
    electrical("DC and IP in 2.5D, Century", dc, ip, Trace())
    electrical(
        "DC and IP in 3D, a synthetic block", *electrical_readings(block(30, 200), block(80, 5), 50, 150, random), None
    )


if __name__ == "__main__":
    main()
