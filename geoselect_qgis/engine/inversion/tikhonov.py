"""SimPEG's projected Gauss–Newton solver, with the trade-off steered until the misfit is one for each datum.

This module is the only way in to SimPEG's optimiser, which it keeps from printing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from simpeg import data, data_misfit, inverse_problem, optimization, regularization, simulation, survey

from ..arrays import Floats, Mask
from ..progress import Progress
from ..volumes.meshes import Mesh, to_cell_order
from .results import TARGET
from .surveys import Survey

CG_STEPS = 40
NEARLY_AS_GOOD = 1.1  # times the least misfit
EDGE_SHARE = 0.8  # of the guide's gradients lie below the one at which smoothing is halved
GUIDED_SMOOTHING = 3.0  # times the usual, where the guide is even
LEAST_SMOOTHING = 0.003  # of that, across its sharpest edges


class Physics(Protocol):
    def predicted(self, model: Floats) -> Floats: ...

    def jacobian(self, model: Floats) -> Floats:
        """(datum, rock cell), in single precision."""


@dataclass(frozen=True)
class Linear:
    matrix: Floats

    def predicted(self, model: Floats) -> Floats:
        return (self.matrix @ model.astype(np.float32)).astype(float)

    def jacobian(self, model: Floats) -> Floats:
        return self.matrix


def column_squares(matrix: Floats, row_weights: Floats) -> Floats:
    """The sum of squares down each column of the weighted rows, a few at a time so that the matrix is not copied."""
    total = np.zeros(matrix.shape[1])
    for start in range(0, len(matrix), 64):
        total += np.square(matrix[start : start + 64] * row_weights[start : start + 64, None].astype(np.float32)).sum(0)
    return total


class _Count(survey.BaseSurvey):
    def __init__(self, count: int) -> None:
        super().__init__([])
        self._count = count

    @property
    def nD(self) -> int:
        return self._count


class _Stored(simulation.BaseSimulation):
    """SimPEG's view of a stored Jacobian. Its own would copy a single-precision one to double for every product."""

    def __init__(self, physics: Physics, count: int, on_product: Callable[[], None]) -> None:
        super().__init__(survey=_Count(count))
        self._physics = physics
        self._on_product = on_product

    def fields(self, m: Floats) -> Floats:
        return self._physics.predicted(m)

    def dpred(self, m: Floats, f: Floats | None = None) -> Floats:
        return self.fields(m) if f is None else f

    def Jvec(self, m: Floats, v: Floats, f: object = None) -> Floats:
        self._on_product()
        return self._physics.jacobian(m) @ v.astype(np.float32)

    def Jtvec(self, m: Floats, v: Floats, f: object = None) -> Floats:
        return (v.astype(np.float32) @ self._physics.jacobian(m)).astype(float)


class _Quiet(optimization.ProjectedGNCG):
    def printInit(self, inLS: bool = False) -> None:
        pass

    printIter = printDone = printInit

    def stoppingCriteria(self, inLS: bool = False) -> bool:
        """Only the line search stops by itself."""
        return bool(super().stoppingCriteria(inLS)) and inLS

    def modifySearchDirectionBreak(self, p: Floats) -> tuple[Floats, bool]:
        return self.xc, True


@dataclass(frozen=True)
class Smoothing:
    mesh: Mesh
    rock: Mask
    weights: Floats  # for each rock cell, in discretize's order
    cells: float  # the length over which the model is smooth
    guide: Floats | None = None  # on the mesh

    def term(self, reference: Floats) -> Any:
        """SimPEG's regularisation, which also draws the model towards `reference`."""
        active = to_cell_order(self.rock)
        length = self.cells * min(self.mesh.cell_size)
        tensor = self.mesh.to_discretize()
        lengths = {f"alpha_{axis}": length**2 for axis in "xyz"}
        term = regularization.WeightedLeastSquares(
            tensor, active, reference_model=reference, alpha_s=1.0, weights={"depth": self.weights}, **lengths
        )
        if self.guide is not None:
            # Smooth strongly where the guide is even, and hardly at all across its edges.
            smoothers = [each for each in term.objfcts if isinstance(each, regularization.SmoothnessFirstOrder)]
            slopes = [np.abs(each.cell_gradient @ to_cell_order(self.guide)[active]) for each in smoothers]
            known = np.concatenate(slopes)[~np.isnan(np.concatenate(slopes))]
            edge = max(np.quantile(known, EDGE_SHARE), 0.02 * known.max())
            for smoother, slope in zip(smoothers, slopes, strict=True):
                factor = GUIDED_SMOOTHING * np.maximum(LEAST_SMOOTHING, 1 / (1 + (slope / edge) ** 4))
                smoother.set_weights(guide=np.nan_to_num(factor, nan=1.0))
        return term


class Solution(NamedTuple):
    model: Floats  # for each rock cell
    predicted: Floats
    history: tuple[float, ...]  # the misfit for each datum, before the first iteration and after each


def solve(
    physics: Physics,
    readings: Survey,
    smoothing: Smoothing,
    reference: Floats,
    start: Floats,
    bounds: Sequence[float],
    iterations: int,
    progress: Progress,
) -> Solution:
    """The smoothest model within `bounds` that fits the readings, or that comes nearest in `iterations`.

    `reference` and `start` have a value for each rock cell. SimPEG's `beta` weighs smoothness against fit.
    """
    linear = isinstance(physics, Linear)
    least, most = TARGET
    done = 0.0

    def misfit_of(predicted: Floats) -> float:
        return float(np.mean(np.square((predicted - readings.values) / readings.errors)))

    def curvature_at(model: Floats) -> Floats:
        """The diagonal of the misfit's Hessian."""
        return 2 * column_squares(physics.jacobian(model), 1 / readings.errors)

    stored = _Stored(physics, len(readings.values), lambda: progress.update(done))
    term = smoothing.term(reference)
    observed = data.Data(stored.survey, readings.values, standard_deviation=readings.errors)
    misfit = data_misfit.L2DataMisfit(observed, stored)
    lower, upper = bounds
    optimiser = _Quiet(lower=lower, upper=upper, cg_maxiter=CG_STEPS, cg_rtol=2e-3, maxIterLS=20 if linear else 5)
    optimiser.maxStep = np.inf if linear else 3.0
    problem = inverse_problem.BaseInvProblem(misfit, term, optimiser, print_version=False, init_bfgs=False)
    roughness = term.deriv2(start).diagonal()
    curvature = curvature_at(start)
    # Scaled so, each cell's share of the two terms can be compared whatever its size and depth.
    problem.beta = float(np.sum(curvature / roughness)) / len(readings.values) * 10
    first = physics.predicted(start)
    history = [misfit_of(first)]
    models = [(start, first)]

    def precondition() -> None:
        optimiser.approxHinv = sparse.diags(1 / (curvature + problem.beta * roughness))

    def after_iteration(model: Floats) -> None:
        nonlocal curvature, done
        predicted = physics.predicted(model)
        history.append(now := misfit_of(predicted))
        models.append((model, predicted))
        iteration = len(history) - 1
        progress.info(f"Iteration {iteration}: misfit {now:.3g}.")
        converged_share = 1 - np.log(max(now, 1)) / np.log(max(history[0], 2))
        done = max(done, min(0.95, converged_share), iteration / iterations)
        progress.update(done)
        stalled = iteration > 5 and min(history) > max(most, 0.97 * history[-4])
        # With nothing to explain, no amount of smoothing brings the misfit up to one.
        empty = (now < least and misfit_of(physics.predicted(reference)) < most) if linear else history[0] < most
        optimiser.stopNextIteration = least <= now <= most or stalled or empty or iteration >= iterations
        if not optimiser.stopNextIteration:
            power = -1.5 if min(history) > most else -0.8  # gently, once the target has been passed
            problem.beta *= float(np.clip(now**power, 1 / 3, 3))
            if not linear:
                curvature = curvature_at(model)
            precondition()

    precondition()
    optimiser.callback = after_iteration
    problem.startup(start)
    optimiser.minimize(problem.evalFunction, start)
    fitting = [index for index, each in enumerate(history) if each <= most]
    # Where the target is out of reach, the last iterations add much roughness and almost no fit.
    smoothest = next(index for index, each in enumerate(history) if each <= NEARLY_AS_GOOD * min(history))
    chosen = max(fitting, key=history.__getitem__) if fitting else smoothest
    return Solution(*models[chosen], tuple(history))
